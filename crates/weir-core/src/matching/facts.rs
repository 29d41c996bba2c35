//! What is known of one request. Each fact is worked out when first needed, and only once, since
//! asking the host is the dearest part of a decision.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::fmt::Write;
use std::hash::Hasher;
use std::net::{IpAddr, Ipv6Addr};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use weir_policy::{Key, KeyId, KeySource, Match};

use super::path::Path;
use crate::request::{Attribute, Request};
use crate::secret::Secret;

/// What would let a value pass for part of a log line, or need quoting in one.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'%')
    .add(b',')
    .add(b'#')
    .add(b'=')
    .add(b'\\');
const LONGEST_SHOWN_VALUE: usize = 96;

pub(crate) struct Facts<'r, R> {
    pub request: &'r R,
    keys: &'r [Key],
    secret: &'r Secret,
    path: OnceCell<Path<'r>>,
    host: OnceCell<Vec<u8>>,
    route: OnceCell<Cow<'r, [u8]>>,
    address: OnceCell<Option<IpAddr>>,
    /// One for each key; made only if a value needs keeping.
    values: OnceCell<Vec<OnceCell<Cow<'r, [u8]>>>>,
    /// A key that was sent with two values. The upstream might read the other one.
    pub ambiguous: Cell<Option<KeyId>>,
}

impl<'r, R: Request> Facts<'r, R> {
    pub fn new(request: &'r R, keys: &'r [Key], secret: &'r Secret) -> Self {
        Self {
            request,
            keys,
            secret,
            path: OnceCell::new(),
            host: OnceCell::new(),
            route: OnceCell::new(),
            address: OnceCell::new(),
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

    /// The caller's own addresses: an IPv6 host may use any in its /64.
    fn network(&self) -> Option<IpAddr> {
        self.address().map(|address| match address {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            IpAddr::V4(_) => address,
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
        match &self.keys[key.0].source {
            KeySource::Method => self.method(),
            KeySource::Host => self.host(),
            KeySource::Route => self.route(),
            KeySource::PathParam(name) => self.path_parameter(name, scope).unwrap_or_default(),
            KeySource::Path => once(&|| self.path().as_key().into()),
            KeySource::Ip => once(&|| {
                self.address()
                    .map(|ip| ip.to_string().into_bytes())
                    .unwrap_or_default()
                    .into()
            }),
            KeySource::Peer => once(&|| self.attribute(Attribute::Peer)),
            KeySource::Jwt(claim) => once(&|| self.attribute(Attribute::Claim(claim))),
            KeySource::Attribute(path) => once(&|| self.attribute(Attribute::Path(path))),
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
        match self.keys[key.0].source {
            KeySource::Ip => match self.network() {
                Some(IpAddr::V4(ip)) => self.secret.hash(&ip.octets()),
                Some(IpAddr::V6(ip)) => self.secret.hash(&ip.octets()),
                None => self.secret.hash(&[]),
            },
            _ => self.secret.hash(self.value(key, scope)),
        }
    }

    /// One hash for several keys. Each is hashed apart, so that their values cannot run together.
    pub fn joint_digest(&self, keys: &[KeyId], scope: &[Match]) -> u64 {
        if let [key] = keys {
            return self.digest(*key, scope);
        }
        let mut hasher = self.secret.hasher();
        for key in keys {
            hasher.write(&self.digest(*key, scope).to_le_bytes());
        }
        hasher.finish()
    }

    /// The caller as logs and reports name it, such as `tenant:acme,user:#5d41402abc4b`.
    pub fn label(&self, keys: &[KeyId], scope: &[Match]) -> String {
        let mut label = String::new();
        for &id in keys {
            let Key { name, source, show } = &self.keys[id.0];
            let comma = if label.is_empty() { "" } else { "," };
            let value = self.value(id, scope);
            let shown = percent_encode(value.get(..LONGEST_SHOWN_VALUE).unwrap_or(value), ESCAPED);
            let digest = || self.digest(id, scope) >> 16;
            let network = (*source == KeySource::Ip).then(|| self.network()).flatten();
            let _ = match network {
                Some(IpAddr::V6(network)) => write!(label, "{comma}{name}:{network}/64"),
                _ if value.is_empty() => write!(label, "{comma}{name}:-"),
                _ if !show => write!(label, "{comma}{name}:#{:012x}", digest()),
                _ if value.len() <= LONGEST_SHOWN_VALUE => write!(label, "{comma}{name}:{shown}"),
                _ => write!(label, "{comma}{name}:{shown}#{:012x}", digest()),
            };
        }
        label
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

fn name_and_value(pair: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = pair.splitn(2, |&byte| byte == b'=');
    (
        halves.next().unwrap_or_default(),
        halves.next().unwrap_or_default(),
    )
}

fn query_values<'r>(query: &'r [u8], wanted: &str) -> impl Iterator<Item = Cow<'r, [u8]>> {
    let pairs = query.split(|&byte| byte == b'&').map(name_and_value);
    pairs
        .filter(|pair| *form_decoded(pair.0) == *wanted.as_bytes())
        .map(|pair| form_decoded(pair.1))
}

fn form_decoded(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<u8> = text
        .iter()
        .map(|&byte| if byte == b'+' { b' ' } else { byte })
        .collect();
    percent_decode(&spaced).collect()
}

/// Servers commonly unquote and decode a cookie, so those spellings are one caller.
fn cookie_values<'r>(line: &'r [u8], wanted: &str) -> impl Iterator<Item = Cow<'r, [u8]>> {
    let pairs = line.split(|&byte| byte == b';').map(name_and_value);
    pairs
        .filter(|pair| pair.0.trim_ascii() == wanted.as_bytes())
        .map(|pair| {
            let value = match pair.1.trim_ascii() {
                [b'"', unquoted @ .., b'"'] => unquoted,
                value => value,
            };
            percent_decode(value).into()
        })
}
