//! `weir export ledger`.

use std::env;
use std::net::SocketAddr;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use weir_deploy::{KubernetesLedger, SystemdLedger, Tls};

use super::names::{image, name};
use crate::{ledger, output, proxy_args};

/// The unit keeps the service out of these.
const HIDDEN: [&str; 5] = ["/home", "/root", "/run/user", "/tmp", "/var/tmp"];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("platform").required(true))]
pub struct Args {
    /// Print a Service, and the pods behind it
    #[arg(long, group = "platform", requires = "image")]
    kubernetes: bool,
    /// Print a unit
    #[arg(long, group = "platform")]
    systemd: bool,
    /// Keep the records in this Valkey or Redis [default: a file that outlasts the ledger]
    #[arg(long, value_name = "URL", value_parser = store)]
    store: Option<String>,
    /// Where you pushed the OCI image of `weir`, as REGISTRY/NAME:TAG
    #[arg(long, value_parser = image, conflicts_with = "systemd", help_heading = "Kubernetes")]
    image: Option<String>,
    /// [default: that of your kubectl context]
    #[arg(long, value_parser = name, conflicts_with = "systemd", help_heading = "Kubernetes")]
    namespace: Option<String>,
    /// Serve TLS with this Secret of the type kubernetes.io/tls
    #[arg(long, value_name = "NAME", value_parser = name, conflicts_with = "systemd", help_heading = "Kubernetes")]
    tls_secret: Option<String>,
    /// Where proxies connect
    #[arg(long, value_name = "ADDR", value_parser = proxy_args::address, default_value = "127.0.0.1:9903",
        conflicts_with = "kubernetes", help_heading = "systemd")]
    listen: SocketAddr,
    /// Where `weir` is installed [default: where this one is]
    #[arg(
        long,
        value_name = "PATH",
        conflicts_with = "kubernetes",
        help_heading = "systemd"
    )]
    program: Option<PathBuf>,
    /// Serve TLS with this PEM certificate
    #[arg(
        long,
        value_name = "FILE",
        requires = "tls_key",
        conflicts_with = "kubernetes",
        help_heading = "systemd"
    )]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(
        long,
        value_name = "FILE",
        requires = "tls_cert",
        help_heading = "systemd"
    )]
    tls_key: Option<PathBuf>,
    /// Further flags of `weir ledger`
    #[arg(last = true)]
    flags: Vec<String>,
}

#[derive(Parser)]
#[command(name = "weir ledger")]
struct LedgerFlags {
    #[command(flatten)]
    args: ledger::ServeArgs,
}

fn store(text: &str) -> Result<String, &'static str> {
    let (_, rest) = text
        .split_once("://")
        .ok_or("write a URL, such as redis://valkey:6379; leave the flag out for a file")?;
    match rest.rsplit_once('@') {
        Some((user, _)) if user.trim_end_matches(':').contains(':') => {
            Err("the export is no secret; leave the password out, and set WEIR_STORE_PASSWORD")
        }
        _ => Ok(text.to_owned()),
    }
}

pub fn run(args: Args) -> Result<()> {
    // A flag that the ledger rejects would show only when it fails to start.
    let own = ["weir ledger", "--listen=0", "--store=-"].into_iter();
    LedgerFlags::parse_from(own.chain(args.flags.iter().map(String::as_str)));
    if let Some(image) = args.image {
        let ledger = KubernetesLedger {
            image,
            namespace: args.namespace,
            store: args.store,
            tls_secret: args.tls_secret,
            flags: args.flags,
        };
        return output::print(ledger.yaml());
    }
    let program = args.program.map_or_else(env::current_exe, path::absolute)?;
    ensure!(
        !HIDDEN.iter().any(|dir| program.starts_with(dir)),
        "the service could not see {}; copy it to /usr/local/bin, and run it from there or pass \
         --program /usr/local/bin/weir",
        program.display()
    );
    let tls = args.tls_cert.zip(args.tls_key).map(|(certificate, key)| {
        anyhow::Ok(Tls {
            certificate: text(certificate)?,
            key: text(key)?,
            client_ca: None,
        })
    });
    let ledger = SystemdLedger {
        program: text(program)?,
        listen: args.listen,
        store: args.store,
        tls: tls.transpose()?,
        flags: args.flags,
    };
    output::print(ledger.unit())
}

fn text(path: PathBuf) -> Result<String> {
    let path = path::absolute(path)?;
    let text = path
        .to_str()
        .filter(|text| !text.contains(char::is_control));
    text.map(str::to_owned)
        .with_context(|| format!("a unit cannot name {path:?}"))
}
