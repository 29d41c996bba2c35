//! Token and leaky buckets: a level that spending raises and time drains.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Rate, Span};

use super::{Algorithm, Receipt, Spending, Wait, never_fits, share_of};
use crate::time::Instant;

/// How late a leaky bucket's waiter may be woken without its turn being lost.
const TICK: Span = Span::millis(10);
/// How long the estimate of a bucket's load looks back.
const LOAD_MEMORY: Span = Span::SECOND;

/// A rate in lowest terms: `amount` millionths in every `micros`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Drain {
    amount: u64,
    micros: u64,
}

impl Default for Drain {
    fn default() -> Self {
        Self {
            amount: 0,
            micros: 1,
        }
    }
}

impl Drain {
    pub fn of(rate: Rate) -> Self {
        let (amount, micros) = (rate.amount.0, rate.period.0.max(1));
        let (mut divisor, mut rest) = (micros, amount);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Self {
            amount: amount / divisor,
            micros: micros / divisor,
        }
    }

    /// What drains in `span`, and the fraction left over. Carrying it keeps the rate exact.
    fn over(self, span: Span, carry: u64) -> (Amount, u64) {
        let (whole, rest) = divide(span.0, self.amount, carry, self.micros);
        (Amount(whole), rest)
    }

    fn time_for(self, amount: Amount, carry: u64) -> Span {
        if amount == Amount::ZERO {
            return Span::ZERO;
        }
        let round_up = self
            .amount
            .saturating_sub(1)
            .saturating_add(self.micros.saturating_sub(carry));
        Span(divide(amount.0 - 1, self.micros, round_up, self.amount).0)
    }
}

/// `(a × b + c) ÷ divisor` and its remainder. 128-bit arithmetic is slow in Wasm, and rarely needed.
fn divide(a: u64, b: u64, c: u64, divisor: u64) -> (u64, u64) {
    if divisor == 0 {
        return (u64::MAX, 0);
    }
    if a.leading_zeros() + b.leading_zeros() > 64 && c < 1 << 63 {
        let total = a * b + c;
        return (total / divisor, total % divisor);
    }
    let (total, divisor) = (
        u128::from(a) * u128::from(b) + u128::from(c),
        u128::from(divisor),
    );
    (
        u64::try_from(total / divisor).unwrap_or(u64::MAX),
        (total % divisor) as u64,
    )
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Bucket {
    level: Amount,
    carry: u64,
    at: Instant,
    /// Stored so that time before a change of rate drains at the old one.
    drain: Drain,
    /// How long the level has been above zero.
    busy_for: Span,
    /// The share of recent time with the level above zero. For any pattern of arrivals, that is
    /// the share of the rate in use; and a sudden crowd, taking no time, hardly moves it.
    load: f32,
    #[serde(skip)]
    capacity: Amount,
    /// For a leaky bucket, the level at which the next request is due. It stands one tick above
    /// zero, so that a waiter who is woken late leaves its lost time to the next.
    #[serde(skip)]
    due_level: Option<Amount>,
}

impl Bucket {
    pub fn advance_tokens(&mut self, drain: Drain, burst: Amount, now: Instant) {
        self.advance(drain, now);
        self.capacity = if drain.amount == 0 {
            Amount::ZERO
        } else {
            burst
        };
    }

    pub fn advance_leak(&mut self, drain: Drain, per_period: Amount, now: Instant) {
        let due_level = drain.over(TICK, 0).0;
        let due_before = self.drain.over(TICK, 0).0;
        self.advance(drain, now);
        if self.level > Amount::ZERO {
            self.level = self.level + due_level - due_before;
        }
        self.capacity = per_period;
        self.due_level = Some(due_level);
    }

    fn advance(&mut self, drain: Drain, now: Instant) {
        let elapsed = now - self.at;
        let (drained, carry) = self.drain.over(elapsed, self.carry);
        let busy = if drained < self.level {
            (self.level, self.carry) = (self.level - drained, carry);
            self.busy_for += elapsed;
            elapsed
        } else {
            let busy = self.drain.time_for(self.level, self.carry);
            (self.level, self.carry, self.busy_for) = (Amount::ZERO, 0, Span::ZERO);
            busy
        };
        let memory = LOAD_MEMORY.0 as f32;
        self.load = (self.load * memory + busy.0 as f32) / (memory + elapsed.0 as f32);
        self.at = self.at.max(now);
        if self.drain != drain {
            (self.drain, self.carry) = (drain, 0);
        }
    }
}

impl Algorithm for Bucket {
    fn capacity(&self) -> Amount {
        self.capacity
    }

    fn used(&self) -> Amount {
        self.level - self.due_level.unwrap_or_default()
    }

    fn wait(&self, cost: Amount, ahead: Amount, now: Instant) -> Wait {
        let excess = match self.due_level {
            Some(due_level) if self.capacity > Amount::ZERO => self.level + ahead - due_level,
            _ if never_fits(cost, self.capacity) => return Wait::Never,
            _ => self.level + ahead + cost - self.capacity,
        };
        match self.drain.time_for(excess, self.carry) {
            Span::ZERO => Wait::None,
            span => Wait::Exact((self.at + span) - now),
        }
    }

    fn spend(&mut self, spending: &Spending) -> u64 {
        if let Some(due_level) = self.due_level.filter(|_| !spending.backlogged) {
            // Nobody was waiting, so no time was lost that could be made up.
            self.level = self.level.max(due_level);
        }
        self.level += spending.cost;
        self.at.0
    }

    fn resettle(&mut self, receipt: Receipt, from: Amount, to: Amount) {
        // Once the bucket has run dry, time has repaid the reservation; a refund would repay it twice.
        let still_owed = self.busy_for >= self.at - Instant(receipt.mark);
        if to > from || still_owed {
            self.level = self.level + to - from;
        }
    }

    fn credit(&mut self, amount: Amount, age: Span) {
        if self.busy_for >= age {
            self.level = self.level - amount;
        }
    }

    fn gap(&self, cost: Amount) -> Span {
        // Leave room for the traffic that was here before the crowd, and for its jitter.
        let spare = (0.98 - 1.25 * self.load).max(0.4);
        // Callers round their waits to whole seconds, so a second's worth must fit the burst.
        let alone = self
            .drain
            .time_for(cost, 0)
            .max(share_of(Span::SECOND, cost, self.capacity));
        Span((alone.0 as f32 / spare) as u64)
    }

    fn idle_at(&self) -> Instant {
        self.at + self.drain.time_for(self.level, self.carry) + LOAD_MEMORY
    }
}
