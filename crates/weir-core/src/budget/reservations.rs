//! The costs of requests in flight that may yet be refunded. A shortage that is only these can
//! end at any moment, and a refused caller must not be told otherwise.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_policy::Amount;

use crate::kind::{Env, Receipt};
use crate::workers::WorkerId;

/// Beyond this many, a reservation is added to its worker's latest.
const MOST_RESERVATIONS: usize = 32;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Reservation {
    worker: WorkerId,
    mark: u64,
    amount: Amount,
}

/// Oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Reservations(SmallVec<[Reservation; 2]>);

impl Reservations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A dead worker settles nothing, so what it reserved stands.
    pub fn drop_dead(&mut self, env: &Env<'_>) {
        self.0.retain(|open| env.is_alive(open.worker));
    }

    pub fn open(&mut self, Receipt { worker, mark, .. }: Receipt, amount: Amount) {
        let is_full = self.0.len() >= MOST_RESERVATIONS;
        match self.0.iter_mut().rfind(|open| open.worker == worker) {
            Some(latest) if is_full || latest.mark == mark => latest.amount += amount,
            _ => self.0.push(Reservation {
                worker,
                mark,
                amount,
            }),
        }
    }

    pub fn close(&mut self, receipt: Receipt, mut amount: Amount) {
        // It is under its own mark, or else under the nearest earlier one.
        for is_earlier in [true, false] {
            let own = self
                .0
                .iter_mut()
                .rev()
                .filter(|open| open.worker == receipt.worker);
            for open in own.filter(|open| (open.mark <= receipt.mark) == is_earlier) {
                (open.amount, amount) = (open.amount - amount, amount - open.amount);
            }
        }
        self.0.retain(|open| open.amount > Amount::ZERO);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Receipt, Amount)> {
        self.0.iter().map(
            |&Reservation {
                 worker,
                 mark,
                 amount,
             }| {
                (
                    Receipt {
                        worker,
                        mark,
                        is_open: false,
                    },
                    amount,
                )
            },
        )
    }
}
