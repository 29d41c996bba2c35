//! Token and leaky buckets: a level that spending raises and time drains.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Rate, Span};

use super::algorithm::{
    Algorithm, Demand, Env, Quota, Receipt, Traits, Wait, never_fits, share_of,
};
use super::drain::Drain;
use super::journal::Journal;
use super::level::{Level, Rates, due_level};
use crate::time::Instant;

/// How long the estimate of a bucket's load looks back.
const LOAD_MEMORY: Span = Span::SECOND;

#[derive(Clone, Copy, Debug)]
pub struct BucketTerms {
    drain: Drain,
    capacity: Amount,
    /// How long the whole capacity takes to drain.
    period: Span,
    /// Set for a leaky bucket.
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
            due_level: Some(due_level(drain)),
        }
    }

    fn is_leaky(&self) -> bool {
        self.due_level.is_some()
    }
}

/// Most buckets have neither reservations nor a second rate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct History {
    rates: Rates,
    journal: Option<Journal>,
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
        let History { rates, journal } = &mut **self.history.get_or_insert_default();
        let is_carried = rates.advance(&mut self.level, terms.drain, terms.is_leaky());
        if rates.is_plain() && self.level.amount == Amount::ZERO {
            // Time has repaid every reservation.
            *journal = None;
        }
        if let Some(journal) = journal.as_mut().filter(|_| is_carried) {
            journal.record(&self.level, None);
        }
        self.drop_empty_history();
    }

    fn drop_empty_history(&mut self) {
        self.history
            .take_if(|it| it.rates.is_plain() && it.journal.is_none());
    }

    /// Returns the receipt's mark.
    #[inline]
    fn charge(&mut self, demand: &Demand) -> u64 {
        let mark = match self.history.is_some() || demand.is_reservation {
            true => self.record(demand),
            false => self.level.at.0,
        };
        self.level.amount += demand.cost;
        mark
    }

    #[inline(never)]
    fn record(&mut self, demand: &Demand) -> u64 {
        let History { rates, journal } = &mut **self.history.get_or_insert_default();
        if demand.is_reservation {
            journal.get_or_insert_with(|| Journal::starting_at(self.level, rates.clone()));
        }
        rates.note_spending();
        let mark = journal
            .as_mut()
            .map(|journal| journal.record(&self.level, Some(demand)));
        mark.unwrap_or(self.level.at.0)
    }

    fn journal(&mut self) -> Option<&mut Journal> {
        self.history.as_mut()?.journal.as_mut()
    }

    /// Works the levels out again, after a refund has changed the journal.
    fn replay(&mut self, terms: &BucketTerms) {
        if let Some(History {
            rates,
            journal: Some(journal),
        }) = self.history.as_deref_mut()
        {
            let now = self.level.at;
            (self.level, *rates) = journal.replay(terms.is_leaky());
            self.level.drain_until(now);
            rates.advance(&mut self.level, terms.drain, terms.is_leaky());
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
            fits_any_cost: terms.is_leaky(),
            ..Traits::default()
        }
    }

    fn unused(terms: &BucketTerms) -> Self {
        Self {
            level: Level::empty(terms.drain, Instant::default()),
            ..Self::default()
        }
    }

    #[inline(always)]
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
        self.charge(demand)
    }

    fn settle(
        &mut self,
        terms: &BucketTerms,
        _: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    ) {
        let (mark, refund) = (receipt.mark, from - to);
        let reserved = if receipt.is_open { from } else { Amount::ZERO };
        if !self
            .journal()
            .is_some_and(|it| it.settle(terms.drain, mark, reserved, refund))
        {
            self.level.credit(refund, self.level.at - Instant(mark));
        } else if refund > Amount::ZERO {
            self.replay(terms);
        }
        if to > from {
            self.charge(&Demand::of(to - from));
        }
        if let Some(history) = &mut self.history {
            history
                .journal
                .take_if(|journal| !journal.compact(terms.is_leaky()));
            self.drop_empty_history();
        }
    }

    fn refund_all(&mut self, terms: &BucketTerms, _: &Env<'_>, _: &[(Receipt, Amount)]) {
        self.journal().into_iter().for_each(Journal::refund_all);
        self.replay(terms);
    }

    fn credit(&mut self, _: &BucketTerms, _: &Env<'_>, amount: Amount, age: Span) {
        self.level.credit(amount, age);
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
        let mut empty_at = self.level.empty_at();
        if let Some(history) = &self.history {
            for other in history.rates.others() {
                empty_at = empty_at.max(other.empty_at());
            }
        }
        empty_at + LOAD_MEMORY
    }
}
