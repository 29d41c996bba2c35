//! Keeps callers away from an upstream for as long as it asked.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span};

use super::algorithm::{Algorithm, Demand, Env, Follows, Observation, Receipt, Traits, Wait};
use crate::time::Instant;

/// The gap for a limit that knows nothing of the upstream's rate.
pub(super) const BLIND_GAP: Span = Span::millis(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Backoff {
    until: Option<Instant>,
}

impl Algorithm for Backoff {
    /// The longest pause.
    type Terms = Span;

    fn traits(_: &Span) -> Traits {
        Traits {
            follows: Follows::Pushback,
            ..Traits::default()
        }
    }

    fn unused(_: &Span) -> Self {
        Self::default()
    }

    fn advance(&mut self, &max: &Span, env: &Env<'_>) {
        let until = self.until.filter(|until| *until > env.now);
        self.until = until.map(|until| until.min(env.now + max));
    }

    fn capacity(&self, _: &Span) -> Amount {
        Amount::ONE
    }

    fn used(&self, _: &Span, _: &Env<'_>) -> Amount {
        Amount::units(self.until.is_some().into())
    }

    fn wait(&self, _: &Span, env: &Env<'_>, _: &Demand) -> Wait {
        self.until
            .map_or(Wait::None, |until| Wait::Exact(until - env.now))
    }

    fn spend(&mut self, _: &Span, _: &Env<'_>, _: &Demand) -> u64 {
        0
    }

    fn settle(&mut self, _: &Span, _: &Env<'_>, _: Receipt, _: Amount, _: Amount) {}

    fn observe(&mut self, &max: &Span, env: &Env<'_>, _: Receipt, seen: &Observation) {
        self.until = self
            .until
            .max(seen.pushback.map(|span| env.now + span.min(max)));
    }

    fn gap(&self, _: &Span, _: Amount) -> Span {
        BLIND_GAP
    }

    fn idle_at(&self, _: &Span, _: &Env<'_>) -> Instant {
        self.until.unwrap_or_default()
    }

    fn explain(&self) -> Option<String> {
        self.until.map(|_| "the upstream asked for a pause".into())
    }

    fn is_pinned(&self, _: &Span, _: &Env<'_>) -> bool {
        self.until.is_some()
    }
}
