//! A bulkhead. Permits are counted by worker, so that a dead worker's can be taken back.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_policy::{Amount, Span};

use super::algorithm::{
    Algorithm, Demand, Env, Follows, Observation, Quota, Receipt, Traits, Wait, never_fits,
    share_of,
};
use crate::time::Instant;
use crate::workers::WorkerId;

/// How long an idle bulkhead remembers how long its permits are held.
const MEMORY: Span = Span::secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Permits {
    by_worker: SmallVec<[(WorkerId, Amount); 1]>,
    mean_hold: Option<Span>,
    last_release: Instant,
}

impl Permits {
    pub(crate) fn held(&self) -> Amount {
        self.by_worker.iter().map(|held| held.1).sum()
    }
}

impl Algorithm for Permits {
    /// The limit.
    type Terms = Amount;

    fn traits(&amount: &Amount) -> Traits {
        Traits {
            follows: Follows::End,
            quota: Some(Quota {
                amount,
                ..Quota::default()
            }),
            ..Traits::default()
        }
    }

    fn unused(_: &Amount) -> Self {
        Self::default()
    }

    fn advance(&mut self, _: &Amount, env: &Env<'_>) {
        self.by_worker.retain(|held| env.is_alive(held.0));
    }

    fn capacity(&self, &limit: &Amount) -> Amount {
        limit
    }

    fn used(&self, _: &Amount, _: &Env<'_>) -> Amount {
        self.held()
    }

    fn wait(&self, &limit: &Amount, _: &Env<'_>, demand: &Demand) -> Wait {
        match self.held() + demand.ahead + demand.cost - limit {
            _ if never_fits(demand.cost, limit) => Wait::Never,
            Amount::ZERO => Wait::None,
            excess => Wait::Estimate(self.mean_hold.map(|hold| share_of(hold, excess, limit))),
        }
    }

    fn spend(&mut self, _: &Amount, env: &Env<'_>, demand: &Demand) -> u64 {
        let worker = env.worker();
        match self.by_worker.iter_mut().find(|held| held.0 == worker) {
            Some(held) => held.1 += demand.cost,
            None => self.by_worker.push((worker, demand.cost)),
        }
        0
    }

    fn settle(&mut self, _: &Amount, _: &Env<'_>, receipt: Receipt, from: Amount, to: Amount) {
        self.by_worker.retain(|held| {
            if held.0 == receipt.worker {
                held.1 = held.1 + to - from;
            }
            held.1 > Amount::ZERO
        });
    }

    fn observe(&mut self, _: &Amount, env: &Env<'_>, _: Receipt, seen: &Observation) {
        let mean = self.mean_hold.unwrap_or(seen.latency);
        self.mean_hold = Some(Span((mean * 7 + seen.latency).0 / 8));
        self.last_release = env.now;
    }

    fn gap(&self, &limit: &Amount, cost: Amount) -> Span {
        share_of(
            self.mean_hold.unwrap_or_default().max(Span::SECOND),
            cost,
            limit,
        )
    }

    fn idle_at(&self, _: &Amount, _: &Env<'_>) -> Instant {
        if self.by_worker.is_empty() {
            self.last_release + MEMORY
        } else {
            Instant::NEVER
        }
    }

    fn is_pinned(&self, _: &Amount, _: &Env<'_>) -> bool {
        !self.by_worker.is_empty()
    }
}
