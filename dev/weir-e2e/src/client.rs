//! HTTP/1.1 and HTTP/2 clients that never retry, pool or normalise.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper::header::{HOST, HeaderName, HeaderValue};
use hyper::{HeaderMap, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Mutex;

use crate::{OpenReply, Reply, patiently};

/// A request that can be sent any number of times.
#[derive(Clone, Debug)]
pub struct Call {
    method: String,
    host: String,
    path: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Call {
    pub fn new(method: &str, path: &str) -> Self {
        Self {
            method: method.into(),
            host: "weir.test".into(),
            path: path.into(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
        }
    }

    pub fn get(path: &str) -> Self {
        Self::new("GET", path)
    }

    pub fn post(path: &str, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        Self {
            body,
            ..Self::new("POST", path)
        }
    }

    /// A unary gRPC call with an empty message. Send it over HTTP/2.
    pub fn grpc(path: &str) -> Self {
        Self::post(path, vec![0; 5])
            .header("content-type", "application/grpc")
            .header("te", "trailers")
    }

    pub fn host(self, host: &str) -> Self {
        let host = host.into();
        Self { host, ..self }
    }

    /// Adds a header, beside any others of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let name = HeaderName::try_from(name).expect("a header name");
        let value = HeaderValue::from_bytes(value.as_ref()).expect("a header value");
        self.headers.append(name, value);
        self
    }

    /// Sends it on a new HTTP/1.1 connection, which any worker may take.
    pub async fn send(&self, to: SocketAddr) -> Reply {
        Connection::http1(to).await.send(self).await
    }

    fn request(&self, uri: &str) -> Request<Full<Bytes>> {
        let builder = Request::builder().method(&*self.method).uri(uri);
        let mut request = builder.body(self.body.clone().into()).expect("a request");
        *request.headers_mut() = self.headers.clone();
        request
    }
}

/// One connection, and so one Envoy worker. Clones share it; on HTTP/1.1 they take turns.
#[derive(Clone)]
pub struct Connection(Sender);

#[derive(Clone)]
enum Sender {
    Http1(Arc<Mutex<http1::SendRequest<Full<Bytes>>>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Connection {
    pub async fn http1(to: SocketAddr) -> Self {
        Self::http1_over(connect(to).await).await
    }

    /// `None` if nothing listens there.
    pub async fn try_http1(to: SocketAddr) -> Option<Self> {
        Some(Self::http1_over(TcpStream::connect(to).await.ok()?).await)
    }

    /// From another loopback address, such as 127.0.0.2.
    pub async fn http1_from(source: IpAddr, to: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.bind((source, 0).into()).expect("a local address");
        Self::http1_over(socket.connect(to).await.expect("a connection")).await
    }

    async fn http1_over(stream: TcpStream) -> Self {
        let handshake = http1::handshake(TokioIo::new(stream)).await;
        let (sender, driver) = handshake.expect("an HTTP/1.1 connection");
        tokio::spawn(driver);
        Self(Sender::Http1(Arc::new(Mutex::new(sender))))
    }

    pub async fn http2(to: SocketAddr) -> Self {
        let handshake = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_reset_streams(100_000)
            .handshake(TokioIo::new(connect(to).await));
        let (sender, driver) = handshake.await.expect("an HTTP/2 connection");
        tokio::spawn(driver);
        Self(Sender::Http2(sender))
    }

    pub async fn send(&self, call: &Call) -> Reply {
        self.open(call).await.finish().await
    }

    /// Returns when the reply's headers arrive. Dropping the future or the reply hangs up.
    pub async fn open(&self, call: &Call) -> OpenReply {
        let opened = patiently("a reply", self.try_open(call)).await;
        opened.unwrap_or_else(|error| panic!("no reply to {}: {error:?}", call.path))
    }

    /// As [`Self::open`], with no time limit, for a caller that expects connections to break.
    pub async fn try_open(&self, call: &Call) -> hyper::Result<OpenReply> {
        let response = match &self.0 {
            Sender::Http1(sender) => {
                let mut request = call.request(&call.path);
                let host = call.host.parse().expect("a host");
                request.headers_mut().insert(HOST, host);
                let mut sender = sender.lock().await;
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Sender::Http2(sender) => {
                let request = call.request(&format!("http://{}{}", call.host, call.path));
                sender.clone().send_request(request).await?
            }
        };
        Ok(OpenReply::new(response))
    }
}

async fn connect(to: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(to).await.expect("a connection");
    stream.set_nodelay(true).expect("an open socket");
    stream
}
