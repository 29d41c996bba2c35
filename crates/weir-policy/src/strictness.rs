//! Whether one of a limit's sets of terms admits more than another.

use crate::{CostRange, Kind, Price};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// In some respect, and looser in none.
    Tighter,
    /// In some respect, and tighter in none.
    Looser,
    /// Both, or neither.
    Mixed,
}

/// What a request is held to under one limit.
#[derive(Clone, Copy, Debug)]
pub struct EffectiveTerms {
    /// `None` if it is unlimited.
    pub kind: Option<Kind>,
    pub price: Price,
    pub cost_range: CostRange,
}

impl EffectiveTerms {
    pub fn compared_with(&self, other: &Self) -> Strictness {
        let (ours, theirs) = match (self.kind, other.kind) {
            (None, _) => return Strictness::Looser,
            (_, None) => return Strictness::Tighter,
            (Some(ours), Some(theirs)) => (ours.allowances(), theirs.allowances()),
        };
        let mut is_tighter = ours.iter().zip(&theirs).any(|(ours, theirs)| ours < theirs);
        let mut is_looser = ours.iter().zip(&theirs).any(|(ours, theirs)| ours > theirs);

        if self.price != other.price {
            let (ours, theirs) = (self.cost_range, other.cost_range);
            is_looser |= ours.least < theirs.most;
            // A cost that starts lower is a discount, even if it may end higher.
            is_tighter |= ours.most > theirs.least && ours.estimate >= theirs.estimate;
        }
        match (is_tighter, is_looser) {
            (true, false) => Strictness::Tighter,
            (false, true) => Strictness::Looser,
            _ => Strictness::Mixed,
        }
    }
}
