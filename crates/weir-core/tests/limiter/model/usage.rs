//! How much of a budget is in use, worked out afresh from every charge. Where a kind has slack, the
//! answer is a range.

use weir_policy::{Amount, Span};

use super::policy::{COMMON_PERIOD, Kind, Terms};
use crate::rig::NEW_YEAR;

/// How much of a late tick a leaky bucket makes up for.
const LEAKY_SLACK: Span = Span::millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// To admit what does not fit beside this breaks the promise.
    Least,
    /// To refuse what fits beside this is wrong.
    Most,
}

#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub terms: Terms,
    pub admitted: Span,
    /// Later than `admitted` for the part of a cost that was above its reservation.
    pub at: Span,
    /// `None` for a request that met the budget and spent nothing.
    pub amount: Option<Amount>,
}

pub fn used(
    charges: impl Iterator<Item = Charge>,
    terms: Terms,
    now: Span,
    bound: Bound,
) -> Amount {
    let window = terms.period;
    let counts = |admitted: Span| match (terms.kind, bound) {
        (Kind::FixedWindow, _) => {
            (NEW_YEAR + admitted).0 / window.0 == (NEW_YEAR + now).0 / window.0
        }
        (Kind::SlidingWindow, Bound::Least) => admitted + window > now,
        (Kind::SlidingWindow, Bound::Most) => admitted + window + Span(window.0 / 16) > now,
        _ => true,
    };
    match terms.kind {
        Kind::TokenBucket | Kind::LeakyBucket => bucket_level(charges, terms, now, bound),
        _ => charges
            .filter(|it| counts(it.admitted))
            .flat_map(|it| it.amount)
            .sum(),
    }
}

/// A level at a time. Amounts are multiplied by [`COMMON_PERIOD`], so that nothing is rounded.
#[derive(Clone, Copy)]
struct Level {
    rate: u128,
    height: u128,
    at: Span,
}

impl Level {
    fn drained(self, rate: u128, now: Span) -> u128 {
        self.height
            .saturating_sub(rate * u128::from((now - self.at).0))
    }
}

fn rate_of(terms: Terms) -> u128 {
    (terms.rate.0 * (COMMON_PERIOD.0 / terms.period.0)).into()
}

/// Each rate has its own level, which is never below what the latest spending left. That drains at
/// one of the two rates, depending on when the budget was next looked at.
fn bucket_level(
    charges: impl Iterator<Item = Charge>,
    terms: Terms,
    now: Span,
    bound: Bound,
) -> Amount {
    let scale = u128::from(COMMON_PERIOD.0);
    let level_of = |levels: &[Level], latest: Option<Level>, rate: u128, at: Span| {
        let own = levels.iter().rfind(|level| level.rate == rate);
        let inherited = latest.map(|latest| match bound {
            Bound::Least => latest.drained(latest.rate.max(rate), at),
            Bound::Most if latest.rate == rate => latest.drained(rate, at),
            // What is carried over is rounded up to a millionth.
            Bound::Most if latest.height == 0 => 0,
            Bound::Most => Level {
                height: latest.height + scale,
                ..latest
            }
            .drained(latest.rate.min(rate), at),
        });
        own.map(|own| own.drained(rate, at))
            .max(inherited)
            .unwrap_or(0)
    };
    let (mut levels, mut latest, mut fastest) = (Vec::new(), None, rate_of(terms));
    for Charge {
        terms, at, amount, ..
    } in charges
    {
        let rate = rate_of(terms);
        let spent = u128::from(amount.unwrap_or_default().0) * scale;
        let height = level_of(&levels, latest, rate, at) + spent;
        let level = Level { rate, height, at };
        if amount.is_some() {
            latest = Some(level);
        }
        if amount.is_some() || bound == Bound::Most {
            levels.push(level);
        }
        fastest = fastest.max(rate);
    }
    let height = level_of(&levels, latest, rate_of(terms), now);
    let slack = match terms.kind {
        Kind::LeakyBucket => fastest * u128::from(LEAKY_SLACK.0),
        _ => 0,
    };
    Amount(match bound {
        Bound::Least => height.saturating_sub(slack) / scale,
        Bound::Most => height.div_ceil(scale),
    } as u64)
}
