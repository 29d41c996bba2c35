//! How the core reads a request or a response, whoever holds it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weir_policy::KeyId;

use crate::body::{BodyFault, Content};

pub trait Headers {
    /// Every header with its name in lower case, pseudo-headers such as `:path` included.
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])>;

    fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.headers()
            .filter(move |header| header.0 == name.as_bytes())
            .map(|header| header.1)
    }

    fn first(&self, name: &str) -> Option<&[u8]> {
        self.all(name).next()
    }
}

pub trait Request: Headers {
    /// The client address that the host trusts.
    fn address(&self) -> Option<IpAddr>;

    /// Whether a body follows the headers, if the host knows. They need not state its length.
    fn has_body(&self) -> bool {
        false
    }

    fn body(&self) -> Body<'_> {
        Body::Absent
    }

    /// The attribute as text.
    fn attribute(&self, attribute: Attribute<'_>) -> Option<Cow<'_, [u8]>>;
}

#[derive(Clone, Copy, Debug)]
pub enum Body<'a> {
    Absent,
    /// It has not been held.
    Pending,
    /// It could not be held.
    Skipped(BodyFault),
    /// A host that shows one request to several calls lends a reading, so that it is scanned once.
    Whole(&'a [u8], Option<&'a BodyReading>),
}

/// What a limiter has read from one body.
#[derive(Debug, Default)]
pub struct BodyReading(pub(crate) OnceCell<Box<Content>>);

impl BodyReading {
    /// Makes any change that the decision needs in the body, and says whether there was one.
    pub fn edit(&self, body: &mut Vec<u8>) -> bool {
        let content = self.0.get().filter(|content| content.asks_usage.get());
        let edit = content.and_then(|content| content.prompt.usage_edit.as_ref());
        edit.inspect(|edit| edit.apply(body)).is_some()
    }
}

/// What keeps a request from being decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// A key was sent with two values. The upstream might read the other one.
    Ambiguous(KeyId),
    Body(BodyFault),
}

#[derive(Clone, Copy, Debug)]
pub enum Attribute<'a> {
    Route,
    /// The identity in a verified client certificate.
    Peer,
    /// A claim of a verified token.
    Claim(&'a str),
    Path(&'a [String]),
}

pub(crate) fn parse<T: std::str::FromStr>(value: &[u8]) -> Option<T> {
    str::from_utf8(value.trim_ascii()).ok()?.parse().ok()
}

/// As Envoy decides it, since Envoy shapes the reply.
pub(crate) fn is_grpc(request: &impl Headers) -> bool {
    let content_type = request.first("content-type");
    let subtype = content_type.and_then(|value| value.strip_prefix(b"application/grpc"));
    matches!(subtype, Some([] | [b'+', ..]))
}

/// What follows its headers is sent only after the upstream has agreed.
pub fn is_upgrade(request: &impl Headers) -> bool {
    request.first("upgrade").is_some() || request.first(":method") == Some(b"CONNECT")
}

/// A request that owns its parts, for hosts that have no request type of their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlainRequest {
    pub method: String,
    pub host: String,
    /// With its query.
    pub path: String,
    pub ip: Option<IpAddr>,
    pub route: Option<String>,
    pub peer: Option<String>,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub claims: Vec<(String, String)>,
    /// Names are paths joined with dots.
    pub attributes: Vec<(String, String)>,
    pub body: String,
}

impl Default for PlainRequest {
    fn default() -> Self {
        Self {
            method: "GET".into(),
            host: String::new(),
            path: "/".into(),
            ip: None,
            route: None,
            peer: None,
            headers: Vec::new(),
            claims: Vec::new(),
            attributes: Vec::new(),
            body: String::new(),
        }
    }
}

impl Headers for PlainRequest {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        [
            (":method", &self.method),
            (":authority", &self.host),
            (":path", &self.path),
        ]
        .map(|(name, value)| (name.as_bytes(), value.as_bytes()))
        .into_iter()
        .chain(self.headers.headers())
    }

    #[inline]
    fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let (pseudo, others) = match name {
            ":method" => (Some(&self.method), &[][..]),
            ":authority" => (Some(&self.host), &[][..]),
            ":path" => (Some(&self.path), &[][..]),
            _ => (None, &self.headers[..]),
        };
        let named = others.iter().filter(move |it| it.0 == name);
        (pseudo.into_iter().chain(named.map(|it| &it.1))).map(String::as_bytes)
    }
}

impl Request for PlainRequest {
    fn address(&self) -> Option<IpAddr> {
        self.ip
    }

    fn body(&self) -> Body<'_> {
        Body::Whole(self.body.as_bytes(), None)
    }

    fn attribute(&self, attribute: Attribute<'_>) -> Option<Cow<'_, [u8]>> {
        match attribute {
            Attribute::Route => self.route.as_deref().map(str::as_bytes),
            Attribute::Peer => self.peer.as_deref().map(str::as_bytes),
            Attribute::Claim(name) => named(&self.claims, name),
            Attribute::Path(path) => named(&self.attributes, &path.join(".")),
        }
        .map(Cow::Borrowed)
    }
}

fn named<'a>(pairs: &'a [(String, String)], name: &str) -> Option<&'a [u8]> {
    pairs
        .iter()
        .find(|pair| pair.0 == name)
        .map(|pair| pair.1.as_bytes())
}

impl<Name: AsRef<[u8]>, Value: AsRef<[u8]>> Headers for Vec<(Name, Value)> {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.iter()
            .map(|(name, value)| (name.as_ref(), value.as_ref()))
    }
}

/// The head of a response that owns its parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlainResponse {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
}

impl Default for PlainResponse {
    fn default() -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
        }
    }
}

/// The digits of every status, so that a response can lend them out.
static STATUS_DIGITS: [[u8; 3]; 1000] = {
    let mut digits = [[0; 3]; 1000];
    let mut status = 0;
    while status < 1000 {
        digits[status] = [
            b'0' + (status / 100) as u8,
            b'0' + (status / 10 % 10) as u8,
            b'0' + (status % 10) as u8,
        ];
        status += 1;
    }
    digits
};

impl Headers for PlainResponse {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let status = STATUS_DIGITS.get(usize::from(self.status));
        let status = status.map(|digits| (b":status".as_slice(), digits.as_slice()));
        status.into_iter().chain(self.headers.headers())
    }
}
