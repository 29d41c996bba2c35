//! A bulkhead whose limit follows the upstream. This half gathers replies into rounds; the
//! [governor](super::governor) turns each round into the next limit.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span};

use super::governor::{Governor, Round};
use super::permits::Permits;
use super::{Algorithm, Control, Observation, Receipt, Spending, Wait};
use crate::response::Health;
use crate::roster::Holder;
use crate::time::Instant;

/// How long what was learned outlives the last request.
const MEMORY: Span = Span::secs(600);
const FEWEST_REPLIES: f64 = 20.0;
const MOST_REPLIES: f64 = 500.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Samples {
    /// Requests admitted earlier ran under another limit, and are left out.
    since: Instant,
    served: u32,
    failed: u32,
    /// Sums of the latency's logarithm, which a few very slow replies cannot drag far.
    log_sum: f64,
    log_square_sum: f64,
    in_flight_sum: u64,
    reached_limit: bool,
}

impl Samples {
    fn round(&self) -> Round {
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
            reached_limit: self.reached_limit,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Adaptive {
    permits: Permits,
    governor: Governor,
    samples: Samples,
    #[serde(skip)]
    bounds: weir_policy::Adaptive,
}

impl Adaptive {
    pub fn advance(
        &mut self,
        bounds: weir_policy::Adaptive,
        is_alive: &mut dyn FnMut(Holder) -> bool,
    ) {
        self.bounds = bounds;
        self.permits.advance(self.limit(), is_alive);
    }

    fn limit(&self) -> Amount {
        Amount::units(self.governor.limit(self.bounds) as u64)
    }

    fn is_complete(&self, round: &Round, now: Instant) -> bool {
        let enough = FEWEST_REPLIES.min(4.0 * self.governor.limit(self.bounds));
        // A shorter round would hold only the quick replies.
        let long_enough = (now - self.samples.since).0 as f64 >= 3.0 * libm::exp(round.log_latency);
        let clear = round.error <= self.governor.precision()
            || round.replies >= MOST_REPLIES
            || self.governor.is_alarming(round);
        round.replies >= enough && long_enough && clear
    }
}

impl Algorithm for Adaptive {
    fn capacity(&self) -> Amount {
        self.permits.capacity()
    }

    fn used(&self) -> Amount {
        self.permits.used()
    }

    fn wait(&self, cost: Amount, ahead: Amount, now: Instant) -> Wait {
        self.permits.wait(cost, ahead, now)
    }

    fn spend(&mut self, spending: &Spending) -> u64 {
        if self.samples.since == Instant::default() {
            self.samples.since = spending.now;
        }
        self.permits.spend(spending);
        self.samples.reached_limit |= self.remaining() == Amount::ZERO;
        self.used().whole_units()
    }

    fn resettle(&mut self, receipt: Receipt, from: Amount, to: Amount) {
        self.permits.resettle(receipt, from, to);
    }

    fn observe(&mut self, receipt: Receipt, seen: &Observation) {
        self.permits.observe(receipt, seen);
        if self.samples.since + seen.latency > seen.now {
            return;
        }
        let log_latency = self.governor.clamp(libm::log(seen.latency.0.max(1) as f64));
        let samples = &mut self.samples;
        match seen.health {
            Health::Served => {
                samples.served += 1;
                samples.log_sum += log_latency;
                samples.log_square_sum += log_latency * log_latency;
            }
            Health::Failed => samples.failed += 1,
            // The caller's own timeout, as far as can be told from here.
            Health::Abandoned if self.governor.is_overdue(log_latency) => samples.failed += 1,
            Health::Abandoned | Health::Rejected | Health::Spoiled => return,
        }
        samples.in_flight_sum += receipt.mark;
        let round = samples.round();
        if self.is_complete(&round, seen.now) {
            self.governor = self.governor.after(&round, self.bounds);
            self.permits.limit = self.limit();
            self.samples = Samples {
                since: seen.now,
                ..Samples::default()
            };
        }
    }

    fn gap(&self, cost: Amount) -> Span {
        self.permits.gap(cost)
    }

    fn idle_at(&self) -> Instant {
        self.permits.idle_at() + MEMORY
    }

    fn control(&self) -> Option<Control> {
        Some(Control::Adaptive(self.governor.last_move))
    }

    fn is_pinned(&self) -> bool {
        self.permits.is_pinned()
    }
}
