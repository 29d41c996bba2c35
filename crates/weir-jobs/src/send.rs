//! One job's trip through a proxy, on a connection of its own.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::header::{CONTENT_LENGTH, HOST};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;
use weir_core::Headers;
use weir_core::jobs::wire::{MAX_RESULT, Message};
use weir_core::jobs::{NOT_RUN, NotRun, TICKET, Ticket};
use weir_policy::Span;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Envoy passes on up to 100 headers by default.
const MOST_HEADERS: usize = 1024;

pub enum Reply {
    NotRun(Span),
    Response(Message),
    TooLarge,
}

/// Memory that a send holds, which counts in a total until it is dropped.
pub struct Held<'a>(&'a AtomicUsize, usize);

impl<'a> Held<'a> {
    pub fn new(total: &'a AtomicUsize) -> Self {
        Self(total, 0)
    }

    pub fn add(&mut self, bytes: usize) {
        self.1 += bytes;
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// The caller's host is only a header. The connection goes where the operator said.
pub fn request(message: Message, ticket: &Ticket) -> Option<Request<Full<Bytes>>> {
    let method = Method::from_bytes(message.first(":method")?).ok()?;
    let has_body = !message.body.is_empty() || matches!(method.as_str(), "POST" | "PUT" | "PATCH");
    let mut request = Request::builder()
        .method(method)
        .uri(message.first(":path")?)
        .header(HOST, message.first(":authority").unwrap_or_default())
        .header(TICKET, ticket.to_header());
    if has_body {
        request = request.header(CONTENT_LENGTH, message.body.len());
    }
    for (name, value) in message.headers() {
        if !name.starts_with(b":") && name != b"host" {
            request = request.header(name, value);
        }
    }
    request.body(Full::new(message.body.into())).ok()
}

/// Tries each proxy, from the one at `first`.
pub async fn connect(proxies: &[String], first: usize) -> Result<TcpStream> {
    let mut failure = anyhow::anyhow!("no proxy is named");
    for proxy in proxies
        .iter()
        .cycle()
        .skip(first % proxies.len().max(1))
        .take(proxies.len())
    {
        let connected =
            async { anyhow::Ok(timeout(CONNECT_TIMEOUT, TcpStream::connect(proxy)).await??) };
        match connected
            .await
            .with_context(|| format!("cannot reach the proxy at {proxy}"))
        {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

pub async fn exchange(
    stream: TcpStream,
    request: Request<Full<Bytes>>,
    nonce: u128,
    held: &mut Held<'_>,
) -> Result<Reply> {
    stream.set_nodelay(true)?;
    let mut builder = http1::Builder::new();
    let (mut sender, connection) = builder
        .max_headers(MOST_HEADERS)
        .handshake(TokioIo::new(stream))
        .await?;
    let mut reply = pin!(async {
        let (head, mut body) = sender.send_request(request).await?.into_parts();
        let not_run = (head.headers.get(NOT_RUN)).and_then(|it| NotRun::from_header(it.as_bytes()));
        if let Some(not_run) = not_run.filter(|it| it.nonce == nonce) {
            return Ok(Reply::NotRun(not_run.retry));
        }
        let headers = head.headers.iter();
        let mut message = Message::end_to_end(headers.map(|it| (it.0.as_ref(), it.1.as_bytes())));
        message.add(":status", head.status.as_str());
        let mut length = 0;
        // One that is too large is still read to its end, so that the upstream is not cut off.
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            length += data.len();
            if length <= MAX_RESULT {
                held.add(data.len());
                message.body.extend_from_slice(&data);
            }
        }
        Ok(if length <= MAX_RESULT {
            Reply::Response(message)
        } else {
            Reply::TooLarge
        })
    });
    tokio::select! {
        reply = &mut reply => reply,
        // What it had read before it ended is still to be taken.
        _ = connection => reply.await,
    }
}
