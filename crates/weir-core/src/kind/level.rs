//! A bucket's level, and its levels under other rates.
//!
//! Overrides and reloads can bring several rates to one budget. Each rate then has a level of its
//! own, or a fast one would refill the bucket for a slow one. When the rate changes, the new one's
//! level is raised to that of the rate that last spent, so a change of plan keeps what was spent.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span};

use super::drain::Drain;
use crate::time::Instant;

/// How late a leaky bucket's waiter may be woken without its turn being lost.
const TICK: Span = Span::millis(10);
const MOST_OTHER_RATES: usize = 8;

/// The level at which a leaky bucket's next request is due. It stands one tick above zero, so that
/// a waiter who is woken late leaves its lost time to the next.
pub(super) fn due_level(drain: Drain) -> Amount {
    drain.over(TICK, 0).0
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Level {
    pub amount: Amount,
    /// The fraction of a millionth that has drained besides.
    pub carry: u64,
    pub at: Instant,
    pub drain: Drain,
}

impl Level {
    pub fn empty(drain: Drain, at: Instant) -> Self {
        Self {
            amount: Amount::ZERO,
            carry: 0,
            at,
            drain,
        }
    }

    /// Returns for how much of the time since `at` the level was above zero.
    #[inline]
    pub fn drain_until(&mut self, now: Instant) -> Span {
        let elapsed = now - self.at;
        let (drained, carry) = self.drain.over(elapsed, self.carry);
        self.at = self.at.max(now);
        if drained < self.amount {
            (self.amount, self.carry) = (self.amount - drained, carry);
            return elapsed;
        }
        let busy = self.drain.time_for(self.amount, self.carry);
        (self.amount, self.carry) = (Amount::ZERO, 0);
        busy
    }

    #[inline]
    pub fn empty_at(&self) -> Instant {
        self.at + self.drain.time_for(self.amount, self.carry)
    }

    pub fn raise_to(&mut self, other: &Self) {
        if (other.amount, Reverse(other.carry)) > (self.amount, Reverse(self.carry)) {
            (self.amount, self.carry) = (other.amount, other.carry);
        }
    }

    /// Refunds an amount that was spent up to `age` ago, less what time may have repaid of it.
    pub fn credit(&mut self, amount: Amount, age: Span) {
        self.amount = self.amount - (amount - self.drain.at_most_over(age));
    }
}

/// Whether a rate's level takes account of the budget's latest spending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Latest {
    #[default]
    SpentHere,
    CarriedOver,
    Missed,
}

/// All but the level of the rate in use, which the bucket keeps at hand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Rates {
    latest: Latest,
    others: Vec<(Level, Latest)>,
}

impl Rates {
    /// Whether the level in use says all that there is to say.
    pub fn is_plain(&self) -> bool {
        self.others.is_empty() && self.latest == Latest::SpentHere
    }

    pub fn others(&self) -> impl Iterator<Item = &Level> {
        self.others.iter().map(|other| &other.0)
    }

    /// Drains the others to the time of `level`, and makes it the level of `drain`. Says whether
    /// the latest spending was carried over to it.
    pub fn advance(&mut self, level: &mut Level, drain: Drain, is_leaky: bool) -> bool {
        for (other, _) in &mut self.others {
            other.drain_until(level.at);
        }
        let is_carried = level.drain != drain && self.change(level, drain, is_leaky);
        // An empty level says nothing more, unless it shows that it has had the latest spending.
        self.others.retain(|(other, latest)| {
            other.amount > Amount::ZERO || *latest == Latest::CarriedOver
        });
        if level.amount == Amount::ZERO && self.others().all(|other| other.amount == Amount::ZERO) {
            *self = Self::default();
        }
        is_carried
    }

    fn change(&mut self, level: &mut Level, drain: Drain, is_leaky: bool) -> bool {
        let others = &mut self.others;
        let next = match others.iter().position(|other| other.0.drain == drain) {
            Some(index) => others.swap_remove(index),
            None => (Level::empty(drain, level.at), Latest::Missed),
        };
        others.push((*level, self.latest));
        (*level, self.latest) = next;
        let is_behind = self.latest == Latest::Missed;
        if is_behind {
            self.latest = Latest::CarriedOver;
            if let Some((spender, _)) = others.iter().find(|other| other.1 == Latest::SpentHere) {
                let amount = match is_leaky && spender.amount > Amount::ZERO {
                    true => spender.amount + due_level(drain) - due_level(spender.drain),
                    false => spender.amount,
                };
                level.raise_to(&Level {
                    amount,
                    carry: 0,
                    ..*level
                });
            }
        }
        if others.len() > MOST_OTHER_RATES {
            tiny_sort::unstable::sort_by_key(others, |other| Reverse(other.0.empty_at()));
            others.truncate(MOST_OTHER_RATES);
        }
        is_behind
    }

    /// The rate in use has spent.
    pub fn note_spending(&mut self) {
        self.latest = Latest::SpentHere;
        self.others
            .iter_mut()
            .for_each(|other| other.1 = Latest::Missed);
    }
}
