//! Callers' names in logs and reports, which hide secret keys and keep the rest plain text.

use std::borrow::Cow;
use std::fmt::Write;
use std::net::IpAddr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use weir_policy::{Digest, Key, KeyId, Match, Normalisation, canonical_credentials, lowercase};

use super::{Facts, address};
use crate::digest::DigestKey;
use crate::request::Request;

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

/// A value of a key, as it tells callers apart.
pub enum KeyValue<'a> {
    Text(Cow<'a, [u8]>),
    /// An address, and the length of an IPv6 one's prefix.
    Network(IpAddr, u8),
}

impl<'a> KeyValue<'a> {
    /// Reads a value as an operator writes it. `None` if an address is needed, and this is none.
    pub fn read(text: &'a str, normalisation: Normalisation) -> Option<Self> {
        Some(match normalisation {
            Normalisation::None => Self::Text(text.as_bytes().into()),
            Normalisation::Credentials => Self::Text(canonical_credentials(text.as_bytes())),
            Normalisation::Lowercase => Self::Text(lowercase(text.as_bytes()).into()),
            Normalisation::Ipv6Prefix(bits) => {
                let ip: IpAddr = text.trim_end_matches(&format!("/{bits}")).parse().ok()?;
                Self::Network(address::network(ip.to_canonical(), bits), bits)
            }
        })
    }

    pub fn digest(&self, secret: &DigestKey) -> u64 {
        match self {
            Self::Text(text) => secret.hash(text),
            Self::Network(network, _) => secret.hash_address(*network),
        }
    }

    /// Adds it to a caller's name.
    pub fn label(&self, label: &mut String, name: &str, show: bool, digest: impl Fn() -> Digest) {
        if !label.is_empty() {
            label.push(',');
        }
        label.push_str(name);
        label.push(':');
        match self {
            Self::Network(IpAddr::V6(network), bits) => _ = write!(label, "{network}/{bits}"),
            Self::Network(ip, _) => _ = write!(label, "{ip}"),
            Self::Text(text) if text.is_empty() => label.push('-'),
            Self::Text(text) => {
                let shown = if show { LONGEST_SHOWN_VALUE } else { 0 };
                let (start, rest) = text.split_at(shown.min(text.len()));
                label.extend(percent_encode(start, ESCAPED));
                if !rest.is_empty() {
                    label.push('#');
                    digest().write_hex(label);
                }
            }
        }
    }
}

/// The keys and values in a caller's name.
pub fn read_label(label: &str) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    let parts = label.split(',').filter_map(|part| part.split_once(':'));
    parts.map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy()))
}

impl<R: Request> Facts<'_, R> {
    /// The caller as logs and reports name it, such as `tenant:acme,user:#5d41402abc4b`.
    pub fn label(&self, keys: &[KeyId], scope: &[Match]) -> String {
        self.label_with(keys, scope, |hash| Digest::Whole(hash).logged())
    }

    /// The same with whole digests, by which the ledger can find the caller again.
    pub fn whole_label(&self, keys: &[KeyId], scope: &[Match]) -> String {
        self.label_with(keys, scope, Digest::Whole)
    }

    fn label_with(&self, keys: &[KeyId], scope: &[Match], digest: fn(u64) -> Digest) -> String {
        let mut label = String::with_capacity(32 * keys.len());
        for &id in keys {
            let Key { name, show, .. } = &self.keys[id.0];
            let value = match self.network(id) {
                Some((network, bits)) => KeyValue::Network(network, bits),
                None => KeyValue::Text(self.value(id, scope).into()),
            };
            value.label(&mut label, name, *show, || {
                digest(value.digest(self.secret))
            });
        }
        label
    }
}
