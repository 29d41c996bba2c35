//! `weir run`: Envoy as a child process, kept in step with a policy file.

mod drain;
mod envoy;
mod files;
mod jobs;
mod store;
mod version;
mod watch;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use weir_deploy::{
    DIGEST_KEY, Deployment, Endpoint, JOBS_LISTENER, Need, Options, REPORT_LISTENER,
    TRAFFIC_LISTENER, WATCHED_FILTERS,
};
use weir_ledger::tls::{Identity, read_certificates};
use weir_policy::Span;

use self::envoy::{Envoy, Launch};
use self::files::Files;
use self::jobs::OwnJobs;
use self::watch::Watch;
use crate::input::Source;
use crate::proxy_args::{ProxyArgs, ensure_host_reads_keys, ensure_ledgers_are_used};
use crate::{ledger, output};

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// A policy in YAML or JSON
    policy: PathBuf,
    /// The service to protect: HOST:PORT, or https://HOST[:PORT]
    #[arg(long, value_name = "SERVER")]
    upstream: Endpoint,
    #[command(flatten)]
    proxy: ProxyArgs,
    /// Keep quotas in this file, with a ledger inside this process, which listens on --ledger
    #[arg(long, value_name = "FILE")]
    store: Option<String>,
    #[command(flatten)]
    accounts: ledger::AccountArgs,
    /// Envoy's binary
    #[arg(long, value_name = "PATH", default_value = "envoy")]
    envoy: PathBuf,
    /// Envoy's worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroU16>,
    /// How long a stop waits for requests in flight, and for a ledger that is down
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    drain: Span,
    /// How much Envoy logs
    #[arg(long, value_name = "LEVEL", default_value = "warn",
        value_parser = ["trace", "debug", "info", "warn", "error", "off"])]
    log_level: String,
}

pub fn run(args: Args) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    let source = Source::read(&args.policy)?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let files = Files::new()?;
    let mut options = files
        .dir
        .options(args.proxy.options(args.upstream.clone())?);
    options.own_ledger = args.store.is_some();
    if options.own_ledger && options.tls.is_some() {
        options
            .jobs_listen
            .get_or_insert((Ipv4Addr::LOCALHOST, 0).into());
    }
    ensure!(
        options.own_ledger || !args.accounts.is_used(),
        "--webhook, --audit-log and --keep need --store; in a fleet, they are flags of `weir ledger`"
    );
    check_files(&options)?;
    if options.module_dir.is_some() {
        version::check_for_module(&args.envoy)?;
    }
    let mut deployment = deploy(&source, options)?;
    ensure_ledgers_are_used(&args.proxy.ledger, deployment.ledger_cluster())?;
    let start_ledger = |store| store::start(store, &args.proxy.ledger, &args.accounts);
    let own_ledger = args.store.as_deref().map(start_ledger).transpose()?;
    let mut digest_key = ledger::secret(DIGEST_KEY)?;
    if let Some(own) = &own_ledger {
        deployment.options.ledgers = vec![own.ledger.address.into()];
        digest_key = Some(own.digest_key.clone());
    }
    ensure!(
        deployment.policy.fleet.is_none() || digest_key.is_some(),
        "a policy with `fleet` needs {DIGEST_KEY}: set it to one secret for all proxies, \
         such as the output of `openssl rand -hex 16`"
    );
    choose_addresses(&args.proxy, &mut deployment.options)?;
    let mut envoy = loop {
        let failure = match start(&args, &deployment, digest_key.as_deref(), &files, &stop) {
            Ok(Some(envoy)) => break envoy,
            Ok(None) => return Ok(()),
            Err(failure) => failure,
        };
        // Another `weir run`, started at the same time, may have taken a default port since it was probed.
        let options = &mut deployment.options;
        let tried = (options.admin, options.report);
        choose_addresses(&args.proxy, options)?;
        if tried == (options.admin, options.report) {
            return Err(failure);
        }
        // Its report port looks free until it has finished starting.
        if args.proxy.report.is_none() {
            options.report.set_port(0);
        }
        output::note("A default port was taken; starting again on free ones.");
    };
    let proxy = envoy
        .listener(JOBS_LISTENER)
        .or_else(|_| envoy.listener(TRAFFIC_LISTENER))?
        .parse()?;
    let jobs = (own_ledger.as_ref().zip(args.store.clone())).map(|(own, store)| OwnJobs {
        slot: own.ledger.jobs.clone(),
        store,
        capacity: args.accounts.jobs_capacity(),
        proxy,
    });
    jobs.iter()
        .try_for_each(|it| it.start_for(&deployment.policy))?;
    announce(&envoy, &deployment, &source)?;

    let mut watch = Watch::new(source);
    while !stop.swap(false, Ordering::Relaxed) {
        envoy.ensure_running()?;
        if let Some(saved) = watch.poll() {
            match saved
                .and_then(|source| reload(&source, &deployment, &files, jobs.as_ref(), &mut envoy))
            {
                Ok(reloaded) => deployment = reloaded,
                Err(error) => {
                    output::report(&error);
                    output::note("Not reloaded: the previous policy stays in force.");
                }
            }
        }
        thread::sleep(POLL);
    }
    if let Some(jobs) = jobs.as_ref().and_then(|it| it.slot.get()) {
        jobs.stop_sending();
    }
    let has_fleet = deployment.policy.fleet.is_some();
    drain::run(
        &mut envoy,
        has_fleet,
        Duration::from_micros(args.drain.0),
        &stop,
    )
}

/// Envoy would say less clearly what is wrong with them, or start and then fail each connection.
fn check_files(options: &Options) -> Result<()> {
    if let Some(jwt) = &options.jwt {
        Source::read(jwt.jwks.as_ref())?;
    }
    if let Some(tls) = &options.tls {
        let (certificate, key) = ((&tls.certificate).into(), (&tls.key).into());
        Identity { certificate, key }.read()?;
    }
    let has_tls_ledger = options.ledgers.iter().any(|ledger| ledger.is_tls);
    let authorities = [
        (
            "client",
            options.tls.as_ref().and_then(|tls| tls.client_ca.as_ref()),
        ),
        (
            "upstream",
            options.upstream.is_tls.then_some(&options.upstream_ca),
        ),
        ("ledger", has_tls_ledger.then_some(&options.ledger_ca)),
    ];
    for (flag, file) in authorities {
        let read = file
            .map(|file| read_certificates(file.as_ref()))
            .transpose();
        read.with_context(|| format!("no authorities to trust (--{flag}-ca)"))?;
    }
    Ok(())
}

/// Envoy, once it takes traffic; `None` if a signal comes first.
fn start(
    args: &Args,
    deployment: &Deployment,
    digest_key: Option<&str>,
    files: &Files,
    stop: &AtomicBool,
) -> Result<Option<Envoy>> {
    files.install(deployment)?;
    let launch = Launch {
        binary: &args.envoy,
        workers: args.workers,
        log_level: &args.log_level,
        digest_key,
        environment: deployment.environment(),
    };
    let mut envoy = Envoy::spawn(&launch, files)?;
    while !envoy.is_ready()? {
        if stop.load(Ordering::Relaxed) {
            return Ok(None);
        }
        thread::sleep(POLL / 4);
    }
    Ok(Some(envoy))
}

fn deploy(source: &Source, options: Options) -> Result<Deployment> {
    let deployment = source.parse(|text| Deployment::new(text, options))?;
    ensure_host_reads_keys(&deployment)?;
    let needs = deployment.needs();
    let lines = needs.iter().map(|need| match need {
        Need::Jwt { .. } => format!("\n  {need}: pass --jwks FILE"),
        Need::Peer { .. } => format!("\n  {need}: pass --tls-cert, --tls-key and --client-ca"),
        Need::Metadata { .. } => format!("\n  {need}: pass --filter-before FILE"),
        Need::Routes => format!("\n  {need}: start from `weir export envoy` and add that"),
    });
    if !needs.is_empty() {
        bail!(
            "`weir run` cannot supply all that this policy reads:{}",
            String::from_iter(lines)
        );
    }
    Ok(deployment)
}

/// Envoy would silently share a port with another Envoy, and each would grant the whole limit.
fn choose_addresses(args: &ProxyArgs, options: &mut Options) -> Result<()> {
    let probe = |address: SocketAddr| TcpListener::bind(address);
    let taken = |flag, address| format!("cannot listen on {address} (--{flag})");
    let mut held = vec![probe(options.listen).with_context(|| taken("listen", options.listen))?];
    for (flag, asked, address) in [
        ("admin", args.admin, &mut options.admin),
        ("report", args.report, &mut options.report),
    ] {
        match probe(*address) {
            Ok(listener) => held.push(listener),
            Err(_) if asked.is_none() => address.set_port(0),
            Err(error) => return Err(error).context(taken(flag, *address)),
        }
    }
    Ok(())
}

fn announce(envoy: &Envoy, deployment: &Deployment, source: &Source) -> Result<()> {
    let (traffic, report) = (
        envoy.listener(TRAFFIC_LISTENER)?,
        envoy.listener(REPORT_LISTENER)?,
    );
    let scheme = if deployment.options.tls.is_some() {
        "https"
    } else {
        "http"
    };
    output::note(format_args!(
        "Weir is ready on {scheme}://{traffic}, in front of {}\n  \
         policy   {} ({}), reloaded on save\n  \
         use      weir top --report {report}\n  \
         metrics  http://{}/stats/prometheus",
        deployment.options.upstream,
        source.path.display(),
        output::counted(deployment.policy.limits.len(), "limit"),
        envoy.admin()?,
    ));
    if deployment.policy.fleet.is_some() {
        let ledgers = Vec::from_iter(deployment.options.ledgers.iter().map(Endpoint::to_string));
        output::note(format_args!("  ledger   {}", ledgers.join(", ")));
    }
    Ok(())
}

fn reload(
    source: &Source,
    current: &Deployment,
    files: &Files,
    jobs: Option<&OwnJobs>,
    envoy: &mut Envoy,
) -> Result<Deployment> {
    let next = deploy(source, current.options.clone())?;
    ensure!(
        next.ledger_cluster() == current.ledger_cluster(),
        "adding or removing `fleet`, or changing its `cluster`, takes a restart"
    );
    jobs.iter().try_for_each(|it| it.start_for(&next.policy))?;
    let subscriptions =
        WATCHED_FILTERS.map(|name| format!("extension_config_discovery.http_filter.{name}"));
    envoy.apply(&subscriptions.each_ref().map(String::as_str), || {
        files.dir.write_policy(&next)
    })?;
    let limits = output::counted(next.policy.limits.len(), "limit");
    output::note(format_args!(
        "Reloaded {} ({limits}).",
        source.path.display()
    ));
    Ok(next)
}
