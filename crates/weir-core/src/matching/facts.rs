//! What is known of one request. Each fact is worked out when first needed, and only once, since
//! asking the host is the dearest part of a decision.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use std::hash::Hasher;
use std::net::IpAddr;

use weir_policy::{Key, KeyId, KeySource, Limit, Match, Normalisation, canonical_credentials};

use super::address;
use super::pairs::{cookie_values, query_values};
use super::path::Path;
use super::preflight::is_preflight;
use crate::digest::DigestKey;
use crate::request::{Attribute, Request};

pub(crate) struct Facts<'r, R> {
    pub request: &'r R,
    pub(super) keys: &'r [Key],
    pub(super) secret: &'r DigestKey,
    path: OnceCell<Path<'r>>,
    host: OnceCell<Vec<u8>>,
    route: OnceCell<Cow<'r, [u8]>>,
    address: OnceCell<Option<IpAddr>>,
    is_preflight: OnceCell<bool>,
    /// One for each key; made only if a value needs keeping.
    values: OnceCell<Vec<OnceCell<Cow<'r, [u8]>>>>,
    /// A key that was sent with two values. The upstream might read the other one.
    pub ambiguous: Cell<Option<KeyId>>,
}

impl<'r, R: Request> Facts<'r, R> {
    pub fn new(request: &'r R, keys: &'r [Key], secret: &'r DigestKey) -> Self {
        Self {
            request,
            keys,
            secret,
            path: OnceCell::new(),
            host: OnceCell::new(),
            route: OnceCell::new(),
            address: OnceCell::new(),
            is_preflight: OnceCell::new(),
            values: OnceCell::new(),
            ambiguous: Cell::new(None),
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
    pub(super) fn network(&self, key: KeyId) -> Option<(IpAddr, u8)> {
        let Normalisation::Ipv6Prefix(bits) = self.keys[key.0].normalisation else {
            return None;
        };
        Some((address::network(self.address()?, bits), bits))
    }

    /// Whether this is a CORS preflight that lacks a named key in the limit's `per`.
    #[inline]
    pub fn skips_as_preflight(&self, limit: &Limit) -> bool {
        limit.per.iter().any(|key| {
            !self.keys[key.0].source.is_built_in()
                && *self.is_preflight.get_or_init(|| is_preflight(self.request))
                && self.value(*key, &limit.matches).is_empty()
        })
    }

    fn attribute(&self, attribute: Attribute<'_>) -> Cow<'r, [u8]> {
        self.request.attribute(attribute).unwrap_or_default()
    }

    /// The key's value; empty if it is missing.
    pub fn value(&self, key: KeyId, scope: &[Match]) -> &[u8] {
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
            KeySource::Header(name) => self.only(key, self.request.all(name)),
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

    fn only<Value: Default + PartialEq>(
        &self,
        key: KeyId,
        mut values: impl Iterator<Item = Value>,
    ) -> Value {
        let first = values.next().unwrap_or_default();
        if values.any(|other| other != first) {
            self.ambiguous.set(Some(key));
        }
        first
    }

    fn path_parameter(&self, name: &str, scope: &[Match]) -> Option<&[u8]> {
        let mut patterns = scope.iter().flat_map(|conditions| {
            let paths = conditions.paths.iter().map(|pattern| (pattern, false));
            paths.chain(conditions.prefixes.iter().map(|pattern| (pattern, true)))
        });
        patterns.find_map(|(pattern, prefix)| self.path().parameter(pattern, prefix, name))
    }

    pub fn digest(&self, key: KeyId, scope: &[Match]) -> u64 {
        match self.network(key) {
            Some((network, _)) => self.secret.hash_address(network),
            None => self.secret.hash(self.value(key, scope)),
        }
    }

    #[inline]
    pub fn caller(&self, keys: &[KeyId], scope: &[Match]) -> u64 {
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
