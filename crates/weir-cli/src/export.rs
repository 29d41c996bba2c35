//! `weir export`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use weir_deploy::{
    Deployment, Endpoint, GatewayTarget, IstioTarget, MAX_TRUSTED_HOPS, Mesh, Options,
};

use crate::input::Source;
use crate::output;
use crate::proxy_args::{ProxyArgs, ensure_ledgers_are_used};

#[derive(clap::Subcommand)]
pub enum Target {
    /// A whole Envoy bootstrap
    Envoy(Box<EnvoyArgs>),
    /// An Istio WasmPlugin
    Istio {
        #[command(flatten)]
        mesh: MeshArgs,
        #[command(flatten)]
        target: IstioArgs,
        /// How many proxies in front of the gateway add to X-Forwarded-For [default: as the mesh has it]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_TRUSTED_HOPS.into()))]
        trusted_hops: Option<u32>,
    },
    /// An Envoy Gateway EnvoyExtensionPolicy
    Gateway {
        #[command(flatten)]
        mesh: MeshArgs,
        #[command(flatten)]
        target: GatewayArgs,
        /// A ledger of the policy's `fleet`, whose cluster is added to --gateway; repeat it for several
        #[arg(long, value_name = "HOST:PORT", requires = "gateway", conflicts_with_all = ["http_route", "grpc_route"])]
        ledger: Vec<Endpoint>,
        /// How many proxies in front of the gateway add to X-Forwarded-For [default: as the mesh has it]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_TRUSTED_HOPS.into()))]
        trusted_hops: Option<u32>,
    },
    /// The filter itself, to redirect to weir_filter.wasm
    Filter,
}

#[derive(clap::Args)]
pub struct EnvoyArgs {
    /// A policy in YAML or JSON
    policy: PathBuf,
    /// The service to protect
    #[arg(long, value_name = "HOST:PORT", default_value_t = Options::default().upstream)]
    upstream: Endpoint,
    /// Where Envoy will find the filter
    #[arg(long, value_name = "FILE", default_value_t = Options::default().filter)]
    filter: String,
    #[command(flatten)]
    proxy: ProxyArgs,
}

#[derive(clap::Args)]
pub struct MeshArgs {
    /// A policy in YAML or JSON
    policy: PathBuf,
    /// Where you pushed the filter's OCI image, such as registry.example.com/weir-filter:0.1.0
    #[arg(long, value_parser = image)]
    image: Option<String>,
    /// [default: that of your kubectl context]
    #[arg(long)]
    namespace: Option<String>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct IstioArgs {
    /// Limit requests into the sidecars with this label [default: every sidecar in the namespace]
    #[arg(long, value_name = "LABEL=VALUE", value_parser = label)]
    workload: Option<(String, String)>,
    /// Limit at the ingress gateway with this label, such as istio=ingressgateway
    #[arg(long, value_name = "LABEL=VALUE", value_parser = label)]
    ingress: Option<(String, String)>,
    /// Limit at this Gateway API gateway or waypoint
    #[arg(long, value_name = "NAME")]
    gateway: Option<String>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct GatewayArgs {
    /// Limit every route of this Gateway
    #[arg(long, value_name = "NAME")]
    gateway: Option<String>,
    /// Limit this HTTPRoute
    #[arg(long, value_name = "NAME")]
    http_route: Option<String>,
    /// Limit this GRPCRoute
    #[arg(long, value_name = "NAME")]
    grpc_route: Option<String>,
}

/// Kubernetes accepts a selector that no label could fit, and then nothing is limited.
fn label(text: &str) -> Result<(String, String), &'static str> {
    let is_word = |word: &str| {
        (word.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    match text.split_once('=') {
        Some((name, value))
            if !name.is_empty() && name.splitn(2, '/').all(is_word) && is_word(value) =>
        {
            Ok((name.to_owned(), value.to_owned()))
        }
        _ => Err("write one LABEL=VALUE, such as app=shop"),
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("oci://").unwrap_or(text);
    if name.is_empty() || name.contains("://") {
        return Err("write REGISTRY/NAME:TAG, with no scheme");
    }
    Ok(name.to_owned())
}

impl MeshArgs {
    fn print(self, yaml: impl FnOnce(&Mesh) -> Result<String>) -> Result<()> {
        let mut mesh = Source::read(&self.policy)?.parse(Mesh::new)?;
        if self.image.is_none() {
            output::note(
                "warning: the image is a placeholder; push the filter's image and pass --image",
            );
        }
        (mesh.image, mesh.namespace) = (self.image.unwrap_or(mesh.image), self.namespace);
        output::print(yaml(&mesh)?)
    }
}

pub fn run(target: Target) -> Result<()> {
    match target {
        Target::Envoy(args) => {
            let options = Options {
                filter: args.filter,
                ..args.proxy.options(args.upstream)
            };
            let deployment =
                Source::read(&args.policy)?.parse(|text| Deployment::new(text, options))?;
            ensure_ledgers_are_used(&args.proxy.ledger, deployment.ledger_cluster())?;
            for need in deployment.needs() {
                output::note(format_args!("warning: {need}"));
            }
            output::print(deployment.envoy_yaml())
        }
        Target::Istio {
            mesh,
            target,
            trusted_hops,
        } => {
            let target = (target.gateway.map(IstioTarget::Gateway))
                .or(target.ingress.map(IstioTarget::Ingress))
                .unwrap_or(IstioTarget::Sidecars(target.workload));
            mesh.print(|mesh| istio(mesh, &target, trusted_hops))
        }
        Target::Gateway {
            mesh,
            target,
            ledger,
            trusted_hops,
        } => {
            let target = (target.gateway.map(GatewayTarget::Gateway))
                .or(target.http_route.map(GatewayTarget::HttpRoute))
                .or(target.grpc_route.map(GatewayTarget::GrpcRoute))
                .unwrap_or_else(|| {
                    output::note("warning: the target is a placeholder; pass --gateway, --http-route or --grpc-route");
                    GatewayTarget::Gateway("your-gateway".to_owned())
                });
            mesh.print(|mesh| gateway(mesh, &target, &ledger, trusted_hops))
        }
        Target::Filter => {
            ensure!(
                !io::stdout().is_terminal(),
                "the filter is binary; add `> weir_filter.wasm`"
            );
            output::print(filter()?)
        }
    }
}

fn istio(mesh: &Mesh, target: &IstioTarget, trusted_hops: Option<u32>) -> Result<String> {
    if (mesh.ledger_cluster.as_ref()).is_some_and(|name| !name.starts_with("outbound|")) {
        output::note(
            "warning: Istio makes the ledger's cluster from its Service, so `fleet.cluster` should \
             be like \"outbound|9903||weir-ledger.NAMESPACE.svc.cluster.local\"",
        );
    }
    if mesh.reads_ip && matches!(target, IstioTarget::Sidecars(_)) {
        output::note(
            "warning: a sidecar takes `ip` from X-Forwarded-For, which a caller inside the cluster \
             can choose; use `peer`, or limit at a gateway",
        );
    }
    let mut documents = vec![mesh.istio_yaml(target)];
    if let Some(hops) = trusted_hops {
        let address = mesh.istio_address_yaml(target, hops);
        documents.push(address.context("--trusted-hops needs --ingress or --gateway")?);
    }
    Ok(documents.join("---\n"))
}

fn gateway(
    mesh: &Mesh,
    target: &GatewayTarget,
    ledgers: &[Endpoint],
    trusted_hops: Option<u32>,
) -> Result<String> {
    ensure_ledgers_are_used(ledgers, mesh.ledger_cluster.as_deref())?;
    let mut documents = vec![mesh.gateway_yaml(target)];
    match (target, trusted_hops) {
        (GatewayTarget::Gateway(name), Some(hops)) => {
            documents.push(mesh.gateway_address_yaml(name, hops))
        }
        (_, Some(_)) => bail!("--trusted-hops needs --gateway"),
        (_, None) => {}
    }
    match (target, ledgers) {
        (GatewayTarget::Gateway(name), [_, ..]) => {
            documents.extend(mesh.gateway_ledger_yaml(name, ledgers));
        }
        _ if mesh.ledger_cluster.is_some() => output::note(
            "warning: Envoy Gateway makes no cluster for the ledger; --gateway with --ledger adds one",
        ),
        _ => {}
    }
    Ok(documents.join("---\n"))
}

pub fn filter() -> Result<&'static [u8]> {
    let filter = weir_assets::FILTER;
    ensure!(
        !filter.is_empty(),
        "this build has no filter; run `cargo xtask build`"
    );
    Ok(filter)
}
