//! Token and leaky buckets: a level that spending raises and time drains.
//!
//! Overrides and reloads can bring several rates to one budget. Each rate then has a level of its
//! own, or a fast one would refill the bucket for a slow one. When the rate changes, the new one's
//! level is raised to that of the rate that last spent, so a change of plan keeps what was spent.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Rate, Span};

use super::algorithm::{
    Algorithm, Demand, Env, Quota, Receipt, Traits, Wait, never_fits, share_of,
};
use super::drain::Drain;
use super::floors::Floors;
use crate::time::Instant;

/// How late a leaky bucket's waiter may be woken without its turn being lost.
const TICK: Span = Span::millis(10);
/// How long the estimate of a bucket's load looks back.
const LOAD_MEMORY: Span = Span::SECOND;
const MOST_OTHER_RATES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct BucketTerms {
    drain: Drain,
    capacity: Amount,
    /// How long the whole capacity takes to drain.
    period: Span,
    /// For a leaky bucket, the level at which the next request is due. It stands one tick above
    /// zero, so that a waiter who is woken late leaves its lost time to the next.
    due_level: Option<Amount>,
}

impl BucketTerms {
    pub(super) fn token(rate: Rate, burst: Amount) -> Self {
        Self {
            drain: Drain::of(rate),
            capacity: if rate.amount == Amount::ZERO {
                Amount::ZERO
            } else {
                burst
            },
            period: share_of(rate.period, burst, rate.amount),
            due_level: None,
        }
    }

    pub(super) fn leaky(rate: Rate) -> Self {
        let drain = Drain::of(rate);
        Self {
            drain,
            capacity: rate.amount,
            period: rate.period,
            due_level: Some(drain.over(TICK, 0).0),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Level {
    amount: Amount,
    /// The fraction of a millionth that has drained besides.
    carry: u64,
    at: Instant,
    drain: Drain,
}

impl Level {
    /// Returns for how much of the time since `at` the level was above zero.
    #[inline]
    fn drain_until(&mut self, now: Instant) -> Span {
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
    fn empty_at(&self) -> Instant {
        self.at + self.drain.time_for(self.amount, self.carry)
    }

    fn refund(&mut self, floors: &mut Floors, amount: Amount, admitted: Instant) {
        let known = floors
            .first_from(admitted)
            .unwrap_or((self.at, self.amount));
        self.amount = self.amount - floors.refund(amount, admitted, known, self.drain);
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

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OtherRate {
    level: Level,
    floors: Floors,
    latest: Latest,
}

/// Most buckets have neither reservations nor a second rate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct History {
    floors: Floors,
    latest: Latest,
    others: Vec<OtherRate>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bucket {
    level: Level,
    /// The share of recent time with the level above zero. For any pattern of arrivals, that is
    /// the share of the rate in use; and a sudden crowd, taking no time, hardly moves it.
    load: f32,
    history: Option<Box<History>>,
}

impl Bucket {
    #[cold]
    fn advance_history(&mut self, terms: &BucketTerms) {
        let mut history = self.history.take().unwrap_or_default();
        history.floors.fall_to(self.level.amount);
        for other in &mut history.others {
            other.level.drain_until(self.level.at);
            other.floors.fall_to(other.level.amount);
        }
        if self.level.drain != terms.drain {
            self.change_rate(&mut history, terms);
        }
        // An empty level says nothing more, unless it shows that it has had the latest spending.
        let is_live = |other: &OtherRate| other.level.amount > Amount::ZERO;
        let is_all_empty = self.level.amount == Amount::ZERO && !history.others.iter().any(is_live);
        history.others.retain(|other| {
            is_live(other) || (other.latest == Latest::CarriedOver && !is_all_empty)
        });
        self.history =
            (!history.floors.is_empty() || !history.others.is_empty()).then_some(history);
    }

    fn change_rate(&mut self, history: &mut History, terms: &BucketTerms) {
        let others = &mut history.others;
        let mut next = match others
            .iter()
            .position(|other| other.level.drain == terms.drain)
        {
            Some(index) => others.swap_remove(index),
            None => OtherRate {
                level: Level {
                    at: self.level.at,
                    drain: terms.drain,
                    ..Level::default()
                },
                floors: Floors::default(),
                latest: Latest::Missed,
            },
        };
        others.push(OtherRate {
            level: self.level,
            floors: std::mem::take(&mut history.floors),
            latest: history.latest,
        });
        if next.latest == Latest::Missed {
            next.latest = Latest::CarriedOver;
            if let Some(spender) = others
                .iter()
                .find(|other| other.latest == Latest::SpentHere)
            {
                next.carry_over(spender, terms);
            }
        }
        if others.len() > MOST_OTHER_RATES {
            others.sort_unstable_by_key(|other| std::cmp::Reverse(other.level.empty_at()));
            others.truncate(MOST_OTHER_RATES);
        }
        (self.level, history.floors, history.latest) = (next.level, next.floors, next.latest);
    }

    fn charge(&mut self, demand: &Demand) {
        self.level.amount += demand.cost;
        if demand.is_reservation {
            let history = self.history.get_or_insert_default();
            history.floors.open(self.level.at, self.level.amount);
        }
        if let Some(history) = &mut self.history {
            history.latest = Latest::SpentHere;
            history
                .others
                .iter_mut()
                .for_each(|other| other.latest = Latest::Missed);
        }
    }
}

impl OtherRate {
    fn carry_over(&mut self, spender: &Self, terms: &BucketTerms) {
        let spent = match terms.due_level {
            Some(due_level) if spender.level.amount > Amount::ZERO => {
                spender.level.amount + due_level - spender.level.drain.over(TICK, 0).0
            }
            _ => spender.level.amount,
        };
        if spent > self.level.amount {
            // Reservations come along, but refunding them must not free what was spent at this rate.
            if self.floors.is_empty() {
                self.floors = spender.floors.clone();
                self.floors.lower_by(self.level.amount);
                self.floors.fall_to(spent);
            }
            (self.level.amount, self.level.carry) = (spent, 0);
        }
    }
}

impl Algorithm for Bucket {
    type Terms = BucketTerms;

    fn traits(terms: &BucketTerms) -> Traits {
        Traits {
            quota: Some(Quota {
                amount: terms.capacity,
                period: terms.period,
                is_regular: true,
            }),
            repays_debt: true,
            fits_any_cost: terms.due_level.is_some(),
            ..Traits::default()
        }
    }

    fn unused(terms: &BucketTerms) -> Self {
        Self {
            level: Level {
                drain: terms.drain,
                ..Level::default()
            },
            ..Self::default()
        }
    }

    #[inline]
    fn advance(&mut self, terms: &BucketTerms, env: &Env<'_>) {
        let elapsed = env.now - self.level.at;
        let busy = self.level.drain_until(env.now);
        let memory = LOAD_MEMORY.0 as f32;
        self.load = (self.load * memory + busy.0 as f32) / (memory + elapsed.0 as f32);
        if self.history.is_some() || self.level.drain != terms.drain {
            self.advance_history(terms);
        }
    }

    #[inline]
    fn capacity(&self, terms: &BucketTerms) -> Amount {
        terms.capacity
    }

    #[inline]
    fn used(&self, terms: &BucketTerms, _: &Env<'_>) -> Amount {
        self.level.amount - terms.due_level.unwrap_or_default()
    }

    #[inline]
    fn wait(&self, terms: &BucketTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        let Level {
            amount,
            carry,
            at,
            drain,
        } = self.level;
        let excess = match terms.due_level {
            Some(due_level) if terms.capacity > Amount::ZERO => amount + demand.ahead - due_level,
            _ if never_fits(demand.cost, terms.capacity) => return Wait::Never,
            _ => amount + demand.ahead + demand.cost - terms.capacity,
        };
        match drain.time_for(excess, carry) {
            Span::ZERO => Wait::None,
            span => Wait::Exact((at + span) - env.now),
        }
    }

    #[inline]
    fn spend(&mut self, terms: &BucketTerms, _: &Env<'_>, demand: &Demand) -> u64 {
        if let Some(due_level) = terms.due_level.filter(|_| !demand.is_backlogged) {
            // Nobody was waiting, so no time was lost that could be made up.
            self.level.amount = self.level.amount.max(due_level);
        }
        self.charge(demand);
        self.level.at.0
    }

    fn settle(&mut self, _: &BucketTerms, _: &Env<'_>, receipt: Receipt, from: Amount, to: Amount) {
        let admitted = Instant(receipt.mark);
        if to > from {
            self.charge(&Demand::of(to - from));
        }
        let mut none = History::default();
        let History { floors, others, .. } = self.history.as_deref_mut().unwrap_or(&mut none);
        let carried = others.iter_mut().filter(|other| other.floors.has(admitted));
        let carried = carried.map(|other| (&mut other.level, &mut other.floors));
        for (level, floors) in carried.chain([(&mut self.level, floors)]) {
            level.refund(floors, from - to, admitted);
            if receipt.is_open {
                floors.close(admitted);
            }
        }
    }

    // The spending may have been reported late, so no floor after it is sure to include it.
    fn credit(&mut self, terms: &BucketTerms, amount: Amount, age: Span) {
        let Level {
            amount: level, at, ..
        } = self.level;
        let admitted = Instant(at.0.saturating_sub(age.0));
        let floors = &mut self.history.get_or_insert_default().floors;
        self.level.amount = level - floors.refund(amount, admitted, (at, level), terms.drain);
    }

    fn gap(&self, terms: &BucketTerms, cost: Amount) -> Span {
        // Leave room for the traffic that was here before the crowd, and for its jitter.
        let spare = (0.98 - 1.25 * self.load).max(0.4);
        // Callers round their waits to whole seconds, so a second's worth must fit the burst.
        let alone = terms
            .drain
            .time_for(cost, 0)
            .max(share_of(Span::SECOND, cost, terms.capacity));
        Span((alone.0 as f32 / spare) as u64)
    }

    #[inline]
    fn idle_at(&self, _: &BucketTerms, _: &Env<'_>) -> Instant {
        let others = self.history.iter().flat_map(|history| &history.others);
        let empty_at = others.fold(self.level.empty_at(), |last, other| {
            last.max(other.level.empty_at())
        });
        empty_at + LOAD_MEMORY
    }
}
