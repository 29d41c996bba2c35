//! The service from which a fleet of proxies leases its limits.
//!
//! It keeps no state of its own: it gathers the items that proxies send, has
//! `weir_ledger_core` apply them to a store's records, and answers once those are committed.

mod batch;
mod committer;
mod http;
mod log;
mod metrics;
pub mod server;
mod store;
mod token;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use log::log;
pub use store::{Certificates, StoreOptions};

pub struct Options {
    pub listen: SocketAddr,
    /// What proxies must present. Needed to listen beyond loopback.
    pub token: Option<String>,
    pub store: StoreOptions,
}

/// Serves until SIGINT or SIGTERM, then answers the requests that it has taken.
pub fn run(options: Options) -> Result<()> {
    allow_many_connections();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(serve(options))
}

/// Each worker of each proxy has connections of its own, and a usual soft limit is 1,024.
fn allow_many_connections() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // Where that is refused, the soft limit stands.
    let _ = setrlimit(Resource::Nofile, limit);
}

async fn serve(options: Options) -> Result<()> {
    let token = token::Token::new(options.token.as_deref(), options.listen)?;
    let listener = TcpListener::bind(options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    let store = store::Store::open(options.store).await?;

    let mut interrupted = signal(SignalKind::interrupt())?;
    let mut terminated = signal(SignalKind::terminate())?;
    let stop = async {
        tokio::select! {
            _ = interrupted.recv() => {}
            _ = terminated.recv() => {}
        }
    };
    log(format_args!(
        "The ledger is ready on http://{}, with its records in {store}",
        listener.local_addr()?
    ));
    let metrics = Arc::new(metrics::Metrics::new()?);
    let (queue, committer) = committer::start(store, Arc::clone(&metrics));
    let service = Arc::new(http::Service {
        token,
        queue,
        metrics,
    });
    let answer = move |request| Arc::clone(&service).answer(request);
    tokio::join!(server::serve(listener, stop, answer), committer);
    Ok(())
}
