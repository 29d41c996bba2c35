//! A sliding window in constant space. Spending is grouped into slices, and a slice leaves the
//! window with its newest request: never early, and at most one slice late.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_policy::{Amount, Span};

use super::algorithm::{
    Algorithm, Demand, Env, Quota, Receipt, Traits, Wait, never_fits, window_gap,
};
use crate::encoding::append;
use crate::time::Instant;

/// The limit and the window.
type Terms = (Amount, Span);

const SLICES: u64 = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Slice {
    newest: Instant,
    spent: Amount,
}

type Slices = SmallVec<[Slice; SLICES as usize + 2]>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sliding {
    latest: Option<Slice>,
    /// The slices before it, oldest first. They stay encoded, since most requests need only the
    /// first of them and their sum.
    #[serde(with = "serde_bytes")]
    earlier: Vec<u8>,
    spent_earlier: Amount,
}

fn slice_number(window: Span, at: Instant) -> u64 {
    at.0 / (window.0 / SLICES).max(1)
}

impl Sliding {
    /// Oldest first.
    fn slices(&self) -> impl Iterator<Item = Slice> + use<'_> {
        let (mut rest, mut latest) = (self.earlier.as_slice(), self.latest);
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return latest.take();
            }
            let slice;
            (slice, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(slice)
        })
    }

    fn edit(&mut self, change: impl FnOnce(&mut Slices)) {
        let mut slices = self.slices().collect();
        change(&mut slices);
        self.latest = slices.pop();
        self.spent_earlier = slices.iter().map(|slice| slice.spent).sum();
        self.earlier.clear();
        for slice in &slices {
            append(slice, &mut self.earlier);
        }
    }

    /// Changes the slice of this number, and says whether there is one.
    fn change_slice(&mut self, window: Span, number: u64, change: impl FnOnce(&mut Slice)) -> bool {
        let position = |slice: &Slice| slice_number(window, slice.newest).cmp(&number);
        match self.latest.as_ref().map(position) {
            Some(std::cmp::Ordering::Equal) => self.latest.as_mut().map(change).is_some(),
            Some(std::cmp::Ordering::Greater) => {
                let index = self.slices().position(|slice| position(&slice).is_eq());
                index
                    .map(|index| self.edit(|slices| change(&mut slices[index])))
                    .is_some()
            }
            _ => false,
        }
    }
}

impl Algorithm for Sliding {
    type Terms = Terms;

    fn traits(&(amount, period): &Terms) -> Traits {
        Traits {
            quota: Some(Quota {
                amount,
                period,
                is_regular: true,
            }),
            ..Traits::default()
        }
    }

    fn unused(_: &Terms) -> Self {
        Self::default()
    }

    fn advance(&mut self, &(_, window): &Terms, env: &Env<'_>) {
        let counts = |slice: &Slice| slice.newest + window > env.now;
        if self.slices().next().is_some_and(|oldest| !counts(&oldest)) {
            self.edit(|slices| slices.retain(|slice| counts(slice)));
        }
    }

    fn capacity(&self, &(limit, _): &Terms) -> Amount {
        limit
    }

    fn used(&self, _: &Terms, _: &Env<'_>) -> Amount {
        self.spent_earlier + self.latest.map(|slice| slice.spent).unwrap_or_default()
    }

    fn wait(&self, terms: &Terms, env: &Env<'_>, demand: &Demand) -> Wait {
        let (&(limit, window), &Demand { cost, ahead, .. }, now) = (terms, demand, env.now);
        if never_fits(cost, limit) {
            return Wait::Never;
        }
        // Each whole limit's worth that is ahead takes a whole window.
        let later_windows = (ahead + cost).0.saturating_sub(1) / limit.0;
        let needed = ahead + cost - limit * later_windows;
        let mut excess = self.used(terms, env) + needed - limit;
        let (mut fits, mut slices) = (now, self.slices());
        while excess > Amount::ZERO
            && let Some(slice) = slices.next()
        {
            excess = excess - slice.spent;
            fits = slice.newest + window;
        }
        match (fits - now) + window * later_windows {
            Span::ZERO => Wait::None,
            span => Wait::Exact(span),
        }
    }

    fn spend(&mut self, &(_, window): &Terms, env: &Env<'_>, demand: &Demand) -> u64 {
        let last = self.latest.map(|slice| slice.newest).unwrap_or_default();
        let (newest, spent) = (env.now.max(last), demand.cost);
        let number = slice_number(window, newest);
        let add = |slice: &mut Slice| (slice.newest, slice.spent) = (newest, slice.spent + spent);
        if !self.change_slice(window, number, add)
            && let Some(closed) = self.latest.replace(Slice { newest, spent })
        {
            append(&closed, &mut self.earlier);
            self.spent_earlier += closed.spent;
        }
        number
    }

    fn settle(
        &mut self,
        &(_, window): &Terms,
        _: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    ) {
        self.change_slice(window, receipt.mark, |slice| {
            slice.spent = slice.spent + to - from
        });
    }

    /// From the oldest slices that it may be in, which errs towards refusing.
    fn credit(&mut self, &(_, window): &Terms, env: &Env<'_>, mut amount: Amount, age: Span) {
        // A slice more, since word of the refund may have been slow to come.
        let reach = age + Span(window.0 / SLICES);
        if age < window {
            self.edit(|slices| {
                for slice in slices
                    .iter_mut()
                    .filter(|slice| slice.newest + reach >= env.now)
                {
                    (slice.spent, amount) = (slice.spent - amount, amount - slice.spent);
                }
            });
        }
    }

    fn gap(&self, &(limit, window): &Terms, cost: Amount) -> Span {
        window_gap(window, cost, limit)
    }

    fn idle_at(&self, &(_, window): &Terms, _: &Env<'_>) -> Instant {
        self.latest
            .map(|slice| slice.newest + window)
            .unwrap_or_default()
    }
}
