//! The three endpoints.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use weir_core::wire::{self, MAX_BODY, PATH};

use crate::clerk::Inbox;
use crate::log;
use crate::metrics::{Metrics, Rejection};
use crate::token::Token;

/// The longest `fleet.timeout`: no proxy waits for a later answer.
pub const DEADLINE: Duration = Duration::from_secs(2);
/// A connection that sends no request for this long is closed.
const IDLE_CONNECTION: Duration = Duration::from_secs(120);
const MAX_HEAD: usize = 64 * 1024;
const BINARY: &str = "application/octet-stream";
const TEXT: &str = "text/plain; charset=utf-8";

pub struct Service {
    pub token: Token,
    pub inbox: Inbox,
    pub metrics: Arc<Metrics>,
}

impl Service {
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let (service, graceful) = (Arc::new(self), GracefulShutdown::new());
        let mut server = http1::Builder::new();
        server
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_CONNECTION)
            .max_buf_size(MAX_HEAD);
        let (mut stop, mut connections) = (pin!(stop), JoinSet::new());
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                () = &mut stop => break,
            };
            let Ok((stream, _)) = accepted.inspect_err(|error| {
                log(format_args!("error: cannot accept a connection: {error}"));
            }) else {
                // Most likely out of file descriptors, which trying again at once would not cure.
                sleep(Duration::from_secs(1)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let service = Arc::clone(&service);
            let answer = service_fn(move |request| Arc::clone(&service).answer(request));
            connections
                .spawn(graceful.watch(server.serve_connection(TokioIo::new(stream), answer)));
        }
        drop(listener);
        let _ = timeout(DEADLINE, graceful.shutdown()).await;
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        Ok(match (request.method(), request.uri().path()) {
            (&Method::POST, PATH) => self.answer_proxy(request).await,
            (&Method::GET | &Method::HEAD, "/healthz") if self.metrics.store_is_up() => {
                reply(StatusCode::OK, TEXT, "ok\n")
            }
            (&Method::GET | &Method::HEAD, "/healthz") => explain(Rejection::StoreFailed),
            (&Method::GET, "/metrics") => reply(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                self.metrics.to_string(),
            ),
            _ => reply(
                StatusCode::NOT_FOUND,
                TEXT,
                format!("a Weir ledger answers POST {PATH}, GET /healthz and GET /metrics\n"),
            ),
        })
    }

    async fn answer_proxy(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let started = Instant::now();
        let outcome = timeout(DEADLINE, self.lease(request)).await;
        match outcome.unwrap_or(Err(Rejection::TimedOut)) {
            Ok(answers) => {
                self.metrics.note_answer(started.elapsed());
                reply(StatusCode::OK, BINARY, answers)
            }
            Err(rejection) => {
                self.metrics.note_rejection(rejection);
                explain(rejection)
            }
        }
    }

    async fn lease(&self, request: Request<Incoming>) -> Result<Vec<u8>, Rejection> {
        if !self.token.admits(request.headers()) {
            return Err(Rejection::Unauthorized);
        }
        // A web page cannot send this type to another origin, such as a ledger with no token.
        if (request.headers().get(CONTENT_TYPE)).is_none_or(|given| given != BINARY) {
            return Err(Rejection::Malformed);
        }
        if request.body().size_hint().lower() > MAX_BODY as u64 {
            return Err(Rejection::TooLarge);
        }
        let body = Limited::new(request.into_body(), MAX_BODY).collect().await;
        let body = body.map_err(|error| match error.downcast_ref() {
            Some(LengthLimitError { .. }) => Rejection::TooLarge,
            None => Rejection::Malformed,
        })?;
        let items = wire::decode(&body.to_bytes()).map_err(|_| Rejection::Malformed)?;
        Ok(wire::encode(&self.inbox.submit(items).await?))
    }
}

fn explain(rejection: Rejection) -> Response<Full<Bytes>> {
    let status = match rejection {
        Rejection::Unauthorized => StatusCode::UNAUTHORIZED,
        Rejection::Malformed => StatusCode::BAD_REQUEST,
        Rejection::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    reply(status, TEXT, format!("{}\n", rejection.cause()))
}

fn reply(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let kind = HeaderValue::from_static(kind);
    response.headers_mut().insert(CONTENT_TYPE, kind);
    response
}
