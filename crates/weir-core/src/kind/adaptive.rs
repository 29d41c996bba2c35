//! A bulkhead whose limit follows the upstream. This part holds the permits and decides which
//! replies tell of the upstream; the [controller] turns those into a limit.

mod controller;
mod detector;
mod law;
mod moments;

use serde::{Deserialize, Serialize};
use weir_policy::{Adaptive as Bounds, Amount, Breaker, Span};

use self::controller::{Controller, Reply, Stamp};
use super::algorithm::{Algorithm, Demand, Env, Follows, Observation, Receipt, Traits, Wait};
use super::backoff::BLIND_GAP;
use super::control::Control;
use super::outliers::{Blame, Outliers};
use super::permits::Permits;
use super::tally::Tally;
use crate::response::Health;
use crate::time::Instant;

/// How long what was learned outlives the last request.
const MEMORY: Span = Span::secs(600);
/// When a caller's failures are its own, and how long that stops it.
const PER_CALLER: Breaker = Breaker {
    failure_ratio: law::FAILURE_SHARE as f64,
    window: Span::secs(10),
    min_requests: 20,
    open_for: Span::secs(5),
    slow: None,
};
/// Failures over a shorter time may be a blip of the upstream's that only a busy caller saw.
const SHORTEST_RUN: Span = Span::SECOND;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Adaptive {
    permits: Permits,
    controller: Controller,
    outliers: Option<Box<Outliers>>,
}

impl Adaptive {
    fn limit(&self, bounds: &Bounds) -> Amount {
        Amount::units(self.controller.limit(*bounds).into())
    }

    fn in_flight(&self) -> u32 {
        self.permits
            .held()
            .whole_units()
            .try_into()
            .unwrap_or(u32::MAX)
    }

    /// Says whether it is a failure of the caller's own, and stops a caller that has many.
    fn is_callers_fault(&mut self, seen: &Observation, failed: bool, now: Instant) -> bool {
        if failed && self.controller.sees_failures() {
            self.outliers.get_or_insert_with(|| Outliers::starting(now));
        }
        let Some(outliers) = &mut self.outliers else {
            return false;
        };
        outliers.record(seen.origin, Tally::one(failed), now);
        let blame = failed.then(|| outliers.blame(&PER_CALLER, seen.origin));
        // With nobody else to compare it to, a lower limit does for the caller and the upstream alike.
        let Some(Blame::Caller(culprit)) = blame.filter(Blame::others_succeed) else {
            return false;
        };
        let has_lasted = now >= culprit.since + SHORTEST_RUN && culprit.tally.trips(&PER_CALLER);
        // An impatient caller harms nobody, now that its hang-ups do not lower the limit.
        if seen.health == Health::Failed && (has_lasted || culprit.is_evading) {
            outliers.stop(&culprit, culprit.tally, now);
        }
        true
    }
}

/// What the controller noted, and the name of a stopped caller's probe or else zero.
fn unpack(Receipt { mark, .. }: Receipt) -> (Stamp, u16) {
    let stamp = Stamp {
        in_flight: (mark >> 32) as u32,
        cohort: (mark >> 16) as u16,
    };
    (stamp, mark as u16)
}

impl Algorithm for Adaptive {
    type Terms = Bounds;

    // The permit goes back at the first byte: a long stream says nothing of the queue that this
    // limit is watching for, and would crowd out the requests that do.
    fn traits(_: &Bounds) -> Traits {
        Traits {
            follows: Follows::FirstByte,
            ..Traits::default()
        }
    }

    fn unused(_: &Bounds) -> Self {
        Self::default()
    }

    fn advance(&mut self, bounds: &Bounds, env: &Env<'_>) {
        self.permits.advance(&self.limit(bounds), env);
        self.controller.advance(env.now, self.in_flight(), *bounds);
        Outliers::advance(&mut self.outliers, &PER_CALLER, env.now);
    }

    fn capacity(&self, bounds: &Bounds) -> Amount {
        self.limit(bounds)
    }

    fn used(&self, _: &Bounds, _: &Env<'_>) -> Amount {
        self.permits.held()
    }

    fn wait(&self, bounds: &Bounds, env: &Env<'_>, demand: &Demand) -> Wait {
        let own = self
            .outliers
            .as_ref()
            .map(|it| it.wait(&PER_CALLER, demand.origin, env.now));
        match own.unwrap_or_default() {
            Wait::None => self.permits.wait(&self.limit(bounds), env, demand),
            wait => Wait::Exact(wait.span()),
        }
    }

    fn spend(&mut self, bounds: &Bounds, env: &Env<'_>, demand: &Demand) -> u64 {
        self.permits.spend(&self.limit(bounds), env, demand);
        let stamp = self.controller.admit(env.now, self.in_flight(), *bounds);
        let probe = self
            .outliers
            .as_mut()
            .map_or(0, |it| it.admit(demand.origin, env.now));
        u64::from(stamp.in_flight) << 32 | u64::from(stamp.cohort) << 16 | u64::from(probe)
    }

    fn settle(
        &mut self,
        bounds: &Bounds,
        env: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    ) {
        self.permits
            .settle(&self.limit(bounds), env, receipt, from, to);
        if let Some(outliers) = &mut self.outliers {
            outliers.release_probe(unpack(receipt).1);
        }
    }

    fn observe(&mut self, bounds: &Bounds, env: &Env<'_>, receipt: Receipt, seen: &Observation) {
        self.permits
            .observe(&self.limit(bounds), env, receipt, seen);
        let failed = match seen.health {
            Health::Served | Health::Rejected => false,
            Health::Failed => true,
            // Only a late one is the caller's own timeout, as far as can be told from here.
            Health::Abandoned if self.controller.is_overdue(seen.latency) => true,
            Health::Abandoned | Health::Spoiled => return,
        };
        let (stamp, probe) = unpack(receipt);
        if let Some(outliers) = self.outliers.as_mut().filter(|_| probe != 0) {
            outliers.judge_probe(probe, failed, env.now);
        } else if self.is_callers_fault(seen, failed, env.now) {
            self.controller.forget_failures();
        } else if seen.health != Health::Rejected {
            let reply = Reply {
                stamp,
                now: env.now,
                latency: seen.latency,
                failed,
                in_flight: self.in_flight(),
            };
            self.controller.observe(&reply, *bounds);
        }
    }

    fn gap(&self, bounds: &Bounds, cost: Amount) -> Span {
        let gap = self.permits.gap(&self.limit(bounds), cost);
        // A limit that failures set says nothing of the pace at which callers can come back.
        match self.controller.is_failure_limit() {
            true => gap.min(BLIND_GAP),
            false => gap,
        }
    }

    fn idle_at(&self, bounds: &Bounds, env: &Env<'_>) -> Instant {
        self.permits.idle_at(&self.limit(bounds), env) + MEMORY
    }

    fn control(&self) -> Option<Control> {
        Some(Control::Adaptive(self.controller.reason()))
    }

    fn explain(&self) -> Option<String> {
        let own = self.controller.reason().to_string();
        Some(match &self.outliers {
            Some(outliers) => outliers.explain(own),
            None => own,
        })
    }

    fn is_pinned(&self, bounds: &Bounds, env: &Env<'_>) -> bool {
        self.permits.is_pinned(&self.limit(bounds), env)
    }
}
