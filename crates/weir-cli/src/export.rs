//! `weir export`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use weir_deploy::{Deployment, Endpoint, Options};

use crate::input::Source;
use crate::output;
use crate::proxy_args::ProxyArgs;

#[derive(clap::Subcommand)]
pub enum Target {
    /// A whole Envoy bootstrap
    Envoy(Box<EnvoyArgs>),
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
