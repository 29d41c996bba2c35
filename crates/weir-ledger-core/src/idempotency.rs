//! The changes that have been made to a record, so that one that is sent again is not made twice.

use serde::{Deserialize, Serialize};
use weir_core::{DigestKey, Instant};
use weir_policy::Span;

const LIFETIME: Span = Span::secs(7 * 86_400);
const MAX_KEYS: usize = 1024;

/// Hashes of a change's key, and of what it asks for.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdempotencyKey {
    #[serde(with = "postcard::fixint::le")]
    key: u64,
    request: u32,
}

impl IdempotencyKey {
    pub fn new(key: &[u8], request: &str) -> Self {
        let hash = |bytes| DigestKey::public().hash(bytes);
        Self {
            key: hash(key),
            request: hash(request.as_bytes()) as u32,
        }
    }
}

/// What became of an operator's change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Applied,
    /// It had been applied before.
    Repeated,
    /// Its idempotency key had been used for another change.
    KeyReused,
    /// The record holds as many grants or blocks as it can.
    Full,
}

/// Oldest first, each with its time.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AppliedKeys(Vec<(IdempotencyKey, Instant)>);

impl AppliedKeys {
    /// What is to become of a change whose key has been seen.
    pub fn find(&self, key: Option<IdempotencyKey>) -> Option<Outcome> {
        let key = key?;
        let (known, _) = self.0.iter().find(|it| it.0.key == key.key)?;
        Some(match *known == key {
            true => Outcome::Repeated,
            false => Outcome::KeyReused,
        })
    }

    pub fn add(&mut self, key: Option<IdempotencyKey>, now: Instant) {
        self.0.extend(key.map(|key| (key, now)));
        self.0.drain(..self.0.len().saturating_sub(MAX_KEYS));
    }

    pub fn prune(&mut self, now: Instant) {
        self.0.retain(|it| it.1 + LIFETIME > now);
    }

    pub fn expires(&self) -> Instant {
        self.0.last().map(|it| it.1 + LIFETIME).unwrap_or_default()
    }
}
