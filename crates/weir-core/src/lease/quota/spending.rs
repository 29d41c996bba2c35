//! Deciding from a lease on quota.

use weir_policy::{Amount, OnFailure, Span};

use super::state::QuotaLease;
use crate::kind::{
    Algorithm, Demand, Env, Receipt, Traits, Usage, Wait, never_fits, share_of, window_gap,
};
use crate::lease::account::LONGEST_DENIAL;
use crate::lease::terms::LeaseTerms;
use crate::time::Instant;

/// How long a lease outlives its last use, so that its demand is remembered.
const MEMORY: Span = Span::secs(5);
/// How long, beyond the limit's own period, spending waits for a ledger to report it to.
const NEWS_MEMORY: Span = Span::secs(3600);

impl QuotaLease {
    /// The wait that the fleet's last figure gives. Without a new one, it can only be longer.
    fn wait_by_figure(&self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        let short =
            self.counted(terms, env.now) + demand.ahead + demand.cost - self.allowance(terms);
        Wait::Exact(match self.refills {
            _ if short == Amount::ZERO => return Wait::None,
            Some(end) if terms.is_fixed() => end - env.now,
            _ => share_of(terms.quota.period, short, terms.quota.amount),
        })
    }

    /// For a cost above the limit. Only a recent word from the ledger rules out a grant that covers it.
    #[cold]
    fn wait_for_grant(&self, terms: &LeaseTerms, env: &Env<'_>) -> Wait {
        let account = &self.account;
        let is_known = account.is_known() && env.now - account.renewed < LONGEST_DENIAL;
        match terms.is_long() && !terms.goes_by_figure() && !is_known && !account.is_cut_off(env) {
            true => Wait::Lease,
            false => Wait::Never,
        }
    }

    #[cold]
    fn wait_without_ledger(&self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        let fallback = match terms.on_failure {
            OnFailure::Open => return Wait::None,
            OnFailure::Closed => return Wait::Unreachable,
            OnFailure::Share => self.fallback.as_deref().cloned(),
        };
        let fallback = fallback.unwrap_or_else(|| self.new_fallback(terms, env));
        match (
            fallback.wait(terms, env, demand),
            self.wait_by_figure(terms, env, demand),
        ) {
            // The limit itself is spent, and the ledger would say the same.
            (_, spent @ Wait::Exact(_)) if terms.is_fixed() => spent,
            // The shortage is only this proxy's, and ends when the ledger is back.
            (Wait::Exact(span), _) if terms.is_long() => Wait::Estimate(Some(span)),
            (wait, _) => wait,
        }
    }

    /// Says whether the fallback took it.
    fn take(&mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> bool {
        let from_lease = demand.cost.min(self.usable(terms));
        if from_lease < demand.cost && self.account.is_cut_off(env) {
            self.take_without_ledger(terms, env, demand);
            return true;
        }
        let totals = &mut self.account.balance.totals;
        totals.consumed += from_lease;
        totals.spent += demand.cost;
        if terms.has_refunds {
            self.unsent.1 += from_lease;
        }
        false
    }

    #[cold]
    fn take_without_ledger(&mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) {
        let fallback = self.fallback.take();
        let mut fallback = fallback.unwrap_or_else(|| Box::new(self.new_fallback(terms, env)));
        fallback.spend(terms, env, demand);
        if terms.is_fixed() && self.refills.is_none() {
            let (window, left) = fallback.window(terms, env);
            (self.account.balance.window, self.refills) = (window, Some(env.now + left));
        }
        self.fallback = Some(fallback);
    }

    fn refund(&mut self, terms: &LeaseTerms, amount: Amount, admitted: Instant) {
        // Taking back later spending in place of this would date it too early, unless dates do not matter.
        let is_unsent = admitted >= self.unsent.0 || terms.is_fixed();
        let taken_back = if is_unsent {
            amount.min(self.unsent.1)
        } else {
            Amount::ZERO
        };
        let totals = &mut self.account.balance.totals;
        self.unsent.1 = self.unsent.1 - taken_back;
        (totals.spent, totals.consumed) = (totals.spent - taken_back, totals.consumed - taken_back);
        if amount > taken_back {
            totals.refunded += amount - taken_back;
            self.oldest_refund = Some(
                self.oldest_refund
                    .map_or(admitted, |oldest| oldest.min(admitted)),
            );
            self.account.denial = None;
        }
    }
}

impl Algorithm for QuotaLease {
    type Terms = LeaseTerms;

    fn traits(terms: &LeaseTerms) -> Traits {
        terms.traits()
    }

    fn unused(_: &LeaseTerms) -> Self {
        Self::default()
    }

    fn advance(&mut self, terms: &LeaseTerms, env: &Env<'_>) {
        self.account.advance(env.now);
        if let Some(end) = self
            .refills
            .filter(|end| terms.is_fixed() && *end <= env.now)
        {
            self.start_again(terms, end);
            // Nobody had spent anything of the new window when it began.
            self.account.renewed = if self.account.is_known() {
                end
            } else {
                Instant::default()
            };
        }
        if terms.is_leaky() {
            let pacer = self
                .pacer
                .get_or_insert_with(|| Box::new(Usage::unused(&terms.local)));
            pacer.advance(&terms.local, env);
        }
        if let Some(fallback) = &mut self.fallback {
            fallback.advance(terms, env);
        }
    }

    fn capacity(&self, terms: &LeaseTerms) -> Amount {
        self.allowance(terms)
    }

    fn used(&self, terms: &LeaseTerms, env: &Env<'_>) -> Amount {
        self.counted(terms, env.now)
    }

    fn room(&self, terms: &LeaseTerms, env: &Env<'_>) -> Amount {
        let usable = self.usable(terms);
        match terms.goes_by_figure() {
            true => self.remaining(terms, env),
            // A bucket has always refilled a little since, and asking for that too would never end.
            false if usable > Amount::ZERO && self.account.denial.is_some() => usable,
            false => self.free(terms, env.now) + usable,
        }
    }

    fn wait(&self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        let paced = match &self.pacer {
            Some(pacer) => pacer.wait(&terms.local, env, demand),
            None if never_fits(demand.cost, self.allowance(terms)) => {
                return self.wait_for_grant(terms, env);
            }
            None => Wait::None,
        };
        let short = demand.ahead + demand.cost.max(Amount(1)) - self.usable(terms);
        if short == Amount::ZERO || paced == Wait::Never {
            return paced;
        }
        if self.account.is_cut_off(env) {
            return self.wait_without_ledger(terms, env, demand);
        }
        if terms.goes_by_figure() {
            return self.wait_by_figure(terms, env, demand);
        }
        let denial = self
            .account
            .denial_of(demand.cost)
            .filter(|_| self.kind == Some(terms.kind));
        let Some(denial) = denial else {
            // One that has had its time lost every grant to other workers.
            return env
                .ledger
                .overdue_since
                .map_or(Wait::Lease, |_| Wait::Estimate(None));
        };
        let (further, quota) = (short - denial.unit, terms.quota);
        let further = match terms.is_fixed() {
            true => quota.period * (further.0 / quota.amount.0.max(1)),
            false => share_of(quota.period, further, quota.amount),
        };
        Wait::Exact((denial.retry - env.now) + further)
    }

    fn soonest(&self, terms: &LeaseTerms, env: &Env<'_>) -> Option<Span> {
        // A denial is of one cost, and a lease that serves some requests may be short for this one.
        let denial = self.account.denial.filter(|_| !terms.goes_by_figure())?;
        Some(denial.soonest? - env.now)
    }

    fn refill(&self, _: &LeaseTerms, env: &Env<'_>) -> Span {
        self.refills.map(|at| at - env.now).unwrap_or_default()
    }

    fn spend(&mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> u64 {
        if let Some(pacer) = &mut self.pacer {
            pacer.spend(&terms.local, env, demand);
        }
        // A lease also serves a higher limit, and is renewed under that once nobody has the lower.
        if self.kind.is_none()
            || terms.is_shadow
            || (!self.is_kind_used && self.usable(terms) > Amount::ZERO)
        {
            self.kind = Some(terms.kind);
        }
        self.is_kind_used |= self.kind == Some(terms.kind);
        self.demand = self.demand(env.now) + demand.cost.0 as f32;
        self.account.note_use(env.now, demand.cost);
        if demand.is_reservation {
            self.account.balance.totals.reserved += demand.cost;
        }
        env.now.max(self.started).0 << 1 | u64::from(self.take(terms, env, demand))
    }

    fn settle(
        &mut self,
        terms: &LeaseTerms,
        env: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    ) {
        let (admitted, was_unbacked) = (Instant(receipt.mark >> 1), receipt.mark & 1 == 1);
        let settled = if receipt.is_open { from } else { Amount::ZERO };
        if let Some(pacer) = &mut self.pacer {
            pacer.settle(
                &terms.local,
                env,
                Receipt {
                    mark: admitted.0,
                    ..receipt
                },
                from,
                to,
            );
        }
        if admitted < self.started {
            if let Some(past) = self.past.of_request(admitted) {
                past.totals.settled += settled;
                past.totals.spent += to - from;
                past.totals.refunded += from - to;
            }
            return;
        }
        self.account.balance.totals.settled += settled;
        if to > from {
            self.demand += (to - from).0 as f32;
            self.take(terms, env, &Demand::of(to - from));
        } else if to < from {
            let fallback = self.fallback.as_mut().filter(|_| was_unbacked);
            let taken_back =
                fallback.map(|it| it.refund(terms, env, from - to, env.now - admitted));
            let refund = from - to - taken_back.unwrap_or_default();
            let waived = if was_unbacked {
                refund.min(self.waived)
            } else {
                Amount::ZERO
            };
            self.waived = self.waived - waived;
            self.refund(terms, refund - waived, admitted);
        }
        self.waived = self.waived.min(self.account.balance.totals.open());
    }

    fn gap(&self, terms: &LeaseTerms, cost: Amount) -> Span {
        self.account
            .widen(window_gap(terms.quota.period, cost, terms.quota.amount))
    }

    fn idle_at(&self, terms: &LeaseTerms, env: &Env<'_>) -> Instant {
        let account = &self.account;
        // What the fleet has left is worth knowing, should the ledger be lost.
        let known = self
            .refills
            .filter(|_| terms.is_fixed())
            .unwrap_or(account.renewed + terms.quota.period);
        let mut idle_at = known.max(account.last_used + MEMORY);
        if self.is_pinned(terms, env) {
            idle_at = idle_at.max(account.last_used.max(account.renewed) + terms.quota.period)
                + NEWS_MEMORY;
        }
        let others = [
            account.in_flight.map(|ask| ask.0),
            self.pacer.as_ref().map(|it| it.idle_at(&terms.local, env)),
            self.fallback.as_ref().map(|it| it.idle_at(terms, env)),
        ];
        others.into_iter().flatten().fold(idle_at, Instant::max)
    }

    fn is_pinned(&self, _: &LeaseTerms, _: &Env<'_>) -> bool {
        let balance = &self.account.balance;
        self.account.in_flight.is_some()
            || self.account.unanswered.is_some()
            || balance.available() + balance.totals.open() + self.unbacked() > Amount::ZERO
            || balance.has_news()
            || !self.past.is_empty()
    }
}
