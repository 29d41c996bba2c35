//! `weir ledger`.

use std::env::{self, VarError};
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, bail};
use weir_ledger::{Certificates, Options, StoreOptions};

use crate::proxy_args;

#[derive(clap::Args)]
#[command(after_help = "Environment:
  WEIR_LEDGER_TOKEN       What proxies must present; needed to listen beyond loopback
  WEIR_STORE_PASSWORD     The store's password, if its URL holds none
  WEIR_SENTINEL_PASSWORD  The sentinels' own password")]
pub struct Args {
    /// Where proxies connect; a port alone means loopback
    #[arg(long, value_name = "ADDR", value_parser = proxy_args::address, default_value = "127.0.0.1:9903")]
    listen: SocketAddr,
    /// A file, redis://HOST:PORT, redis+cluster://HOST:PORT,… or redis+sentinel://HOST:PORT,…/NAME;
    /// for TLS, write rediss
    #[arg(long, value_name = "FILE|URL", default_value = "weir-ledger.redb")]
    store: String,
    /// Trust the store by the authorities in this PEM file [default: the system's]
    #[arg(long, value_name = "FILE")]
    store_ca: Option<PathBuf>,
    /// Present this PEM certificate to the store
    #[arg(long, value_name = "FILE", requires = "store_key")]
    store_cert: Option<PathBuf>,
    /// The key of --store-cert
    #[arg(long, value_name = "FILE", requires = "store_cert")]
    store_key: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    weir_ledger::run(Options {
        listen: args.listen,
        token: secret(weir_deploy::LEDGER_TOKEN)?,
        store: StoreOptions {
            location: args.store,
            password: secret("WEIR_STORE_PASSWORD")?,
            sentinel_password: secret("WEIR_SENTINEL_PASSWORD")?,
            certificates: Certificates {
                authority: args.store_ca,
                client: args.store_cert.zip(args.store_key),
            },
        },
    })
}

/// A variable that is set and not empty, less the newline that a secret made from a file ends in.
pub fn secret(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => {
            let value = value.trim_end_matches(['\r', '\n']);
            Ok((!value.is_empty()).then(|| value.to_owned()))
        }
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} is not valid UTF-8"),
    }
}
