//! Refuses a caller who has failed too often, for longer each time.
//!
//! An attempt in flight takes the place of a failure until its outcome is known, so guesses in
//! parallel get no further than guesses in turn.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, Span};

use super::algorithm::{
    Algorithm, Demand, Env, Follows, Observation, Outcome, Quota, Receipt, Traits, Wait,
};
use super::backoff::BLIND_GAP;
use super::permits::Permits;
use crate::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct LockoutTerms {
    pub(super) after: u32,
    pub(super) window: Span,
    pub(super) durations: [Span; Kind::MOST_DURATIONS],
}

impl LockoutTerms {
    fn limit(&self) -> Amount {
        Amount::units(self.after.into())
    }

    fn duration(&self, earlier: u32) -> Span {
        self.durations[(earlier as usize).min(Kind::MOST_DURATIONS - 1)]
    }

    /// How long a caller must go without a failure for earlier lock-outs to be forgotten. Waiting
    /// for that is then no quicker than sitting out the longest.
    fn memory(&self) -> Span {
        self.window.max(self.duration(u32::MAX))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lockout {
    in_flight: Permits,
    /// Those since the last lock-out that are within the window, oldest first.
    failures: Vec<Instant>,
    locked_until: Option<Instant>,
    /// How many lock-outs the caller has had, and when they are forgotten.
    lockouts: u32,
    forgotten_at: Instant,
}

impl Lockout {
    fn fail(&mut self, terms: &LockoutTerms, now: Instant) {
        let place = self.failures.partition_point(|failure| *failure <= now);
        self.failures.insert(place, now);
        if self.failures.len() >= terms.after as usize {
            self.locked_until = Some(now + terms.duration(self.lockouts));
            self.lockouts = self.lockouts.saturating_add(1);
            self.failures.clear();
        }
        if self.lockouts > 0 {
            let quiet_from = self.locked_until.unwrap_or(now);
            self.forgotten_at = self.forgotten_at.max(quiet_from + terms.memory());
        }
    }

    /// Failures alone fill the limit if they were counted under a higher one.
    fn refuses_until(&self, terms: &LockoutTerms) -> Option<Instant> {
        self.locked_until.or_else(|| {
            let surplus = self.failures.len().checked_sub(terms.after as usize)?;
            Some(*self.failures.get(surplus)? + terms.window)
        })
    }
}

impl Algorithm for Lockout {
    type Terms = LockoutTerms;

    fn traits(terms: &LockoutTerms) -> Traits {
        Traits {
            follows: Follows::Outcome,
            quota: Some(Quota {
                amount: terms.limit(),
                period: terms.window,
                is_regular: true,
            }),
            ..Traits::default()
        }
    }

    fn unused(_: &LockoutTerms) -> Self {
        Self::default()
    }

    fn advance(&mut self, terms: &LockoutTerms, env: &Env<'_>) {
        self.in_flight.advance(&terms.limit(), env);
        self.failures
            .retain(|failure| *failure + terms.window > env.now);
        self.locked_until.take_if(|until| *until <= env.now);
        if self.forgotten_at <= env.now {
            self.lockouts = 0;
        }
    }

    fn capacity(&self, terms: &LockoutTerms) -> Amount {
        terms.limit()
    }

    fn used(&self, terms: &LockoutTerms, _: &Env<'_>) -> Amount {
        match self.locked_until {
            Some(_) => terms.limit(),
            None => Amount::units(self.failures.len() as u64) + self.in_flight.held(),
        }
    }

    fn wait(&self, terms: &LockoutTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        match self.refuses_until(terms) {
            Some(until) => Wait::Exact(until - env.now),
            None if demand.ahead + demand.cost > self.remaining(terms, env) => Wait::Estimate(None),
            None => Wait::None,
        }
    }

    fn refill(&self, terms: &LockoutTerms, env: &Env<'_>) -> Span {
        let oldest = self.failures.first().map(|failure| *failure + terms.window);
        self.refuses_until(terms).or(oldest).unwrap_or_default() - env.now
    }

    fn spend(&mut self, terms: &LockoutTerms, env: &Env<'_>, demand: &Demand) -> u64 {
        self.in_flight.spend(&terms.limit(), env, demand)
    }

    fn settle(
        &mut self,
        terms: &LockoutTerms,
        env: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    ) {
        self.in_flight
            .settle(&terms.limit(), env, receipt, from, to);
    }

    fn observe(&mut self, terms: &LockoutTerms, env: &Env<'_>, _: Receipt, seen: &Observation) {
        match seen.outcome {
            // It was admitted under other terms, or without the ledger. It neither lifts nor extends one.
            _ if self.locked_until.is_some() => {}
            Outcome::Failure => self.fail(terms, env.now),
            Outcome::Success => {
                self.failures.clear();
                (self.lockouts, self.forgotten_at) = Default::default();
            }
            Outcome::Neither => {}
        }
    }

    fn gap(&self, _: &LockoutTerms, _: Amount) -> Span {
        BLIND_GAP
    }

    fn idle_at(&self, terms: &LockoutTerms, _: &Env<'_>) -> Instant {
        if self.in_flight.held() > Amount::ZERO {
            return Instant::NEVER;
        }
        let newest = self.failures.last().map(|failure| *failure + terms.window);
        self.forgotten_at.max(newest.unwrap_or_default())
    }

    fn explain(&self) -> Option<String> {
        let count = self.lockouts;
        self.locked_until
            .map(|_| format!("locked out ({count} in a row)"))
    }

    fn is_pinned(&self, _: &LockoutTerms, _: &Env<'_>) -> bool {
        self.locked_until.is_some() || self.in_flight.held() > Amount::ZERO
    }
}
