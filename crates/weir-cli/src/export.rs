//! `weir export`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use weir_deploy::{Deployment, Endpoint, GatewayTarget, IstioTarget, Mesh, Options};

use crate::input::Source;
use crate::output;
use crate::proxy_args::ProxyArgs;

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
    },
    /// An Envoy Gateway EnvoyExtensionPolicy
    Gateway {
        #[command(flatten)]
        mesh: MeshArgs,
        #[command(flatten)]
        target: GatewayArgs,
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
    #[arg(long)]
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

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("write LABEL=VALUE, such as app=shop")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl MeshArgs {
    fn print(self, yaml: impl FnOnce(&Mesh) -> String) -> Result<()> {
        let mut mesh = Source::read(&self.policy)?.parse(Mesh::new)?;
        if self.image.is_none() {
            output::note(
                "warning: the image is a placeholder; push the filter's image and pass --image",
            );
        }
        (mesh.image, mesh.namespace) = (self.image.unwrap_or(mesh.image), self.namespace);
        output::print(yaml(&mesh))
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
            for need in deployment.needs() {
                output::note(format_args!("warning: {need}"));
            }
            output::print(deployment.envoy_yaml())
        }
        Target::Istio { mesh, target } => {
            let target = (target.gateway.map(IstioTarget::Gateway))
                .or(target.ingress.map(IstioTarget::Ingress))
                .unwrap_or(IstioTarget::Sidecars(target.workload));
            mesh.print(|mesh| mesh.istio_yaml(&target))
        }
        Target::Gateway { mesh, target } => {
            let target = (target.gateway.map(GatewayTarget::Gateway))
                .or(target.http_route.map(GatewayTarget::HttpRoute))
                .or(target.grpc_route.map(GatewayTarget::GrpcRoute))
                .unwrap_or_else(|| {
                    output::note("warning: the target is a placeholder; pass --gateway, --http-route or --grpc-route");
                    GatewayTarget::Gateway("your-gateway".to_owned())
                });
            mesh.print(|mesh| mesh.gateway_yaml(&target))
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

pub fn filter() -> Result<&'static [u8]> {
    let filter = weir_assets::FILTER;
    ensure!(
        !filter.is_empty(),
        "this build has no filter; run `cargo xtask build`"
    );
    Ok(filter)
}
