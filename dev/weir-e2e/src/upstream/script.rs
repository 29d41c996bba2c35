//! How the upstream answers one request.

use std::time::Duration;

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use tokio::sync::watch;

/// Steps that run in order. The headers go out with the first [`Self::data`] or
/// [`Self::trailer`], or else at the end.
#[derive(Clone, Debug)]
pub struct Script {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Sleep(Duration),
    Wait(Gate),
    Data(Bytes),
    Trailers(HeaderMap),
    Reset,
}

impl Script {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            headers: HeaderMap::new(),
            steps: Vec::new(),
        }
    }

    pub fn ok() -> Self {
        Self::status(200)
    }

    pub fn json(body: impl ToString) -> Self {
        let script = Self::ok().header("content-type", "application/json");
        script.data(body.to_string())
    }

    pub fn event_stream() -> Self {
        Self::ok().header("content-type", "text/event-stream")
    }

    /// One empty message, then the status in a trailer.
    pub fn grpc(status: u8) -> Self {
        let script = Self::ok().header("content-type", "application/grpc");
        let script = script.data(vec![0; 5]);
        script.trailer("grpc-status", status.to_string())
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        append(&mut self.headers, name, value.as_ref());
        self
    }

    pub fn sleep(self, time: Duration) -> Self {
        self.then(Step::Sleep(time))
    }

    pub fn wait(self, gate: &Gate) -> Self {
        self.then(Step::Wait(gate.clone()))
    }

    pub fn data(self, bytes: impl Into<Bytes>) -> Self {
        self.then(Step::Data(bytes.into()))
    }

    /// Trailers reach Envoy only over HTTP/2.
    pub fn trailer(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        if !matches!(self.steps.last(), Some(Step::Trailers(_))) {
            self.steps.push(Step::Trailers(HeaderMap::new()));
        }
        if let Some(Step::Trailers(trailers)) = self.steps.last_mut() {
            append(trailers, name, value.as_ref());
        }
        self
    }

    /// Breaks the stream.
    pub fn reset(self) -> Self {
        self.then(Step::Reset)
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}

fn append(map: &mut HeaderMap, name: &str, value: &[u8]) {
    let name = HeaderName::try_from(name).expect("a header name");
    map.append(name, HeaderValue::from_bytes(value).expect("a value"));
}

/// Holds scripts until the test opens it, so that "slow" does not depend on a clock.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(super) async fn opened(&self) {
        let _ = self.0.subscribe().wait_for(|&open| open).await;
    }
}
