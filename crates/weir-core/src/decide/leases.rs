//! The leases among a store's cells, for the ledger's client.

use weir_policy::{Amount, Kind};

use crate::kind::Env;
use crate::lease::{Lease, LeaseTerms, Leases, Target};
use crate::queue::Queues;
use crate::rules::Rules;
use crate::store::CellStore;

pub(crate) struct StoredLeases<'a, S> {
    pub rules: &'a Rules,
    pub cells: &'a mut S,
    pub queues: &'a Queues,
}

impl<S: CellStore> Leases for StoredLeases<'_, S> {
    fn update<R>(
        &mut self,
        env: &Env<'_>,
        target: Target,
        mut kind: Option<Kind>,
        mut change: impl FnMut(&mut dyn Lease, &LeaseTerms) -> R,
    ) -> Option<R> {
        if kind.is_none()
            && self
                .rules
                .rule(target.limit.into(), target.rule)
                .keyed
                .is_some()
        {
            // The defaults are not this caller's terms, so they are only good for reading a copy.
            let slot = self.rules.slot(target);
            kind = Some(
                self.cells
                    .read(env, slot)
                    .usage
                    .lease(slot.terms)?
                    .0
                    .kind()?,
            );
        }
        self.rules.with_slot(target, kind, |slot| {
            self.cells.update(env, slot, |cell| {
                cell.usage
                    .lease(slot.terms)
                    .map(|(lease, terms)| change(lease, terms))
            })
        })
    }

    fn queued(&self, env: &Env<'_>, target: Target) -> Amount {
        let queue = self.queues.read(env, target.limit.into());
        queue
            .map(|queue| queue.total_cost(target.key))
            .unwrap_or_default()
    }

    fn wake_queue(&self, env: &Env<'_>, target: Target) {
        self.queues.wake_next(env, target.limit.into(), target.key);
    }
}
