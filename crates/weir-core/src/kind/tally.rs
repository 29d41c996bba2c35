//! Requests and failures over a sliding window.

use serde::{Deserialize, Serialize};
use weir_policy::Span;

use crate::time::Instant;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub requests: u32,
    pub failures: u32,
}

impl Tally {
    pub fn one(failed: bool) -> Self {
        Self {
            requests: 1,
            failures: failed.into(),
        }
    }

    pub fn successes(self) -> u32 {
        self.requests.saturating_sub(self.failures)
    }

    /// Whether at least this share failed.
    pub fn reaches(self, ratio: f64) -> bool {
        self.failures > 0 && f64::from(self.failures) / f64::from(self.requests) >= ratio
    }

    /// Whether a breaker opens on it.
    pub fn trips(self, settings: &weir_policy::Breaker) -> bool {
        self.requests >= settings.min_requests && self.reaches(settings.failure_ratio)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            requests: self.requests.saturating_add(other.requests),
            failures: self.failures.saturating_add(other.failures),
        }
    }

    pub fn minus(self, other: Self) -> Self {
        Self {
            requests: self.requests.saturating_sub(other.requests),
            failures: self.failures.saturating_sub(other.failures),
        }
    }
}

/// A window in slices, newest first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(bound(serialize = "[Tally; N]: Serialize"))]
#[serde(bound(deserialize = "[Tally; N]: Deserialize<'de>"))]
pub(super) struct Slices<const N: usize>([Tally; N]);

impl<const N: usize> Default for Slices<N> {
    fn default() -> Self {
        Self([Tally::default(); N])
    }
}

impl<const N: usize> Slices<N> {
    /// Moves `newest` to the start of the slice that holds `now`, and returns how many have expired.
    pub fn expired(newest: &mut Instant, window: Span, now: Instant) -> usize {
        let width = (window.0 / N as u64).max(1);
        let passed = (now - *newest).0 / width;
        *newest = *newest + Span(passed * width);
        passed.min(N as u64) as usize
    }

    pub fn shift(&mut self, expired: usize) {
        self.0.rotate_right(expired);
        self.0[..expired].fill(Tally::default());
    }

    pub fn add(&mut self, tally: Tally) {
        self.0[0] = self.0[0].plus(tally);
    }

    pub fn total(&self) -> Tally {
        self.0.into_iter().fold(Tally::default(), Tally::plus)
    }
}
