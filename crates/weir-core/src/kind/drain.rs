//! Exact arithmetic on a bucket's rate.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Rate, Span};

/// A rate in lowest terms: `amount` millionths in every `micros`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Drain {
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

    /// What drains in `span`, rounded up.
    pub fn at_most_over(self, span: Span) -> Amount {
        self.over(span, self.micros.saturating_sub(1)).0
    }

    /// What drains in `span`, and the fraction left over. Carrying it keeps the rate exact.
    #[inline]
    pub fn over(self, span: Span, carry: u64) -> (Amount, u64) {
        let (whole, rest) = divide(span.0, self.amount, carry, self.micros);
        (Amount(whole), rest)
    }

    #[inline]
    pub fn time_for(self, amount: Amount, carry: u64) -> Span {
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
#[inline]
fn divide(a: u64, b: u64, c: u64, divisor: u64) -> (u64, u64) {
    if divisor == 0 {
        return (u64::MAX, 0);
    }
    // Wasm has no instruction that tells of an overflow.
    let total = match cfg!(target_family = "wasm") {
        true => (a.leading_zeros() + b.leading_zeros() > 64 && c < 1 << 63).then(|| a * b + c),
        false => a.checked_mul(b).and_then(|product| product.checked_add(c)),
    };
    match total {
        Some(total) => (total / divisor, total % divisor),
        None => divide_wide(a, b, c, divisor),
    }
}

#[cold]
fn divide_wide(a: u64, b: u64, c: u64, divisor: u64) -> (u64, u64) {
    let (total, divisor) = (
        u128::from(a) * u128::from(b) + u128::from(c),
        u128::from(divisor),
    );
    (
        u64::try_from(total / divisor).unwrap_or(u64::MAX),
        (total % divisor) as u64,
    )
}
