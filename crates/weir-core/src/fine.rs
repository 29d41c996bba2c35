//! Costs that are finer than a budget counts. A token can cost a fraction of a millionth, and
//! rounding each request would add up.

use rustc_hash::FxHashMap;
use weir_policy::Amount;

const PER_MILLIONTH: u128 = 1_000_000;

/// In millionths of an [`Amount`]'s millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FineAmount(pub u128);

impl FineAmount {
    /// `units` is zero or more.
    pub fn from_f64(units: f64) -> Self {
        let units = units.min(Amount::MAX.as_f64());
        let fraction = (units.fract() * 1e12).round() as u64;
        Self(Self::from(Amount::units(units as u64)).0 + u128::from(fraction))
    }

    fn split(self) -> (Amount, u32) {
        let fine = self.min(Amount::MAX.into()).0;
        (
            Amount((fine / PER_MILLIONTH) as u64),
            (fine % PER_MILLIONTH) as u32,
        )
    }

    pub fn rounded(self) -> Amount {
        Self(self.0.saturating_add(PER_MILLIONTH / 2)).split().0
    }
}

impl From<Amount> for FineAmount {
    fn from(amount: Amount) -> Self {
        Self(u128::from(amount.0) * PER_MILLIONTH)
    }
}

/// What one worker's charges to each budget have left over, to be added to its next.
#[derive(Debug, Default)]
pub(crate) struct Remainders(FxHashMap<(u16, u64), u32>);

/// Forgetting a remainder costs its budget half a millionth at most.
const MOST_REMAINDERS: usize = 50_000;

impl Remainders {
    /// `budget` is a limit and a key, which is a keyed hash.
    pub fn round(&mut self, budget: (u16, u64), cost: FineAmount) -> Amount {
        let (whole, fraction) = cost.split();
        if fraction == 0 {
            return whole;
        }
        if self.0.len() >= MOST_REMAINDERS {
            self.0.clear();
        }
        let remainder = self.0.entry(budget).or_insert(PER_MILLIONTH as u32 / 2);
        let (carry, left) = FineAmount((*remainder + fraction).into()).split();
        *remainder = left;
        whole + carry
    }
}

impl std::fmt::Display for FineAmount {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (amount, fraction) = self.split();
        let mut fraction = amount.0 % Amount::ONE.0 * PER_MILLIONTH as u64 + u64::from(fraction);
        write!(out, "{}", amount.whole_units())?;
        if fraction == 0 {
            return Ok(());
        }
        let mut width = 12;
        while fraction.is_multiple_of(10) {
            (fraction, width) = (fraction / 10, width - 1);
        }
        write!(out, ".{fraction:0width$}")
    }
}
