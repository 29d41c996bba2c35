//! What an operator has granted a caller on top of its limit. Credit is spent before the plan's own
//! quota, the soonest to end first, and what it paid for never enters the budget's usage.

use serde::{Deserialize, Serialize};
use weir_core::Instant;
use weir_policy::{Amount, Span};

const MAX_CREDITS: usize = 256;
/// How long one is kept after it has ended, for the reports and refunds of what it paid for.
const GRACE: Span = Span::secs(86_400);

#[derive(Serialize, Deserialize)]
struct Credit {
    amount: Amount,
    spent: Amount,
    ends: Instant,
    /// Whether it ends with the fixed window, if that is sooner.
    is_for_window: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Credits {
    /// In order of their ends.
    rows: Vec<Credit>,
    /// What they have paid in the open fixed window.
    paid: Amount,
    /// What they could not pay. Being the latest spending, it is the first to be refunded.
    unpaid: Amount,
}

impl Credits {
    /// False if too many are running.
    pub fn add(
        &mut self,
        amount: Amount,
        ends: Instant,
        is_for_window: bool,
        now: Instant,
    ) -> bool {
        if self.rows.len() >= MAX_CREDITS {
            self.rows.retain(|it| it.ends > now && it.spent < it.amount);
        }
        let has_room = self.rows.len() < MAX_CREDITS;
        if has_room {
            let place = self.rows.partition_point(|it| it.ends <= ends);
            let spent = Amount::ZERO;
            let credit = Credit {
                amount,
                spent,
                ends,
                is_for_window,
            };
            self.rows.insert(place, credit);
            self.unpaid = Amount::ZERO;
        }
        has_room
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn usable(&self, now: Instant) -> impl Iterator<Item = &Credit> {
        let rows = self.rows.iter();
        rows.filter(move |it| it.ends > now && it.spent < it.amount)
    }

    pub fn left(&self, now: Instant) -> Amount {
        self.usable(now).map(|it| it.amount - it.spent).sum()
    }

    pub fn next_end(&self, now: Instant) -> Option<Instant> {
        Some(self.usable(now).next()?.ends)
    }

    pub fn paid(&self) -> Amount {
        self.paid
    }

    /// Pays what it can of a cost that was incurred `at`, and returns the rest.
    pub fn pay(&mut self, mut cost: Amount, at: Instant) -> Amount {
        for credit in self.rows.iter_mut().filter(|it| it.ends > at) {
            let part = cost.min(credit.amount - credit.spent);
            (credit.spent, self.paid, cost) = (credit.spent + part, self.paid + part, cost - part);
        }
        if !self.is_empty() {
            self.unpaid += cost;
        }
        cost
    }

    /// Takes back its part of a refund, and returns the plan's.
    pub fn refund(&mut self, amount: Amount) -> Amount {
        let unpaid = amount.min(self.unpaid);
        let mut rest = amount - unpaid;
        self.unpaid = self.unpaid - unpaid;
        for credit in self.rows.iter_mut().rev() {
            let part = rest.min(credit.spent);
            (credit.spent, self.paid, rest) = (credit.spent - part, self.paid - part, rest - part);
        }
        unpaid + rest
    }

    /// Makes what has been spent final.
    pub fn settle(&mut self) {
        for credit in &mut self.rows {
            (credit.amount, credit.spent) = (credit.amount - credit.spent, Amount::ZERO);
        }
        self.rows.retain(|credit| credit.amount > Amount::ZERO);
        (self.paid, self.unpaid) = Default::default();
    }

    pub fn end_window(&mut self) {
        self.settle();
        self.rows.retain(|credit| !credit.is_for_window);
    }

    pub fn prune(&mut self, now: Instant) {
        self.rows.retain(|credit| credit.ends + GRACE > now);
    }

    pub fn expires(&self) -> Instant {
        self.rows.last().map(|it| it.ends).unwrap_or_default()
    }
}
