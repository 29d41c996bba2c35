//! `weir ledger`.

mod backup;
pub mod client;

use std::env::{self, VarError};
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use weir_deploy::ADMIN_TOKEN;
use weir_ledger::tls::Identity;
use weir_ledger::{
    Certificates, DEFAULT_HISTORY, JobOptions, Options, StoreOptions, WebhookOptions, admin,
};
use weir_policy::{Span, Window};

use crate::proxy_args;

pub const JOB_KEY: &str = "WEIR_JOB_KEY";

#[derive(clap::Args)]
#[command(after_help = "Environment:
  WEIR_LEDGER_TOKEN       What proxies must present; needed to listen beyond loopback
  WEIR_ADMIN_TOKEN        What operators must present; without it, no account is served
  WEIR_DIGEST_KEY         The proxies' own, so that admin calls can name callers by value
  WEIR_JOB_KEY            Encrypts deferred requests and their responses
  WEIR_WEBHOOK_SECRET     Signs what is posted to --webhook
  WEIR_STORE_PASSWORD     The store's password, if its URL holds none
  WEIR_SENTINEL_PASSWORD  The sentinels' own password")]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: ServeArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy a running ledger's store to a file; needs WEIR_ADMIN_TOKEN
    Backup(backup::BackupArgs),
    /// Put a backup into a running ledger's store; needs WEIR_ADMIN_TOKEN
    Restore(backup::RestoreArgs),
}

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Where proxies connect; a port alone means loopback
    #[arg(long, value_name = "ADDR", value_parser = proxy_args::address, default_value = "127.0.0.1:9903")]
    listen: SocketAddr,
    /// Serve TLS with this PEM certificate, which is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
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
    /// Run the jobs of limits with `defer` through this proxy; repeat it for several
    #[arg(long, value_name = "HOST:PORT")]
    jobs_proxy: Vec<weir_deploy::Endpoint>,
    #[command(flatten)]
    accounts: AccountArgs,
}

/// Flags that `weir run --store` has too.
#[derive(clap::Args)]
pub struct AccountArgs {
    /// Post the notices of limits with `notify` here
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// Also append each grant, reset and block to this file
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
    /// How long to keep what was used in a closed period [default: 13mo]
    #[arg(long, value_name = "DURATION")]
    keep: Option<Window>,
    /// The most that all jobs and their responses may take in the store
    #[arg(long, value_name = "MIB", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    jobs_space: u32,
}

impl AccountArgs {
    pub fn jobs_capacity(&self) -> u64 {
        u64::from(self.jobs_space) << 20
    }

    pub fn is_used(&self) -> bool {
        self.webhook.is_some() || self.audit_log.is_some() || self.keep.is_some()
    }

    pub fn options(
        &self,
        listen: SocketAddr,
        store: String,
        certificates: Certificates,
    ) -> Result<Options> {
        let webhook_secret = secret("WEIR_WEBHOOK_SECRET")?;
        Ok(Options {
            listen,
            tls: None,
            token: secret(weir_deploy::LEDGER_TOKEN)?,
            store: StoreOptions {
                location: store,
                password: secret("WEIR_STORE_PASSWORD")?,
                sentinel_password: secret("WEIR_SENTINEL_PASSWORD")?,
                certificates,
            },
            history: self.keep.map_or(DEFAULT_HISTORY, |keep| match keep {
                Window::Every(length) => length,
                Window::Months(months) => Span::secs(31 * 86_400) * months.into(),
            }),
            admin: admin::Options {
                token: secret(ADMIN_TOKEN)?,
                digest_key: secret(weir_deploy::DIGEST_KEY)?,
                audit_log: self.audit_log.clone(),
            },
            webhook: self.webhook.clone().map(|url| WebhookOptions {
                url,
                secret: webhook_secret,
            }),
            jobs: None,
        })
    }
}

pub fn run(args: Args) -> Result<()> {
    match args.command {
        Some(Command::Backup(args)) => backup::backup(args),
        Some(Command::Restore(args)) => backup::restore(args),
        None => serve(args.serve),
    }
}

fn serve(args: ServeArgs) -> Result<()> {
    let certificates = Certificates {
        authority: args.store_ca,
        client: args.store_cert.zip(args.store_key),
    };
    let mut options = args
        .accounts
        .options(args.listen, args.store, certificates)?;
    let files = args.tls_cert.zip(args.tls_key);
    options.tls = files.map(|(certificate, key)| Identity { certificate, key });
    options.jobs = jobs(&args.jobs_proxy, &args.accounts)?;
    weir_ledger::run(options)
}

fn jobs(proxies: &[weir_deploy::Endpoint], accounts: &AccountArgs) -> Result<Option<JobOptions>> {
    if proxies.is_empty() {
        return Ok(None);
    }
    if proxies.iter().any(|proxy| proxy.is_tls) {
        bail!(
            "jobs are sent without TLS; give the proxy --jobs-listen, and name that address here"
        );
    }
    let Some(keys) = secret(JOB_KEY)? else {
        bail!(
            "--jobs-proxy needs {JOB_KEY}, since stored requests hold credentials: set it to one \
             secret for all ledgers, such as the output of `openssl rand -hex 32`"
        );
    };
    Ok(Some(JobOptions {
        keys,
        proxies: proxies.iter().map(ToString::to_string).collect(),
        capacity: accounts.jobs_capacity(),
    }))
}

pub fn random_secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("no random numbers: {error}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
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
