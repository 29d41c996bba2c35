//! A bulkhead whose limit follows the upstream. This half gathers replies into rounds; the
//! [governor](super::governor) turns each round into the next limit.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span};

use super::algorithm::{Algorithm, Demand, Env, Follows, Observation, Receipt, Traits, Wait};
use super::control::{Control, Move};
use super::governor::{Governor, Round};
use super::permits::Permits;
use crate::response::Health;
use crate::time::Instant;

type Bounds = weir_policy::Adaptive;

/// How long what was learned outlives the last request.
const MEMORY: Span = Span::secs(600);
const FEWEST_REPLIES: f64 = 20.0;
const MOST_REPLIES: f64 = 500.0;
/// A round goes on until its latency is known to about this share.
const PRECISION: f64 = 0.08;
/// The first cannot wait as long: a queue may be building with nothing to compare it to.
const FIRST_PRECISION: f64 = 0.15;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Samples {
    since: Instant,
    served: u32,
    failed: u32,
    /// Sums of the latency's logarithm, which a few very slow replies cannot drag far.
    log_sum: f64,
    log_square_sum: f64,
    in_flight_sum: u64,
    reached_limit: bool,
}

/// After a move, replies to requests admitted under the old limit are left out. The first new
/// replies are the quick ones, so they too are left out, until most of the old have come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Turnover {
    moved: Instant,
    awaited: u64,
    /// Some of the old may be long polls.
    over_by: Instant,
}

impl Turnover {
    fn leaves_out(&mut self, env: &Env<'_>, seen: &Observation) -> bool {
        let is_old = self.moved + seen.latency > env.now;
        self.awaited = self.awaited.saturating_sub(is_old.into());
        is_old || (self.awaited > 0 && env.now < self.over_by)
    }
}

impl Samples {
    fn round(&self, in_flight: Amount) -> Round {
        let served = f64::from(self.served.max(1));
        let replies = f64::from(self.served) + f64::from(self.failed);
        let log_latency = self.log_sum / served;
        let variance = (self.log_square_sum / served - log_latency * log_latency).max(0.0);
        Round {
            replies,
            log_latency,
            error: libm::sqrt(variance / served),
            failure_share: f64::from(self.failed) / replies,
            in_flight: self.in_flight_sum as f64 / replies,
            in_flight_now: in_flight.as_f64(),
            reached_limit: self.reached_limit,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Adaptive {
    permits: Permits,
    governor: Governor,
    samples: Samples,
    turnover: Turnover,
}

impl Adaptive {
    fn limit(&self, bounds: &Bounds) -> Amount {
        Amount::units(self.governor.limit(*bounds) as u64)
    }

    fn is_complete(&self, bounds: &Bounds, round: &Round, now: Instant) -> bool {
        let limit = self.governor.limit(*bounds);
        let enough = FEWEST_REPLIES.min(4.0 * limit);
        // Under a low limit replies are scarce, and precision would take minutes.
        let most = MOST_REPLIES.min(FEWEST_REPLIES + 8.0 * limit);
        // A shorter round would hold only the quick replies.
        let long_enough = (now - self.samples.since).0 as f64 >= 2.0 * libm::exp(round.log_latency)
            && (round.replies >= 2.0 * round.in_flight || !self.governor.has_baseline());
        let clear = round.error
            <= if self.governor.has_baseline() {
                PRECISION
            } else {
                FIRST_PRECISION
            }
            || round.replies >= most
            || self.governor.is_recovering(round);
        round.replies >= enough && (long_enough && clear || self.governor.is_alarming(round))
    }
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
    }

    fn capacity(&self, bounds: &Bounds) -> Amount {
        self.limit(bounds)
    }

    fn used(&self, _: &Bounds, _: &Env<'_>) -> Amount {
        self.permits.held()
    }

    fn wait(&self, bounds: &Bounds, env: &Env<'_>, demand: &Demand) -> Wait {
        self.permits.wait(&self.limit(bounds), env, demand)
    }

    fn spend(&mut self, bounds: &Bounds, env: &Env<'_>, demand: &Demand) -> u64 {
        if self.samples.since == Instant::default() {
            self.samples.since = env.now;
        }
        self.permits.spend(&self.limit(bounds), env, demand);
        self.samples.reached_limit |= self.remaining(bounds, env) == Amount::ZERO;
        self.permits.held().whole_units()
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
    }

    fn observe(&mut self, bounds: &Bounds, env: &Env<'_>, receipt: Receipt, seen: &Observation) {
        self.permits
            .observe(&self.limit(bounds), env, receipt, seen);
        if self.turnover.leaves_out(env, seen) {
            return;
        }
        let log_latency = self.governor.clamp(libm::log(seen.latency.0.max(1) as f64));
        let samples = &mut self.samples;
        match seen.health {
            Health::Served => {
                samples.served = samples.served.saturating_add(1);
                samples.log_sum += log_latency;
                samples.log_square_sum += log_latency * log_latency;
            }
            Health::Rejected | Health::Spoiled => return,
            // Only a late one is the caller's own timeout, as far as can be told from here.
            Health::Abandoned if !self.governor.is_overdue(log_latency) => return,
            Health::Failed | Health::Abandoned => samples.failed = samples.failed.saturating_add(1),
        }
        samples.in_flight_sum = samples.in_flight_sum.saturating_add(receipt.mark);
        let round = samples.round(self.permits.held());
        if self.is_complete(bounds, &round, env.now) {
            self.governor = self.governor.after(&round, *bounds);
            if self.governor.last_move != Move::Healthy {
                let slowest = libm::exp(round.log_latency + 2.0 * round.spread());
                self.turnover = Turnover {
                    moved: env.now,
                    awaited: self.permits.held().whole_units() * 3 / 4,
                    over_by: env.now + Span(slowest as u64) * 2,
                };
            }
            self.samples = Samples {
                since: env.now,
                ..Samples::default()
            };
        }
    }

    fn gap(&self, bounds: &Bounds, cost: Amount) -> Span {
        self.permits.gap(&self.limit(bounds), cost)
    }

    fn idle_at(&self, bounds: &Bounds, env: &Env<'_>) -> Instant {
        self.permits.idle_at(&self.limit(bounds), env) + MEMORY
    }

    fn control(&self) -> Option<Control> {
        Some(Control::Adaptive(self.governor.last_move))
    }

    fn is_pinned(&self, bounds: &Bounds, env: &Env<'_>) -> bool {
        self.permits.is_pinned(&self.limit(bounds), env)
    }
}
