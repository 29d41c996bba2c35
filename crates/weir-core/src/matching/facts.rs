//! What is known of one request. Each fact is worked out when first needed, and only once, since
//! asking the host is the dearest part of a decision.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use std::hash::Hasher;
use std::net::IpAddr;

use weir_policy::{
    Key, KeyId, KeySource, Limit, Match, Normalisation, canonical_credentials, lowercase,
};

use super::address;
use super::pairs::{cookie_values, query_values};
use super::path::Path;
use super::preflight::is_preflight;
use crate::body::{BodyFault, BodyReader, Content, Head};
use crate::digest::DigestKey;
use crate::request::{Attribute, Body, BodyReading, Fault, Request};

pub(crate) struct Facts<'r, R> {
    pub request: &'r R,
    pub(super) keys: &'r [Key],
    pub(super) secret: &'r DigestKey,
    pub(super) reader: &'r BodyReader,
    reading: BodyReading,
    path: OnceCell<Path<'r>>,
    host: OnceCell<Vec<u8>>,
    route: OnceCell<Cow<'r, [u8]>>,
    address: OnceCell<Option<IpAddr>>,
    lacks_a_key: Cell<bool>,
    /// One for each key; made only if a value needs keeping.
    values: OnceCell<Vec<OnceCell<Cow<'r, [u8]>>>>,
    lowercased: OnceCell<Box<Lowercased>>,
    /// Of anything that has been read so far.
    pub fault: Cell<Option<Fault>>,
}

struct Lowercased {
    sent: Vec<u8>,
    lowercase: Vec<u8>,
    next: OnceCell<Box<Self>>,
}

impl<'r, R: Request> Facts<'r, R> {
    pub fn new(
        request: &'r R,
        keys: &'r [Key],
        secret: &'r DigestKey,
        reader: &'r BodyReader,
    ) -> Self {
        Self {
            request,
            keys,
            secret,
            reader,
            reading: BodyReading::default(),
            path: OnceCell::new(),
            host: OnceCell::new(),
            route: OnceCell::new(),
            address: OnceCell::new(),
            lacks_a_key: Cell::new(false),
            values: OnceCell::new(),
            lowercased: OnceCell::new(),
            fault: Cell::new(None),
        }
    }

    /// A job is its caller's, and not that of the ledger's connection. Call it before any key is read.
    pub fn restore(&self, address: Option<IpAddr>, peer: Option<&Vec<u8>>) {
        _ = self.address.set(address);
        let values = (self.values).get_or_init(|| vec![OnceCell::new(); self.keys.len()]);
        for (key, value) in self.keys.iter().zip(values) {
            if key.source == KeySource::Peer {
                _ = value.set(peer.cloned().unwrap_or_default().into());
            }
        }
    }

    pub(super) fn method(&self) -> &'r [u8] {
        self.request.first(":method").unwrap_or_default()
    }

    pub(super) fn path(&self) -> &Path<'r> {
        self.path
            .get_or_init(|| Path::of(self.request.first(":path").unwrap_or_default()))
    }

    pub(super) fn host(&self) -> &[u8] {
        self.host.get_or_init(|| {
            let authority = self.request.first(":authority").unwrap_or_default();
            let port = memchr::memrchr(b':', authority).filter(|_| !authority.ends_with(b"]"));
            let host = port
                .and_then(|port| authority.get(..port))
                .unwrap_or(authority);
            host.strip_suffix(b".").unwrap_or(host).to_ascii_lowercase()
        })
    }

    pub(super) fn route(&self) -> &[u8] {
        self.route.get_or_init(|| self.attribute(Attribute::Route))
    }

    pub fn address(&self) -> Option<IpAddr> {
        *self
            .address
            .get_or_init(|| self.request.address().map(|ip| ip.to_canonical()))
    }

    /// The caller's network and the length of an IPv6 one, if the key is `ip`.
    #[inline(always)]
    pub(super) fn network(&self, key: KeyId) -> Option<(IpAddr, u8)> {
        let Normalisation::Ipv6Prefix(bits) = self.keys[key.0].normalisation else {
            return None;
        };
        Some((address::network(self.address()?, bits), bits))
    }

    /// Whether any key whose digest has been taken was missing.
    #[inline(always)]
    pub fn lacks_a_key(&self) -> bool {
        self.lacks_a_key.get()
    }

    /// Whether this is a CORS preflight that lacks a named key in the limit's `per`.
    #[inline(never)]
    pub fn skips_as_preflight(&self, limit: &Limit) -> bool {
        let is_missing = |key: &KeyId| {
            !self.keys[key.0].source.is_built_in() && self.value(*key, &limit.matches).is_empty()
        };
        is_preflight(self.request) && limit.per.iter().any(is_missing)
    }

    fn attribute(&self, attribute: Attribute<'_>) -> Cow<'r, [u8]> {
        self.request.attribute(attribute).unwrap_or_default()
    }

    /// What the body holds. `None`, with a fault, if it cannot be read.
    #[inline(never)]
    pub fn content(&self) -> Option<&Content> {
        let read = |body| {
            let (request, mut types) = (self.request, self.request.all("content-type"));
            let head = Head {
                content_type: types.next().unwrap_or_default(),
                has_other_type: types.next().is_some(),
                query: self.path().query,
                is_compressed: (request.all("content-encoding"))
                    .any(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity")),
            };
            Box::new(self.reader.read(&head, body))
        };
        let content = match self.request.body() {
            Body::Absent => Ok(self.reading.0.get_or_init(|| read(b""))),
            Body::Whole(body, lent) => {
                Ok(lent.unwrap_or(&self.reading).0.get_or_init(|| read(body)))
            }
            Body::Pending => Err(BodyFault::Framing),
            Body::Skipped(fault) => Err(fault),
        };
        let content = content.and_then(|content| content.fault.map_or(Ok(&**content), Err));
        (content.map_err(|fault| self.fault.set(Some(Fault::Body(fault))))).ok()
    }

    #[inline(never)]
    fn body_value(&self, key: KeyId) -> &[u8] {
        let value = self.content().map_or(Ok(&[][..]), |it| it.value(key));
        value.unwrap_or_else(|fault| {
            (self.fault).set(Some(fault.map_or(Fault::Ambiguous(key), Fault::Body)));
            &[]
        })
    }

    /// The key's value; empty if it is missing.
    #[inline(always)]
    pub fn value(&self, key: KeyId, scope: &[Match]) -> &[u8] {
        let Key {
            source,
            normalisation,
            ..
        } = &self.keys[key.0];
        match (source, normalisation) {
            (KeySource::Header(name), Normalisation::None) => self.header(key, name),
            (_, Normalisation::Lowercase) => self.lowercase_value(key, scope),
            _ => self.value_as_sent(key, scope),
        }
    }

    #[inline]
    fn header(&self, key: KeyId, name: &str) -> &'r [u8] {
        self.only(key, self.request.all(name))
    }

    #[inline(never)]
    fn lowercase_value(&self, key: KeyId, scope: &[Match]) -> &[u8] {
        let value = self.value_as_sent(key, scope);
        if value.is_ascii() && !value.iter().any(u8::is_ascii_uppercase) {
            return value;
        }
        // A path parameter's value depends on the limit, so what is kept is found by the value.
        let mut kept = &self.lowercased;
        loop {
            let entry = kept.get_or_init(|| {
                Box::new(Lowercased {
                    sent: value.into(),
                    lowercase: lowercase(value),
                    next: OnceCell::new(),
                })
            });
            if entry.sent == value {
                return &entry.lowercase;
            }
            kept = &entry.next;
        }
    }

    fn value_as_sent(&self, key: KeyId, scope: &[Match]) -> &[u8] {
        let once = |read: &dyn Fn() -> Cow<'r, [u8]>| {
            let values = self
                .values
                .get_or_init(|| vec![OnceCell::new(); self.keys.len()]);
            &**values[key.0].get_or_init(read)
        };
        let Key {
            source,
            normalisation,
            ..
        } = &self.keys[key.0];
        let is_credentials = *normalisation == Normalisation::Credentials;
        match source {
            KeySource::Method if self.method() == b"HEAD" => b"GET",
            KeySource::Method => self.method(),
            KeySource::Host => self.host(),
            KeySource::Body(_) => self.body_value(key),
            KeySource::Route => self.route(),
            KeySource::PathParam(name) => self.path_parameter(name, scope).unwrap_or_default(),
            KeySource::Path => once(&|| self.path().as_key().into()),
            KeySource::Ip => once(&|| {
                self.address()
                    .map(|ip| address::client(ip).to_string().into_bytes())
                    .unwrap_or_default()
                    .into()
            }),
            KeySource::Peer => once(&|| self.attribute(Attribute::Peer)),
            KeySource::Jwt(claim) => once(&|| self.attribute(Attribute::Claim(claim))),
            KeySource::Attribute(path) if is_credentials => once(&|| {
                canonical_credentials(&self.attribute(Attribute::Path(path)))
                    .into_owned()
                    .into()
            }),
            KeySource::Attribute(path) => once(&|| self.attribute(Attribute::Path(path))),
            KeySource::Header(name) if is_credentials => {
                once(&|| self.only(key, self.request.all(name).map(canonical_credentials)))
            }
            KeySource::Header(name) => self.header(key, name),
            KeySource::Query(name) => {
                once(&|| self.only(key, query_values(self.path().query, name)))
            }
            KeySource::Cookie(name) => once(&|| {
                self.only(
                    key,
                    self.request
                        .all("cookie")
                        .flat_map(|line| cookie_values(line, name)),
                )
            }),
        }
    }

    #[inline(always)]
    fn only<Value: Default + PartialEq>(
        &self,
        key: KeyId,
        values: impl Iterator<Item = Value>,
    ) -> Value {
        let mut first = None;
        values.for_each(|value| match &first {
            None => first = Some(value),
            Some(first) if *first != value => self.fault.set(Some(Fault::Ambiguous(key))),
            Some(_) => {}
        });
        first.unwrap_or_default()
    }

    fn path_parameter(&self, name: &str, scope: &[Match]) -> Option<&[u8]> {
        let mut patterns = scope.iter().flat_map(|conditions| {
            let paths = conditions.paths.iter().map(|pattern| (pattern, false));
            paths.chain(conditions.prefixes.iter().map(|pattern| (pattern, true)))
        });
        patterns.find_map(|(pattern, prefix)| self.path().parameter(pattern, prefix, name))
    }

    #[inline(always)]
    pub fn digest(&self, key: KeyId, scope: &[Match]) -> u64 {
        match self.network(key) {
            Some((network, _)) => self.secret.hash_address(network),
            None => {
                let value = self.value(key, scope);
                self.lacks_a_key.set(self.lacks_a_key() | value.is_empty());
                self.secret.hash(value)
            }
        }
    }

    #[inline(always)]
    pub fn caller(&self, keys: &[KeyId], scope: &[Match]) -> u64 {
        match keys {
            [key] => self.secret.caller([self.digest(*key, scope)].into_iter()),
            _ => self.caller_of_several(keys, scope),
        }
    }

    #[inline(never)]
    fn caller_of_several(&self, keys: &[KeyId], scope: &[Match]) -> u64 {
        self.secret
            .caller(keys.iter().map(|key| self.digest(*key, scope)))
    }

    /// Equal for a request and its retry, and different for most other requests.
    pub fn fingerprint(&self, callers: impl Iterator<Item = u64>) -> u64 {
        let mut hasher = self.secret.hasher();
        callers.for_each(|caller| hasher.write(&caller.to_le_bytes()));
        if let Some(address) = self.address() {
            let address = match address {
                IpAddr::V4(ip) => ip.to_ipv6_mapped(),
                IpAddr::V6(ip) => ip,
            };
            hasher.write(&address.octets());
        }
        for (name, value) in self.request.headers() {
            if let b":method" | b":authority" | b":path" | b"authorization" | b"content-length"
            | b"content-digest" | b"content-md5" | b"idempotency-key" | b"range"
            | b"user-agent" = name
            {
                hasher.write(value);
                hasher.write(&[0]);
            }
        }
        hasher.finish()
    }
}
