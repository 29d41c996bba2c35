//! A sliding window in constant space. Spending is grouped into slices, and a slice leaves the
//! window with its newest request: never early, and at most one slice late.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_policy::{Amount, Span};

use super::{Algorithm, Receipt, Spending, Wait, never_fits, window_gap};
use crate::time::Instant;

const SLICES: u64 = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Slice {
    newest: Instant,
    spent: Amount,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sliding {
    /// Oldest first.
    slices: SmallVec<[Slice; 3]>,
    #[serde(skip)]
    limit: Amount,
    #[serde(skip)]
    window: Span,
}

impl Sliding {
    pub fn advance(&mut self, limit: Amount, window: Span, now: Instant) {
        (self.limit, self.window) = (limit, window);
        self.slices.retain(|slice| slice.newest + window > now);
    }

    fn slice_number(&self, at: Instant) -> u64 {
        at.0 / (self.window.0 / SLICES).max(1)
    }
}

impl Algorithm for Sliding {
    fn capacity(&self) -> Amount {
        self.limit
    }

    fn used(&self) -> Amount {
        self.slices.iter().map(|slice| slice.spent).sum()
    }

    fn wait(&self, cost: Amount, ahead: Amount, now: Instant) -> Wait {
        if never_fits(cost, self.limit) {
            return Wait::Never;
        }
        // Each whole limit's worth that is ahead takes a whole window.
        let later_windows = (ahead + cost).0.saturating_sub(1) / self.limit.0;
        let needed = ahead + cost - self.limit * later_windows;
        let mut excess = self.used() + needed - self.limit;
        let mut fits = now;
        for slice in &self.slices {
            if excess == Amount::ZERO {
                break;
            }
            excess = excess - slice.spent;
            fits = slice.newest + self.window;
        }
        match (fits - now) + self.window * later_windows {
            Span::ZERO => Wait::None,
            span => Wait::Exact(span),
        }
    }

    fn spend(&mut self, spending: &Spending) -> u64 {
        let last = self.slices.last().map(|slice| slice.newest);
        let newest = spending.now.max(last.unwrap_or_default());
        let number = self.slice_number(newest);
        let mut spent = spending.cost;
        if last.is_some_and(|last| self.slice_number(last) == number) {
            spent += self
                .slices
                .pop()
                .map(|slice| slice.spent)
                .unwrap_or_default();
        }
        self.slices.push(Slice { newest, spent });
        number
    }

    fn resettle(&mut self, receipt: Receipt, from: Amount, to: Amount) {
        let admitted = self
            .slices
            .iter()
            .position(|s| self.slice_number(s.newest) == receipt.mark);
        if let Some(slice) = admitted.and_then(|index| self.slices.get_mut(index)) {
            slice.spent = slice.spent + to - from;
        }
    }

    /// From the oldest slices, which errs towards refusing.
    fn credit(&mut self, mut amount: Amount, age: Span) {
        for slice in self.slices.iter_mut().filter(|_| age < self.window) {
            (slice.spent, amount) = (slice.spent - amount, amount - slice.spent);
        }
    }

    fn gap(&self, cost: Amount) -> Span {
        window_gap(self.window, cost, self.limit)
    }

    fn idle_at(&self) -> Instant {
        self.slices
            .last()
            .map(|slice| slice.newest + self.window)
            .unwrap_or_default()
    }
}
