//! The service from which a fleet of proxies leases its limits.
//!
//! It keeps no state of its own: it gathers the items that proxies send, has
//! `weir_ledger_core` apply them to a store's records, and answers once those are committed.

pub mod admin;
mod batch;
mod committer;
mod http;
mod jobs;
mod log;
mod metrics;
pub mod server;
mod store;
pub mod tls;
mod token;
mod webhook;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::FutureExt;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use weir_policy::Span;

use committer::Committer;
pub use jobs::{JobSlot, jobs_file};
use log::log;
pub use store::{Certificates, StoreOptions};
pub use webhook::WebhookOptions;
pub use weir_jobs::Options as JobOptions;
pub use weir_ledger_core::DEFAULT_HISTORY;

/// How long a stop waits for the jobs that are running: within the 30 s that Kubernetes allows.
const JOB_DRAIN: Duration = Duration::from_secs(25);

pub struct Options {
    pub listen: SocketAddr,
    pub tls: Option<tls::Identity>,
    /// What proxies must present. Needed to listen beyond loopback.
    pub token: Option<String>,
    pub store: StoreOptions,
    /// How long closed periods are kept.
    pub history: Span,
    pub admin: admin::Options,
    pub webhook: Option<WebhookOptions>,
    /// Without them, it runs no jobs until its [`JobSlot`] is started.
    pub jobs: Option<JobOptions>,
}

/// Serves until SIGINT or SIGTERM, then answers the requests that it has taken.
pub fn run(options: Options) -> Result<()> {
    let stop = async {
        let signals = (
            signal(SignalKind::interrupt()),
            signal(SignalKind::terminate()),
        );
        if let (Ok(mut interrupted), Ok(mut terminated)) = signals {
            tokio::select! {
                _ = interrupted.recv() => {}
                _ = terminated.recv() => {}
            }
        }
    };
    let scheme = if options.tls.is_some() {
        "https"
    } else {
        "http"
    };
    let jobs = JobSlot::new(options.store.clone());
    block_on(serve(options, jobs, stop, |address, store| {
        log(format_args!(
            "The ledger is ready on {scheme}://{address}, with its records in {store}"
        ));
    }))
}

/// A ledger on a thread of this process. It stops when it is dropped.
pub struct Embedded {
    pub address: SocketAddr,
    pub jobs: JobSlot,
    running: Option<(oneshot::Sender<()>, JoinHandle<Result<()>>)>,
}

impl Embedded {
    pub fn start(options: Options) -> Result<Self> {
        let ((stop, stopped), (ready, started)) = (oneshot::channel(), oneshot::channel());
        let announce = move |address, _: &store::Store| _ = ready.send(address);
        let jobs = JobSlot::new(options.store.clone());
        let slot = jobs.clone();
        let thread = thread::spawn(|| block_on(serve(options, slot, stopped.map(drop), announce)));
        let Ok(address) = started.blocking_recv() else {
            let failure = thread.join().ok().and_then(Result::err);
            return Err(failure.unwrap_or_else(|| anyhow!("the ledger did not start")));
        };
        let running = Some((stop, thread));
        Ok(Self {
            address,
            jobs,
            running,
        })
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    allow_many_connections();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(work)
}

/// Each worker of each proxy has connections of its own, and a usual soft limit is 1,024.
fn allow_many_connections() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // Where that is refused, the soft limit stands.
    let _ = setrlimit(Resource::Nofile, limit);
}

async fn serve(
    options: Options,
    jobs: JobSlot,
    stop: impl Future<Output = ()>,
    announce: impl FnOnce(SocketAddr, &store::Store),
) -> Result<()> {
    let token = token::Token::new(options.token.as_deref(), options.listen)?;
    let admin_token = token::Token::for_operators(options.admin.token.as_deref(), &token)?;
    let webhook = options.webhook.map(webhook::Webhook::new).transpose()?;
    let audit = admin::AuditLog::open(options.admin.audit_log.as_deref())?;
    let tls = options.tls.map(tls::Identity::acceptor).transpose()?;
    let listener = TcpListener::bind(options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    let store = store::Store::open(options.store).await?;
    if let Some(options) = options.jobs {
        let jobs = jobs.clone();
        spawn_blocking(move || jobs.start(options)).await??;
    }
    let draining = jobs.clone();
    let stop = stop.then(async |()| {
        _ = spawn_blocking(move || draining.get().map(|it| it.drain(JOB_DRAIN))).await;
    });

    // Polled once, so that a signal that follows the announcement finds its handler.
    let mut stop = pin!(stop.fuse());
    if stop.as_mut().now_or_never().is_some() {
        return Ok(());
    }
    announce(listener.local_addr()?, &store);
    let metrics = Arc::new(metrics::Metrics::new()?);
    let (notices, raised) = mpsc::channel(4096);
    let (queue, committer) = Committer {
        store,
        metrics: Arc::clone(&metrics),
        history: options.history,
        notices,
    }
    .start();
    let digest_key = options.admin.digest_key.as_deref();
    let service = Arc::new(http::Service {
        token,
        admin: admin_token.map(|token| admin::Admin::new(token, digest_key, queue.clone(), audit)),
        has_webhook: webhook.is_some(),
        jobs,
        queue: queue.clone(),
        metrics,
    });
    let answer = move |request| Arc::clone(&service).answer(request);
    let serving = async move {
        let posting = webhook.map(move |webhook| tokio::spawn(webhook.run(queue, raised)));
        server::serve(listener, tls, stop, answer).await;
        posting.inspect(|task| task.abort());
    };
    tokio::join!(serving, committer);
    Ok(())
}
