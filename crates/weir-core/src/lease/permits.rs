//! A lease on a bulkhead: permits that are used here again and again, until they are handed back.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, OnFailure, Span};

use super::account::{Account, Asking, Lease, Upkeep};
use super::terms::LeaseTerms;
use crate::kind::{
    Algorithm, Demand, Env, Observation, Permits, Receipt, Traits, Wait, never_fits,
};
use crate::time::Instant;
use crate::wire::{Ask, Grant};

/// Often, because only a reply can tell this proxy that others want its permits.
const RENEWAL: Span = Span::millis(450);
/// How long after turning a request away the proxy keeps permits that fall free.
const PRESSURE: Span = Span::millis(250);
const SOON: Span = Span::millis(20);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PermitLease {
    account: Account,
    permits: Permits,
    /// That of the latest request.
    limit: Option<Amount>,
    keep: Option<Amount>,
    /// The most in use since the last ask.
    peak: Amount,
    pressed_until: Instant,
}

impl PermitLease {
    fn usable(&self) -> Amount {
        self.account
            .available()
            .min(self.keep.unwrap_or(Amount::MAX))
    }

    fn is_closed(&self, now: Instant) -> bool {
        let is_told = !self.account.balance.has_news() || now >= self.account.valid_until;
        self.account.available() + self.permits.held() == Amount::ZERO && is_told
    }

    fn is_pressed(&self, now: Instant) -> bool {
        now < self.pressed_until
    }

    /// Spare permits must be a small part of all that are spare, or a caller who moves to another
    /// proxy would be refused by its own finished request.
    fn most_spare(&self, env: &Env<'_>) -> Amount {
        let spare = self.account.free + (self.account.available() - self.permits.held());
        let (unit, proxies) = (
            self.account.unit.max(Amount(1)),
            u64::from(env.ledger.other_proxies) + 1,
        );
        unit * (spare.0 / (4 * proxies) / unit.0)
    }

    fn fair_to_hold(&self, env: &Env<'_>) -> Amount {
        let in_use = self.permits.held();
        let unpressed = in_use + self.most_spare(env);
        in_use.max(if self.is_pressed(env.now) {
            self.usable()
        } else {
            self.usable().min(unpressed)
        })
    }
}

impl Algorithm for PermitLease {
    type Terms = LeaseTerms;

    fn traits(terms: &LeaseTerms) -> Traits {
        terms.traits()
    }

    fn unused(_: &LeaseTerms) -> Self {
        Self::default()
    }

    fn advance(&mut self, terms: &LeaseTerms, env: &Env<'_>) {
        self.account.advance(env.now);
        self.permits.advance(&terms.quota.amount, env);
    }

    fn capacity(&self, terms: &LeaseTerms) -> Amount {
        terms.quota.amount
    }

    fn used(&self, terms: &LeaseTerms, env: &Env<'_>) -> Amount {
        let in_use = self.permits.held();
        if !self.account.is_known() || self.account.is_cut_off(env) {
            return in_use;
        }
        in_use.max(terms.quota.amount - self.account.free - (self.usable() - in_use))
    }

    fn wait(&self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        let Demand { cost, ahead, .. } = *demand;
        let needed = self.permits.held() + ahead + cost;
        if never_fits(cost, terms.quota.amount) {
            return Wait::Never;
        }
        if needed <= self.usable() {
            return Wait::None;
        }
        if !self.account.is_cut_off(env) {
            // A permit may be on its way back from another proxy, so one denial proves nothing.
            let is_overdue = env.ledger.overdue_since.is_some();
            let is_short = self.is_pressed(env.now)
                || needed > terms.quota.amount
                || terms.has_queue
                || terms.is_shadow;
            return match self.account.denial_of(cost) {
                Some(denial) if is_short => Wait::Estimate(Some(denial.retry - env.now)),
                _ if is_overdue => Wait::Estimate(None),
                _ => Wait::Lease,
            };
        }
        let share = Amount(terms.quota.amount.0 / (u64::from(env.ledger.other_proxies) + 1));
        match terms.on_failure {
            OnFailure::Open => Wait::None,
            OnFailure::Share if needed <= share.max(cost) => Wait::None,
            OnFailure::Share => Wait::Estimate(None),
            OnFailure::Closed => Wait::Unreachable,
        }
    }

    fn refill(&self, _: &LeaseTerms, _: &Env<'_>) -> Span {
        Span::ZERO
    }

    fn spend(&mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> u64 {
        self.permits.spend(&terms.quota.amount, env, demand);
        self.limit = Some(terms.quota.amount);
        self.account.note_use(env.now, demand.cost);
        self.peak = self.peak.max(self.permits.held());
        0
    }

    fn settle(
        &mut self,
        terms: &LeaseTerms,
        env: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    ) {
        self.permits
            .settle(&terms.quota.amount, env, receipt, from, to);
    }

    fn observe(&mut self, terms: &LeaseTerms, env: &Env<'_>, receipt: Receipt, seen: &Observation) {
        self.permits
            .observe(&terms.quota.amount, env, receipt, seen);
    }

    fn gap(&self, terms: &LeaseTerms, cost: Amount) -> Span {
        self.account
            .widen(self.permits.gap(&terms.quota.amount, cost))
    }

    fn idle_at(&self, terms: &LeaseTerms, env: &Env<'_>) -> Instant {
        let asked = self.account.in_flight.map(|ask| ask.0).unwrap_or_default();
        self.permits
            .idle_at(&terms.quota.amount, env)
            .max(self.account.valid_until)
            .max(asked)
    }

    fn is_pinned(&self, _: &LeaseTerms, env: &Env<'_>) -> bool {
        self.account.in_flight.is_some() || !self.is_closed(env.now)
    }
}

impl Lease for PermitLease {
    fn upkeep(&self, _: &LeaseTerms, env: &Env<'_>) -> Upkeep {
        let account = &self.account;
        if self.is_closed(env.now) {
            Upkeep::Closed
        } else if let Some((timeout, _)) = account.in_flight {
            Upkeep::Watch(timeout)
        } else if account.available() > self.fair_to_hold(env)
            || account.available() < self.permits.held()
        {
            Upkeep::Renew(Span::ZERO)
        } else if env.now - account.renewed >= RENEWAL {
            Upkeep::Renew(SOON)
        } else {
            Upkeep::Watch(account.renewed + RENEWAL)
        }
    }

    fn ask(&mut self, terms: &LeaseTerms, env: &Env<'_>, asking: &Asking) -> Ask {
        let (held, waiting) = (self.permits.held(), asking.need + asking.queued);
        let peak = std::mem::replace(&mut self.peak, held).max(held + waiting);
        let want = if self.is_pressed(env.now) {
            peak * 2
        } else {
            peak + Amount(peak.0 / 2)
        };
        let unit = self.account.unit.max(Amount(1));
        // More would only be handed back at once.
        let want = if self.is_pressed(env.now) {
            want
        } else {
            want.min(self.most_spare(env) + held + waiting)
        };
        let kept = self
            .fair_to_hold(env)
            .min(unit * want.0.div_ceil(unit.0))
            .max(self.usable().min(held + waiting))
            .max(held);
        self.account.balance.keep(kept);
        self.limit = Some(terms.quota.amount);
        let ask = self.account.ask(terms, terms.kind, env.now, asking);
        Ask {
            in_use: held,
            need: held + ask.need,
            want,
            ..ask
        }
    }

    fn account(&mut self) -> &mut Account {
        &mut self.account
    }

    fn kind(&self) -> Option<Kind> {
        self.limit.map(|limit| Kind::Concurrency { limit })
    }

    fn receive(
        &mut self,
        terms: &LeaseTerms,
        env: &Env<'_>,
        ask: &Ask,
        sent: Instant,
        grant: &Grant,
    ) -> u64 {
        if ask.lease == self.account.balance.id {
            self.account.receive(env.now, ask, sent, grant);
            self.keep = grant.keep;
            if terms.has_queue && ask.need > ask.in_use && self.usable() < ask.need {
                self.note_refusal(env.now);
            }
        }
        0
    }

    fn note_refusal(&mut self, now: Instant) {
        self.pressed_until = now + PRESSURE;
    }
}
