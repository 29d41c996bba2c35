//! A scripted HTTP/1.1 and HTTP/2 server that keeps its own count of what reaches it.

mod play;
mod script;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinHandle, JoinSet};

use crate::{Call, eventually};
pub use script::{Gate, Script};

const SCRIPT_HEADER: &str = "x-script";

/// A request as it reached the upstream.
#[derive(Clone, Debug)]
pub struct Seen {
    pub at: Instant,
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Counting this one.
    pub in_flight: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

type Answer = Arc<dyn Fn(&Seen) -> Script + Send + Sync>;

#[derive(Default)]
struct State {
    answer: Option<Answer>,
    scripts: Vec<Script>,
    pool: Option<Arc<Semaphore>>,
    /// `None` once a long run has turned the record off.
    seen: Option<Vec<Seen>>,
    in_flight: usize,
    peak: usize,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no panic in the upstream")
    }
}

/// Answers 200 at once until told otherwise. Stops on drop.
pub struct Upstream {
    address: SocketAddr,
    state: Shared,
    server: JoinHandle<()>,
}

impl Upstream {
    pub async fn start() -> Self {
        let socket = TcpSocket::new_v4().expect("a socket");
        let any_port = (Ipv4Addr::LOCALHOST, 0).into();
        socket.bind(any_port).expect("a free port");
        let listener = socket.listen(4096).expect("a listener");
        let state = Shared(Arc::default());
        state.lock().seen = Some(Vec::new());
        Self {
            address: listener.local_addr().expect("a bound socket"),
            server: tokio::spawn(serve(listener, state.clone())),
            state,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sets the answer to every request that has no script of its own.
    pub fn answer(&self, answer: impl Fn(&Seen) -> Script + Send + Sync + 'static) {
        self.state.lock().answer = Some(Arc::new(answer));
    }

    /// Marks a call so that it is answered by this script.
    pub fn script(&self, call: Call, script: Script) -> Call {
        let scripts = &mut self.state.lock().scripts;
        scripts.push(script);
        call.header(SCRIPT_HEADER, (scripts.len() - 1).to_string())
    }

    /// Runs only `size` scripts at once; the rest queue in order. Take permits from the semaphore
    /// to shrink the pool, and give them back to restore it.
    pub fn pool(&self, size: usize) -> Arc<Semaphore> {
        let pool = Arc::new(Semaphore::new(size));
        self.state.lock().pool.insert(pool).clone()
    }

    /// Requests being served or queued for the pool.
    pub fn in_flight(&self) -> usize {
        self.state.lock().in_flight
    }

    pub async fn until_in_flight(&self, count: usize) {
        let what = format!("{count} in flight at the upstream");
        eventually(&what, async || self.in_flight() == count).await;
    }

    /// The most in flight since this was last called.
    pub fn take_peak(&self) -> usize {
        let mut state = self.state.lock();
        let now = state.in_flight;
        std::mem::replace(&mut state.peak, now)
    }

    /// The requests that arrived since this was last called.
    pub fn take_seen(&self) -> Vec<Seen> {
        let mut state = self.state.lock();
        state.seen.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Keeps a long run's memory level.
    pub fn stop_recording(&self) {
        self.state.lock().seen = None;
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, state: Shared) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.expect("a connection");
        let _ = stream.set_nodelay(true);
        let state = state.clone();
        let service = service_fn(move |request| {
            let state = state.clone();
            async move {
                let (script, visit) = receive(request, state).await?;
                play::play(script, visit).await
            }
        });
        connections.spawn(async move {
            let mut server = auto::Builder::new(TokioExecutor::new());
            server.http2().max_concurrent_streams(None);
            server.http2().max_pending_accept_reset_streams(100_000);
            let _ = server.serve_connection(TokioIo::new(stream), service).await;
        });
        while connections.try_join_next().is_some() {}
    }
}

async fn receive(request: Request<Incoming>, shared: Shared) -> io::Result<(Script, Visit)> {
    let at = Instant::now();
    let (mut visit, in_flight) = Visit::begin(shared.clone());
    let (head, body) = request.into_parts();
    let path = head.uri.path_and_query();
    let seen = Seen {
        at,
        path: path.map(ToString::to_string).unwrap_or_default(),
        headers: head.headers,
        body: body.collect().await.map_err(io::Error::other)?.to_bytes(),
        in_flight,
    };
    let (script, pool) = {
        let mut state = shared.lock();
        let own = seen.header(SCRIPT_HEADER).and_then(|id| id.parse().ok());
        let own = own.and_then(|id: usize| state.scripts.get(id).cloned());
        let script = own.or_else(|| Some(state.answer.as_ref()?(&seen)));
        if let Some(record) = &mut state.seen {
            record.push(seen);
        }
        (script.unwrap_or_else(Script::ok), state.pool.clone())
    };
    if let Some(pool) = pool {
        visit.place = pool.acquire_owned().await.ok();
    }
    Ok((script, visit))
}

/// One request in flight, until it is dropped.
struct Visit {
    state: Shared,
    place: Option<OwnedSemaphorePermit>,
}

impl Visit {
    fn begin(state: Shared) -> (Self, usize) {
        let in_flight = {
            let mut state = state.lock();
            state.in_flight += 1;
            state.peak = state.peak.max(state.in_flight);
            state.in_flight
        };
        (Self { state, place: None }, in_flight)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.state.lock().in_flight -= 1;
    }
}
