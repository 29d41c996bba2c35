//! What a proxy knows of a budget that it leases.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, Span};

use crate::kind::{Env, Usage};
use crate::lease::account::Account;
use crate::lease::fallback::Fallback;
use crate::lease::past::PastLeases;
use crate::lease::terms::LeaseTerms;
use crate::time::Instant;
use crate::wire::{BILLED_PERIOD, QUOTA_LIFE, WANT_SPAN};

/// How far back demand is measured.
pub(super) const DEMAND_MEMORY: Span = Span(WANT_SPAN.0 / 2);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QuotaLease {
    pub(super) account: Account,
    /// The terms that it was granted under. While others are being asked for, it cannot be used.
    pub(super) kind: Option<Kind>,
    pub(super) is_switching: bool,
    /// Whether a request has had those very terms since the last ask.
    pub(super) is_kind_used: bool,
    /// What the fleet had spent or reserved at the last reply, and what the lease then held.
    pub(super) counted: Amount,
    pub(super) size: Amount,
    /// What an operator's grants added to the limit then.
    pub(super) extra: Amount,
    /// A fading sum of what was spent, as of its last use.
    pub(super) demand: f32,
    /// When more is free; for a fixed window, its end.
    pub(super) refills: Option<Instant>,
    /// A request admitted earlier belongs to a lease that has ended.
    pub(super) started: Instant,
    /// Spending since this time, up to this much, can be refunded without telling the ledger.
    pub(super) unsent: (Instant, Amount),
    pub(super) oldest_refund: Option<Instant>,
    /// What open reservations took without the ledger, and it was never charged. Refunding that
    /// would free what others have spent.
    pub(super) waived: Amount,
    /// How much of a shadow's spending the ledger has found to be over the limit.
    pub(super) excess: Amount,
    /// Spaces a leaky bucket's requests.
    pub(super) pacer: Option<Box<Usage>>,
    pub(super) fallback: Option<Box<Fallback>>,
    pub(super) past: PastLeases,
}

impl QuotaLease {
    pub(super) fn allowance(&self, terms: &LeaseTerms) -> Amount {
        terms.quota.amount + self.extra
    }

    /// What requests under these terms may spend without asking.
    pub(super) fn usable(&self, terms: &LeaseTerms) -> Amount {
        let is_valid = !self.is_switching
            && self
                .kind
                .as_ref()
                .is_some_and(|kind| terms.allows_lease_under(kind));
        if is_valid {
            self.account.available()
        } else {
            Amount::ZERO
        }
    }

    /// What the algorithm has forgotten since the last reply.
    fn recovered(&self, terms: &LeaseTerms, now: Instant) -> Amount {
        let (age, quota) = (now - self.account.renewed, terms.quota);
        match terms.kind {
            Kind::FixedWindow { .. } => Amount::ZERO,
            Kind::SlidingWindow { window, .. } if age < window => Amount::ZERO,
            // Whole units only: a request that reserved more than the ledger has would be denied.
            Kind::TokenBucket { .. } => Amount::units(
                (quota.amount.as_f64() * age.0 as f64 / quota.period.0.max(1) as f64) as u64,
            ),
            // The ledger knows only a leaky bucket's slack, which says little of its period.
            _ => Amount(u64::MAX),
        }
    }

    /// What the fleet has spent or reserved, as far as is known here.
    pub(super) fn counted(&self, terms: &LeaseTerms, now: Instant) -> Amount {
        let (totals, told) = (
            &self.account.balance.totals,
            &self.account.balance.acknowledged,
        );
        let spent = (totals.spent - told.spent) + self.unbacked();
        self.counted + spent - (totals.refunded - told.refunded) - self.recovered(terms, now)
    }

    /// The most that the fleet can have left outside this lease.
    pub(super) fn free(&self, terms: &LeaseTerms, now: Instant) -> Amount {
        let uncounted = self.allowance(terms) - self.counted(terms, now) - self.usable(terms);
        let (totals, told) = (
            &self.account.balance.totals,
            &self.account.balance.acknowledged,
        );
        match self.kind == Some(terms.kind) && self.account.is_known() {
            true => {
                let returned =
                    (totals.consumed - told.consumed) + (totals.refunded - told.refunded);
                uncounted.min(
                    self.account.free + returned + self.recovered(terms, now)
                        - (totals.spent - told.spent),
                )
            }
            false => uncounted,
        }
    }

    /// What was admitted without the ledger, and is not yet in the lease's totals.
    pub(super) fn unbacked(&self) -> Amount {
        self.fallback
            .as_ref()
            .map(|it| it.unreported)
            .unwrap_or_default()
    }

    pub(super) fn back_spending(&mut self, terms: &LeaseTerms) {
        let Some(fallback) = &mut self.fallback else {
            return;
        };
        let unreported = std::mem::take(&mut fallback.unreported);
        let totals = &mut self.account.balance.totals;
        // A bucket owes no more than it holds.
        let owed = match terms.traits().repays_debt {
            true => unreported.min(terms.quota.amount),
            false => unreported,
        };
        totals.spent += owed;
        self.waived = (self.waived + (unreported - owed)).min(totals.open());
    }

    pub(super) fn new_fallback(&self, terms: &LeaseTerms, env: &Env<'_>) -> Fallback {
        let is_fresh = self.account.is_known() && env.now - self.account.renewed <= QUOTA_LIFE;
        Fallback::new(terms, env, self.free(terms, env.now), is_fresh)
    }

    pub(super) fn demand(&self, now: Instant) -> f32 {
        let memory = DEMAND_MEMORY.0 as f32;
        self.demand * memory / (memory + (now - self.account.last_used).0 as f32)
    }

    /// Starts another lease, as when a fixed window has ended.
    pub(super) fn start_again(&mut self, terms: &LeaseTerms, at: Instant) {
        self.back_spending(terms);
        let balance = std::mem::take(&mut self.account.balance);
        // Another proxy may have had the window extended, so that it has not ended after all.
        if terms.quota.period >= BILLED_PERIOD || terms.kind.starts().is_some() {
            self.past.add(self.started, balance);
        }
        let account = &mut self.account;
        (account.denial, account.in_flight, account.free) = (None, None, terms.quota.amount);
        (self.counted, self.size, self.excess, self.extra) = Default::default();
        (self.refills, self.oldest_refund, self.fallback) = (None, None, None);
        (self.started, self.unsent) = (at, (at, Amount::ZERO));
    }
}
