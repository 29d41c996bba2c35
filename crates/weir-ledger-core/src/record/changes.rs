//! What an operator can do to a budget.

use weir_core::Instant;
use weir_core::kind::{Algorithm, Env};
use weir_policy::{Amount, Span};

use super::budget::Record;
use crate::idempotency::{IdempotencyKey, Outcome};
use crate::lows::Lows;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// Without a lifetime, it ends with the fixed window, or after one period of another kind.
    Grant {
        amount: Amount,
        lifetime: Option<Span>,
    },
    Reset,
}

impl Record {
    pub fn change(&mut self, change: Change, key: Option<IdempotencyKey>, now: Instant) -> Outcome {
        if let Some(outcome) = self.applied.find(key) {
            return outcome;
        }
        match change {
            Change::Grant { amount, lifetime } => {
                let ends = lifetime.map_or(self.period_end(now), |lifetime| now + lifetime);
                if !self.credits.add(amount, ends, lifetime.is_none(), now) {
                    return Outcome::Full;
                }
            }
            Change::Reset => self.reset(now),
        }
        self.applied.add(key, now);
        Outcome::Applied
    }

    fn period_end(&self, now: Instant) -> Instant {
        let quota = self.terms().quota;
        match self.window_end() {
            // A new caller's window is not known until its first request gives its billing day.
            Span::ZERO if !quota.is_regular => now + Span(quota.period.0 / 28) * 31,
            Span::ZERO => now + quota.period,
            end => Instant(end.0),
        }
    }

    /// Only reservations in flight stay counted, until they are settled.
    fn reset(&mut self, now: Instant) {
        let terms = self.terms();
        if !terms.counts_failures() {
            self.leases.release_lapsed();
        }
        self.credits.settle();
        (self.lows, self.reset_at) = (Lows::default(), now);
        let counted = self.counted(&terms, now);
        let Some(usage) = &mut self.usage else {
            return;
        };
        match terms.is_fixed() {
            true => usage.credit(&terms.algorithm, &Env::at(now), counted, Span::ZERO),
            false => self.usage = None,
        }
        terms.charge(&mut self.usage, self.leases.open(), now);
    }
}
