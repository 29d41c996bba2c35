//! `weir export istio`, `gateway` and `proxies`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use weir_deploy::{
    Endpoint, Gateway, Istio, IstioTarget, MAX_TRUSTED_HOPS, MODULE_PATH, Mesh, Proxies, Route,
    SECRET,
};

use super::names::{image, label, name};
use crate::input::Source;
use crate::output;
use crate::proxy_args::ensure_ledgers_are_used;

#[derive(clap::Args)]
pub struct MeshArgs {
    /// A policy in YAML or JSON
    policy: PathBuf,
    /// [default: that of your kubectl context]
    #[arg(long, value_parser = name)]
    namespace: Option<String>,
    /// The resources that define the proxies, which must have what `weir export proxies` adds
    #[arg(long, value_name = "FILE")]
    proxies: Option<PathBuf>,
    /// How many proxies in front of the gateway add to X-Forwarded-For [default: as the mesh has it]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_TRUSTED_HOPS.into()))]
    trusted_hops: Option<u32>,
}

#[derive(clap::Args)]
pub struct IstioArgs {
    #[command(flatten)]
    mesh: MeshArgs,
    #[command(flatten)]
    target: IstioTargetArgs,
    /// Where you pushed the filter's OCI image, as REGISTRY/NAME:TAG
    #[arg(long, value_parser = image)]
    image: String,
    /// The ledger's Service, such as weir-ledger.shop.svc.cluster.local:9903
    #[arg(long, value_name = "HOST:PORT")]
    ledger: Option<Endpoint>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct IstioTargetArgs {
    /// Limit requests into the sidecars with this label
    #[arg(long, value_name = "LABEL=VALUE", value_parser = label)]
    workload: Option<(String, String)>,
    /// Limit requests into every sidecar of the namespace, which must hold no ledger
    #[arg(long)]
    all_workloads: bool,
    /// Limit at the ingress gateway with this label, such as istio=ingressgateway
    #[arg(long, value_name = "LABEL=VALUE", value_parser = label)]
    ingress: Option<(String, String)>,
    /// Limit at this Gateway API gateway
    #[arg(long, value_name = "NAME", value_parser = name)]
    gateway: Option<String>,
    /// Limit at this waypoint
    #[arg(long, value_name = "NAME", value_parser = name)]
    waypoint: Option<String>,
}

#[derive(clap::Args)]
pub struct GatewayArgs {
    #[command(flatten)]
    mesh: MeshArgs,
    #[command(flatten)]
    target: GatewayTargetArgs,
    /// Where you pushed the filter's OCI image, as REGISTRY/NAME:TAG
    #[arg(long, value_parser = image, required_unless_present = "native")]
    image: Option<String>,
    /// Load Weir as a native module, which `weir export proxies --native` allows
    #[arg(long, conflicts_with = "image")]
    native: bool,
    /// A ledger of the policy's `fleet`, whose cluster is added to --gateway; repeat it for several
    #[arg(long, value_name = "SERVER")]
    ledger: Vec<Endpoint>,
    /// Trust https:// ledgers by the authorities in this PEM file [default: those of the proxies' image]
    #[arg(long, value_name = "FILE", requires = "ledger")]
    ledger_ca: Option<PathBuf>,
    /// The class that gets the ledger's cluster, if it has `mergeGateways`
    #[arg(long, value_name = "NAME", value_parser = name)]
    gateway_class: Option<String>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct GatewayTargetArgs {
    /// Limit every route of this Gateway; beside a route, the Gateway that serves it
    #[arg(long, value_name = "NAME", value_parser = name)]
    gateway: Option<String>,
    /// Limit this HTTPRoute
    #[arg(long, value_name = "NAME", value_parser = name, conflicts_with = "grpc_route")]
    http_route: Option<String>,
    /// Limit this GRPCRoute
    #[arg(long, value_name = "NAME", value_parser = name)]
    grpc_route: Option<String>,
}

#[derive(clap::Args)]
pub struct ProxiesArgs {
    /// A policy in YAML or JSON
    policy: PathBuf,
    /// Envoy Gateway's EnvoyProxy; or for Istio, a Deployment, StatefulSet, DaemonSet or Gateway
    file: PathBuf,
    /// The Secret that holds WEIR_DIGEST_KEY and WEIR_LEDGER_TOKEN
    #[arg(long, value_name = "NAME", value_parser = name, default_value = SECRET)]
    secret: String,
    /// Prepare an EnvoyProxy for the native module
    #[arg(long)]
    native: bool,
    /// Where its pods have that module
    #[arg(long, value_name = "PATH", default_value = MODULE_PATH, requires = "native")]
    module: String,
}

impl MeshArgs {
    fn read(&self, ledgers: &[Endpoint]) -> Result<(Mesh, Option<Proxies>)> {
        let mut mesh = Source::read(&self.policy)?.parse(Mesh::new)?;
        mesh.namespace = self.namespace.clone();
        ensure_ledgers_are_used(ledgers, mesh.ledger_cluster())?;
        Ok((mesh, self.proxies.as_deref().map(read_proxies).transpose()?))
    }
}

fn read_proxies(path: &Path) -> Result<Proxies> {
    let read = Proxies::read(&Source::read(path)?.text).map_err(Error::msg);
    read.with_context(|| format!("cannot use {}", path.display()))
}

pub fn istio(args: IstioArgs) -> Result<()> {
    let (mesh, proxies) = args.mesh.read(args.ledger.as_slice())?;
    let target = args.target;
    let istio = Istio {
        image: args.image,
        target: (target.gateway.map(IstioTarget::Gateway))
            .or(target.waypoint.map(IstioTarget::Waypoint))
            .or(target.ingress.map(IstioTarget::Ingress))
            .unwrap_or(IstioTarget::Sidecars(target.workload)),
        trusted_hops: args.mesh.trusted_hops,
        ledger: args.ledger,
        proxies,
    };
    output::print(istio.yaml(&mesh).map_err(Error::msg)?)
}

pub fn gateway(args: GatewayArgs) -> Result<()> {
    let (mesh, proxies) = args.mesh.read(&args.ledger)?;
    let target = args.target;
    if args.native {
        weir_envoy::native::check(mesh.checked()).map_err(Error::msg)?;
    }
    let gateway = Gateway {
        image: args.image.unwrap_or_default(),
        is_native: args.native,
        gateway: target.gateway,
        route: (target.http_route.map(Route::Http)).or(target.grpc_route.map(Route::Grpc)),
        class: args.gateway_class,
        trusted_hops: args.mesh.trusted_hops,
        ledgers: args.ledger,
        ledger_ca: args.ledger_ca.as_deref().map(certificates).transpose()?,
        proxies,
    };
    output::print(gateway.yaml(&mesh).map_err(Error::msg)?)
}

/// Only those, since the file may hold a private key too.
fn certificates(path: &Path) -> Result<String> {
    const END: &str = "-----END CERTIFICATE-----";
    let text = String::from_utf8(weir_ledger::tls::read_certificates(path)?)?;
    let blocks = text.split_inclusive(END).filter_map(|block| {
        let block = &block[block.find("-----BEGIN CERTIFICATE-----")?..];
        Some(block.replace('\r', "") + "\n")
    });
    Ok(blocks.collect())
}

pub fn proxies(args: ProxiesArgs) -> Result<()> {
    let mesh = Source::read(&args.policy)?.parse(Mesh::new)?;
    let mut proxies = read_proxies(&args.file)?;
    if args.native {
        proxies = proxies.for_module(&args.module).map_err(Error::msg)?;
    }
    let prepared = proxies.yaml(mesh.variables(), &args.secret);
    output::print(prepared.map_err(Error::msg)?)
}
