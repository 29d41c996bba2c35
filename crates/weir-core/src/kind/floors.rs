//! How much of a reservation a bucket may refund.
//!
//! A refund should leave the level as if the request had cost that much less from the start. That
//! is at most the lowest level since the request was admitted, its floor: time has repaid the rest,
//! and others may have spent it again.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_policy::Amount;

use super::drain::Drain;
use crate::time::Instant;

/// Beyond this many, a floor is worked out from its neighbours, which errs towards refusing.
const MOST_FLOORS: usize = 32;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Floor {
    since: Instant,
    lowest: Amount,
    /// How many reservations of that moment are open.
    open: u32,
}

/// Oldest first, and so lowest first. None is zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Floors(SmallVec<[Floor; 2]>);

impl Floors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A reservation has just raised the bucket to `level`.
    pub fn open(&mut self, now: Instant, level: Amount) {
        let before = self.0.last().copied().filter(|last| last.since == now);
        self.0
            .truncate(self.0.len() - usize::from(before.is_some()));
        if self.0.len() >= MOST_FLOORS {
            let nearness = |pair: &[Floor]| {
                (pair[1].since - pair[0].since).0 as f32 / (now - pair[0].since).0.max(1) as f32
            };
            let pairs = self.0.windows(2).map(nearness).enumerate();
            if let Some((nearest, _)) = pairs.min_by(|a, b| a.1.total_cmp(&b.1)) {
                self.0.remove(nearest);
            }
        }
        self.0.push(Floor {
            since: now,
            lowest: level,
            open: before.map_or(1, |before| before.open.saturating_add(1)),
        });
    }

    pub fn has(&self, admitted: Instant) -> bool {
        self.0.iter().any(|floor| floor.since == admitted)
    }

    pub fn close(&mut self, admitted: Instant) {
        self.0.retain(|floor| {
            floor.open = floor.open.saturating_sub((floor.since == admitted).into());
            floor.open > 0
        });
    }

    pub fn fall_to(&mut self, level: Amount) {
        self.change(|floor| floor.lowest.min(level));
    }

    pub fn lower_by(&mut self, amount: Amount) {
        self.change(|floor| floor.lowest - amount);
    }

    fn change(&mut self, lowest: impl Fn(&Floor) -> Amount) {
        self.0.retain(|floor| {
            floor.lowest = lowest(floor);
            floor.lowest > Amount::ZERO
        });
    }

    /// The first moment from `admitted` on whose floor is known, and that floor.
    pub fn first_from(&self, admitted: Instant) -> Option<(Instant, Amount)> {
        let floor = self.0.iter().find(|floor| floor.since >= admitted)?;
        Some((floor.since, floor.lowest))
    }

    /// Returns the part of `amount` that can be refunded, and lowers the floors by it. `known` is
    /// a moment no earlier than `admitted`, and the floor since then.
    pub fn refund(
        &mut self,
        amount: Amount,
        admitted: Instant,
        known: (Instant, Amount),
        drain: Drain,
    ) -> Amount {
        let earlier = self.0.iter().rfind(|floor| floor.since < admitted);
        let underneath = earlier.map(|floor| floor.lowest).unwrap_or_default();
        let undrained = amount - drain.at_most_over(known.0 - admitted);
        let refund = amount.min(known.1).min(underneath + undrained);
        self.change(|floor| match floor.since < admitted {
            true => (floor.lowest - (refund - undrained)).min(known.1 - refund),
            false => floor.lowest - refund,
        });
        refund
    }
}
