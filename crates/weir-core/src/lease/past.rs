//! Leases on fixed windows that have ended. A window of a day or more is billed after it closes,
//! so what was spent in it must reach the ledger, however late.

use serde::{Deserialize, Serialize};
use weir_policy::Amount;

use super::account::Balance;
use crate::time::Instant;

/// An outage of more windows than this loses the oldest.
const MOST_WINDOWS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PastLease {
    /// Requests admitted from this time on are its own, up to the next lease's.
    started: Instant,
    balance: Balance,
}

/// Oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PastLeases(Vec<PastLease>);

impl PastLeases {
    pub fn add(&mut self, started: Instant, mut balance: Balance) {
        balance.keep(Amount::ZERO);
        self.0.push(PastLease { started, balance });
        self.0.drain(..self.0.len().saturating_sub(MOST_WINDOWS));
        self.drop_finished();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn drop_finished(&mut self) {
        self.0
            .retain(|past| past.balance.has_news() || past.balance.totals.open() > Amount::ZERO);
    }

    pub fn of_request(&mut self, admitted: Instant) -> Option<&mut Balance> {
        Some(
            &mut self
                .0
                .iter_mut()
                .rfind(|past| past.started <= admitted)?
                .balance,
        )
    }

    pub fn find(&mut self, is_wanted: impl Fn(&Balance) -> bool) -> Option<&mut Balance> {
        self.0
            .iter_mut()
            .map(|past| &mut past.balance)
            .find(|it| is_wanted(it))
    }

    pub fn has_news(&self) -> bool {
        self.0.iter().any(|past| past.balance.has_news())
    }
}
