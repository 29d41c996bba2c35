//! Who a request is from, as the report names them.

use std::borrow::Cow;
use std::fmt::Write;

use percent_encoding::percent_decode_str;
use weir_core::{Limiter, MemoryCells, Setup};
use weir_policy::{KeyId, Policy};

use crate::entry::Entry;

/// It has a limiter of its own, so that a random key changes no verdict and no retry time.
pub struct Namer {
    limiter: Limiter,
    /// For each limit whose budgets callers share, the keys that tell those callers apart.
    sharers: Vec<Option<Vec<KeyId>>>,
}

impl Namer {
    pub fn new(policy: &Policy, sharers: Vec<Option<Vec<KeyId>>>, digest_key: &[u8]) -> Self {
        let setup = Setup {
            digest_key: Some(digest_key),
            ..Setup::default()
        };
        let limiter = Limiter::new(policy.clone().on_one_proxy(), setup, MemoryCells::default());
        Self { limiter, sharers }
    }

    /// The name of the request's budget under a limit.
    pub fn budget(&self, limit: usize, request: &Entry<'_>) -> String {
        self.limiter.caller(limit, request)
    }

    /// If callers share the limit's budgets, the digest of this request's caller.
    #[inline]
    pub fn sharer(&self, limit: usize, request: &Entry<'_>) -> Option<u64> {
        Some(self.limiter.digest(self.sharers[limit].as_ref()?, request))
    }

    pub fn caller(&self, limit: usize, request: &Entry<'_>) -> String {
        match &self.sharers[limit] {
            Some(keys) => self.limiter.label(keys, request),
            None => self.budget(limit, request),
        }
    }
}

/// Undoes the escapes of an access log, except for bytes that are not text and characters that
/// would move a terminal's cursor, end a line or reorder it.
pub fn readable(label: &str) -> String {
    let is_unsafe = |it: char| {
        it.is_control()
            || matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut text = String::with_capacity(label.len());
    let escape = |text: &mut String, bytes: &[u8]| {
        bytes
            .iter()
            .for_each(|byte| _ = write!(text, "%{byte:02X}"))
    };
    for chunk in Cow::from(percent_decode_str(label)).utf8_chunks() {
        for character in chunk.valid().chars() {
            match is_unsafe(character) {
                true => escape(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes()),
                false => text.push(character),
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text
}
