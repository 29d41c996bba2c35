//! Callers' names in logs and reports, which hide secret keys and keep the rest plain text.

use std::fmt::Write;
use std::net::IpAddr;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use weir_policy::{Digest, Key, KeyId, Match};

use super::Facts;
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

impl<R: Request> Facts<'_, R> {
    /// The caller as logs and reports name it, such as `tenant:acme,user:#5d41402abc4b`.
    pub fn label(&self, keys: &[KeyId], scope: &[Match]) -> String {
        let mut label = String::new();
        for &id in keys {
            let Key { name, show, .. } = &self.keys[id.0];
            let comma = if label.is_empty() { "" } else { "," };
            let value = self.value(id, scope);
            let shown = percent_encode(value.get(..LONGEST_SHOWN_VALUE).unwrap_or(value), ESCAPED);
            let digest = || Digest::Whole(self.digest(id, scope)).logged();
            let _ = match self.network(id) {
                Some((IpAddr::V6(network), bits)) => {
                    write!(label, "{comma}{name}:{network}/{bits}")
                }
                _ if value.is_empty() => write!(label, "{comma}{name}:-"),
                _ if !show => write!(label, "{comma}{name}:#{}", digest()),
                _ if value.len() <= LONGEST_SHOWN_VALUE => write!(label, "{comma}{name}:{shown}"),
                _ => write!(label, "{comma}{name}:{shown}#{}", digest()),
            };
        }
        label
    }
}
