//! Whether one of a limit's sets of terms admits more than another.

use crate::{Limit, Override};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// In some respect, and looser in none.
    Tighter,
    /// In some respect, and tighter in none.
    Looser,
    /// Both, or neither.
    Mixed,
}

impl Limit {
    /// How `own` compares with `other`, or with the limit's own terms if that is `None`.
    pub fn strictness(&self, own: &Override, other: Option<&Override>) -> Strictness {
        if own.unlimited {
            return Strictness::Looser;
        }
        if other.is_some_and(|other| other.unlimited) {
            return Strictness::Tighter;
        }
        let allowances = |kind: Option<_>| kind.unwrap_or(self.kind).allowances();
        let (ours, theirs) = (
            allowances(own.kind),
            allowances(other.and_then(|it| it.kind)),
        );
        let mut is_tighter = ours.iter().zip(&theirs).any(|(ours, theirs)| ours < theirs);
        let mut is_looser = ours.iter().zip(&theirs).any(|(ours, theirs)| ours > theirs);

        let price = |price: Option<_>| price.unwrap_or(self.price);
        if price(own.price) != price(other.and_then(|it| it.price)) {
            let (ours, theirs) = (
                own.cost_range,
                other.map_or(self.cost_range, |it| it.cost_range),
            );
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
