//! An HTTP/1 server on hyper, for the ledger and `weir play`.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::BoxStream;
use http_body_util::{Either, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::log::log;

pub use hyper::StatusCode;
pub use hyper::header::HeaderValue;

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<Either<Full<Bytes>, StreamBody<Frames>>>;
/// An error breaks the connection, so that a part is never taken for the whole.
pub type Frames = BoxStream<'static, std::io::Result<Frame<Bytes>>>;

pub const TEXT: &str = "text/plain; charset=utf-8";
/// A connection that sends no request for this long is closed.
const IDLE_CONNECTION: Duration = Duration::from_secs(120);
/// How long the requests in progress may take once the server stops.
const SHUTDOWN: Duration = Duration::from_secs(2);
const HANDSHAKE: Duration = Duration::from_secs(10);
const MAX_HEAD: usize = 64 * 1024;

/// With TLS or without.
trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub async fn serve<Answer: Future<Output = Response> + Send + 'static>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    stop: impl Future<Output = ()>,
    answer: impl Fn(Request) -> Answer + Clone + Send + 'static,
) {
    let graceful = GracefulShutdown::new();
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
        let answer = answer.clone();
        let service = service_fn(move |request| answer(request).map(Ok::<_, Infallible>));
        let (server, watcher, tls) = (server.clone(), graceful.watcher(), tls.clone());
        let serve = move |socket: Box<dyn Socket>| {
            let connection = server.serve_connection(TokioIo::new(socket), service);
            watcher.watch(connection).map(|_| ()).boxed()
        };
        connections.spawn(async move {
            let Some(tls) = tls else {
                return serve(Box::new(stream)).await;
            };
            if let Ok(Ok(stream)) = timeout(HANDSHAKE, tls.accept(stream)).await {
                serve(Box::new(stream)).await;
            }
        });
    }
    drop(listener);
    let _ = timeout(SHUTDOWN, graceful.shutdown()).await;
}

pub fn reply(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() = status;
    let media_type = HeaderValue::from_static(media_type);
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}

pub fn stream(media_type: &'static str, frames: Frames) -> Response {
    reply(StatusCode::OK, media_type, "").map(|_| Either::Right(StreamBody::new(frames)))
}
