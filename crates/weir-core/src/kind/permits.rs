//! A bulkhead. Permits are counted by holder, so that a dead worker's can be taken back.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_policy::{Amount, Span};

use super::{Algorithm, Observation, Receipt, Spending, Wait, never_fits, share_of};
use crate::roster::Holder;
use crate::time::Instant;

/// How long an idle bulkhead remembers how long its permits are held.
const MEMORY: Span = Span::secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Permits {
    held: SmallVec<[(Holder, Amount); 3]>,
    mean_hold: Option<Span>,
    last_release: Instant,
    #[serde(skip)]
    pub(super) limit: Amount,
}

impl Permits {
    pub fn advance(&mut self, limit: Amount, is_alive: &mut dyn FnMut(Holder) -> bool) {
        self.limit = limit;
        self.held.retain(|held| is_alive(held.0));
    }
}

impl Algorithm for Permits {
    fn capacity(&self) -> Amount {
        self.limit
    }

    fn used(&self) -> Amount {
        self.held.iter().map(|held| held.1).sum()
    }

    fn wait(&self, cost: Amount, ahead: Amount, _: Instant) -> Wait {
        match self.used() + ahead + cost - self.limit {
            _ if never_fits(cost, self.limit) => Wait::Never,
            Amount::ZERO => Wait::None,
            excess => Wait::Estimate(
                self.mean_hold
                    .map(|hold| share_of(hold, excess, self.limit)),
            ),
        }
    }

    fn spend(&mut self, spending: &Spending) -> u64 {
        match self.held.iter_mut().find(|held| held.0 == spending.holder) {
            Some(held) => held.1 += spending.cost,
            None => self.held.push((spending.holder, spending.cost)),
        }
        0
    }

    fn resettle(&mut self, receipt: Receipt, from: Amount, to: Amount) {
        self.held.retain(|held| {
            if held.0 == receipt.holder {
                held.1 = held.1 + to - from;
            }
            held.1 > Amount::ZERO
        });
    }

    fn observe(&mut self, _: Receipt, seen: &Observation) {
        let mean = self.mean_hold.unwrap_or(seen.latency);
        self.mean_hold = Some(Span((mean * 7 + seen.latency).0 / 8));
        self.last_release = seen.now;
    }

    fn gap(&self, cost: Amount) -> Span {
        share_of(
            self.mean_hold.unwrap_or_default().max(Span::SECOND),
            cost,
            self.limit,
        )
    }

    fn idle_at(&self) -> Instant {
        if self.is_pinned() {
            Instant::NEVER
        } else {
            self.last_release + MEMORY
        }
    }

    fn is_pinned(&self) -> bool {
        !self.held.is_empty()
    }
}
