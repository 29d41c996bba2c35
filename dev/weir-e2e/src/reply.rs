//! What a client gets back.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::{HeaderMap, Response};
use serde_json::Value;

use crate::patiently;

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
    /// Whether the headers ended the stream, as in gRPC's trailers-only reply.
    pub headers_only: bool,
    /// Whether the stream broke before its end.
    pub reset: bool,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().expect("a text header"))
    }

    #[track_caller]
    pub fn number(&self, header: &str) -> u64 {
        let number = self.header(header).and_then(|text| text.parse().ok());
        number.unwrap_or_else(|| panic!("no number in {header}: {self:?}"))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// What the `RateLimit` header says is left of a limit.
    pub fn remaining(&self, limit: &str) -> Option<u64> {
        let fields = self.headers.get_all("ratelimit").iter();
        let mut items = fields.flat_map(|field| field.to_str().expect("text").split(','));
        let item = items.find_map(|item| item.trim().strip_prefix(&format!("\"{limit}\";")))?;
        let remaining = item.split(';').find_map(|part| part.strip_prefix("r="))?;
        remaining.parse().ok()
    }
}

/// A reply whose body is still arriving.
pub struct OpenReply {
    pub head: Reply,
    body: Incoming,
}

impl OpenReply {
    pub(crate) fn new(response: Response<Incoming>) -> Self {
        let (parts, body) = response.into_parts();
        let head = Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: Bytes::new(),
            trailers: HeaderMap::new(),
            headers_only: body.is_end_stream(),
            reset: false,
        };
        Self { head, body }
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Option<Bytes> {
        let Ok(frame) = patiently("more of a body", self.body.frame()).await? else {
            self.head.reset = true;
            return None;
        };
        if let Some(trailers) = frame.trailers_ref() {
            self.head.trailers = trailers.clone();
        }
        frame.into_data().ok()
    }

    /// Reads the rest of the body.
    pub async fn finish(mut self) -> Reply {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await {
            body.extend_from_slice(&chunk);
        }
        let body = body.into();
        Reply { body, ..self.head }
    }
}
