//! Keeps callers away from an upstream for as long as it asked.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span};

use super::{Algorithm, Observation, Receipt, Spending, Wait};
use crate::time::Instant;

/// The gap for a limit that knows nothing of the upstream's rate.
pub(super) const BLIND_GAP: Span = Span::millis(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Backoff {
    until: Option<Instant>,
    #[serde(skip)]
    max: Span,
}

impl Backoff {
    pub fn advance(&mut self, max: Span, now: Instant) {
        self.max = max;
        self.until = self
            .until
            .filter(|until| *until > now)
            .map(|until| until.min(now + max));
    }
}

impl Algorithm for Backoff {
    fn capacity(&self) -> Amount {
        Amount::ONE
    }

    fn used(&self) -> Amount {
        Amount::units(self.until.is_some().into())
    }

    fn wait(&self, _: Amount, _: Amount, now: Instant) -> Wait {
        self.until
            .map_or(Wait::None, |until| Wait::Exact(until - now))
    }

    fn spend(&mut self, _: &Spending) -> u64 {
        0
    }

    fn resettle(&mut self, _: Receipt, _: Amount, _: Amount) {}

    fn observe(&mut self, _: Receipt, seen: &Observation) {
        self.until = self
            .until
            .max(seen.pushback.map(|span| seen.now + span.min(self.max)));
    }

    fn gap(&self, _: Amount) -> Span {
        BLIND_GAP
    }

    fn idle_at(&self) -> Instant {
        self.until.unwrap_or_default()
    }

    fn is_pinned(&self) -> bool {
        self.until.is_some()
    }
}
