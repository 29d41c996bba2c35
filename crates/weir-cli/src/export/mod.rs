//! `weir export`.

mod envoy;
mod ledger;
mod mesh;
mod names;

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use weir_deploy::MODULE_FILE;

use crate::{config_dir, output};

#[derive(clap::Subcommand)]
pub enum Target {
    /// A whole Envoy bootstrap
    Envoy(Box<envoy::Args>),
    /// An Istio WasmPlugin
    Istio(Box<mesh::IstioArgs>),
    /// An Envoy Gateway EnvoyExtensionPolicy
    Gateway(Box<mesh::GatewayArgs>),
    /// Your mesh's proxies, with the secrets and the order of filters that a policy needs
    Proxies(mesh::ProxiesArgs),
    /// What runs a ledger in Kubernetes or under systemd
    Ledger(Box<ledger::Args>),
    /// The filter itself, to redirect to weir_filter.wasm
    Filter {
        /// The native module instead, to redirect to libweir.so
        #[arg(long)]
        native: bool,
    },
}

pub fn run(target: Target) -> Result<()> {
    match target {
        Target::Envoy(args) => envoy::run(*args),
        Target::Istio(args) => mesh::istio(*args),
        Target::Gateway(args) => mesh::gateway(*args),
        Target::Proxies(args) => mesh::proxies(args),
        Target::Ledger(args) => ledger::run(*args),
        Target::Filter { native } => {
            let file = if native {
                MODULE_FILE
            } else {
                "weir_filter.wasm"
            };
            ensure!(
                !io::stdout().is_terminal(),
                "the filter is binary; add `> {file}`"
            );
            output::print(config_dir::filter(native)?)
        }
    }
}
