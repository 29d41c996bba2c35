//! Quantities are integers, so that every host reaches the same verdict.

use serde::{Deserialize, Serialize};

/// A cost or a quota, in millionths of a unit. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Amount(pub u64);

impl Amount {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1_000_000);
    /// The most that a policy may state or a request may cost.
    pub const MAX: Self = Self::units(1_000_000_000_000);

    pub const fn units(units: u64) -> Self {
        Self(units.saturating_mul(Self::ONE.0))
    }

    /// The nearest amount, at most [`Self::MAX`]; `None` if negative or not a number.
    pub fn from_f64(units: f64) -> Option<Self> {
        (units >= 0.0).then(|| Self((units * 1e6).round() as u64).min(Self::MAX))
    }

    #[inline]
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    #[inline]
    pub fn whole_units(self) -> u64 {
        self.0 / Self::ONE.0
    }
}

/// A length of time in microseconds. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span(pub u64);

impl Span {
    pub const ZERO: Self = Self(0);
    pub const SECOND: Self = Self::secs(1);

    #[inline]
    pub const fn millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    #[inline]
    pub const fn secs(secs: u64) -> Self {
        Self(secs.saturating_mul(1_000_000))
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    #[inline]
    pub fn ceil_millis(self) -> u64 {
        self.0.div_ceil(1_000)
    }

    #[inline]
    pub fn ceil_secs(self) -> u64 {
        self.0.div_ceil(1_000_000)
    }
}

macro_rules! saturating_arithmetic {
    ($($unit:ident),*) => {$(
        impl std::ops::Add for $unit {
            type Output = Self;
            #[inline]
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl std::ops::AddAssign for $unit {
            #[inline]
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl std::ops::Sub for $unit {
            type Output = Self;
            #[inline]
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl std::ops::Mul<u64> for $unit {
            type Output = Self;
            #[inline]
            fn mul(self, times: u64) -> Self {
                Self(self.0.saturating_mul(times))
            }
        }

        impl std::iter::Sum for $unit {
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
                parts.fold(Self::ZERO, |sum, part| sum + part)
            }
        }
    )*};
}

saturating_arithmetic!(Amount, Span);

/// `amount` in every `period`. The period is never zero; an amount of zero refuses everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub amount: Amount,
    pub period: Span,
}

impl Rate {
    #[inline]
    pub fn per_second(self) -> f64 {
        self.amount.as_f64() / self.period.as_secs_f64()
    }
}

/// The length of a fixed window. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Window {
    Every(Span),
    /// Calendar months.
    Months(u32),
}
