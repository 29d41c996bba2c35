//! What a bucket has spent since its oldest open reservation.
//!
//! A refund should leave the level as if the request had cost that much less from the start.
//! Subtracting it would be too generous, since time may have repaid it and others spent it again.
//! So a refund changes the journal, which is then replayed.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_policy::Amount;

use super::algorithm::Demand;
use super::drain::Drain;
use super::level::{Level, Rates};
use crate::time::Instant;

/// Beyond this many, the two that are closest in time become one. A replay may then leave the level
/// too high, by at most what drained between them.
const MOST_ENTRIES: usize = 32;

/// Spending under one rate, from `since` until the time of `rest`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    /// Its first receipt's mark: the time, or just after it if an earlier entry has that.
    mark: u64,
    since: Instant,
    /// `None` if the rate only took over the latest spending.
    spent: Option<Amount>,
    /// How much of that is still reserved.
    open: Amount,
    /// Whether some of that may have been reserved after `since`.
    is_merged: bool,
    /// The level at its end, had the bucket been empty just after `since`.
    rest: Level,
}

impl Entry {
    /// Either the bucket never ran dry during the entry, or it did and only the rest is left.
    fn add_to(&self, level: &mut Level) {
        level.drain_until(self.since);
        level.amount += self.spent.unwrap_or_default();
        level.drain_until(self.rest.at);
        level.raise_to(&self.rest);
    }

    fn replay(&self, (level, rates): &mut (Level, Rates), is_leaky: bool) {
        level.drain_until(self.since);
        rates.advance(level, self.rest.drain, is_leaky);
        self.add_to(level);
        if self.spent.is_some() {
            rates.note_spending();
        }
    }

    /// Whether the two can become one with no loss.
    fn can_absorb(&self, later: &Self) -> bool {
        let is_exact = !self.is_merged || self.open == Amount::ZERO;
        let is_settled = later.open == Amount::ZERO;
        self.rest.drain == later.rest.drain
            && ((is_exact && is_settled) || later.rest.at == self.since)
    }

    fn followed_by(mut self, later: &Self) -> Self {
        match later.since == self.since {
            true => self.rest = later.rest,
            false => later.add_to(&mut self.rest),
        }
        self.spent = [self.spent, later.spent]
            .into_iter()
            .flatten()
            .reduce(|a, b| a + b);
        self.open += later.open;
        self.is_merged |= later.open > Amount::ZERO && later.rest.at > self.since;
        self
    }

    fn refund(&mut self, amount: Amount) {
        self.spent = self.spent.map(|spent| spent - amount);
        let spent = self.spent.unwrap_or_default();
        if self.rest.amount > spent {
            (self.rest.amount, self.rest.carry) = (spent, 0);
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Journal {
    /// The levels before the first entry.
    start: (Level, Rates),
    entries: SmallVec<[Entry; 1]>,
}

impl Journal {
    pub fn starting_at(level: Level, rates: Rates) -> Self {
        Self {
            start: (level, rates),
            entries: SmallVec::new(),
        }
    }

    /// Records a spending, or else a carry-over, at the time and rate of `level`. Returns its mark.
    pub fn record(&mut self, level: &Level, spending: Option<&Demand>) -> u64 {
        let Level { at, drain, .. } = *level;
        let mut entry = Entry {
            mark: at.0,
            since: at,
            spent: spending.map(|it| it.cost),
            open: spending
                .filter(|it| it.is_reservation)
                .map_or(Amount::ZERO, |it| it.cost),
            is_merged: false,
            rest: Level::empty(drain, at),
        };
        if let Some(last) = self.entries.last_mut() {
            let is_same_rate = last.rest.drain == drain;
            let last_mark = last.mark.max(last.rest.at.0);
            entry.mark = at.0.max(last_mark + u64::from(!is_same_rate));
            if last.can_absorb(&entry) {
                *last = last.followed_by(&entry);
                return entry.mark;
            }
        }
        self.entries.push(entry);
        if self.entries.len() > MOST_ENTRIES {
            self.merge_closest();
        }
        entry.mark
    }

    /// The earlier moves to the later's place, which errs towards refusing.
    fn merge_closest(&mut self) {
        let entries = &self.entries;
        let pairs = entries.iter().enumerate().filter_map(|(first, earlier)| {
            let is_same_rate = |index: &usize| entries[*index].rest.drain == earlier.rest.drain;
            let second = (first + 1..entries.len()).find(is_same_rate)?;
            Some((entries[second].rest.at - earlier.since, first, second))
        });
        if let Some((_, first, second)) = pairs.min() {
            self.entries[second] = self.entries[first].followed_by(&self.entries[second]);
            self.entries.remove(first);
        }
    }

    /// Closes `reserved` of a spending, and takes `refund` off it. False if it is not in the journal.
    pub fn settle(&mut self, drain: Drain, mark: u64, reserved: Amount, refund: Amount) -> bool {
        let holds_it = |entry: &&mut Entry| entry.rest.drain == drain && entry.mark <= mark;
        let Some(entry) = self.entries.iter_mut().rfind(holds_it) else {
            return false;
        };
        entry.open = entry.open - reserved;
        if mark > entry.mark {
            entry.rest.credit(refund, entry.rest.at - Instant(mark));
        }
        entry.refund(refund);
        true
    }

    pub fn refund_all(&mut self) {
        for entry in &mut self.entries {
            let open = std::mem::take(&mut entry.open);
            entry.refund(open);
        }
    }

    /// The levels after the last entry.
    pub fn replay(&self, is_leaky: bool) -> (Level, Rates) {
        let mut levels = self.start.clone();
        self.entries
            .iter()
            .for_each(|entry| entry.replay(&mut levels, is_leaky));
        levels
    }

    /// Joins each entry that can no longer change to what came before it. False if none is left.
    pub fn compact(&mut self, is_leaky: bool) -> bool {
        let Some(first_open) = self
            .entries
            .iter()
            .position(|entry| entry.open > Amount::ZERO)
        else {
            return false;
        };
        for entry in self.entries.drain(..first_open) {
            entry.replay(&mut self.start, is_leaky);
        }
        self.entries.dedup_by(|later, earlier| {
            let joins = earlier.can_absorb(later);
            if joins {
                *earlier = earlier.followed_by(later);
            }
            joins
        });
        true
    }
}
