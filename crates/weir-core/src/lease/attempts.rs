//! A lease on attempts, for a kind that counts failures. The ledger lends each attempt as it is
//! needed, and holds its place until the proxy reports how it went.
//!
//! In the lease's totals, `spent` is the failures, and `refunded` is those before the latest success.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, OnFailure, Span};

use super::account::{Account, Asking, Lease, Upkeep};
use super::terms::LeaseTerms;
use crate::kind::{
    Algorithm, Demand, Env, Observation, Outcome, Permits, Receipt, Terms, Traits, Usage, Wait,
};
use crate::time::Instant;
use crate::wire::{Ask, Grant, QUOTA_LIFE};

const RENEWAL: Span = Span(QUOTA_LIFE.0 / 3);
/// For this long after turning a request away, the proxy holds no other to see if room comes.
const PRESSURE: Span = Span::millis(250);
/// How long, beyond the limit's own window, an outcome waits for a ledger to report it to.
const NEWS_MEMORY: Span = Span::secs(3600);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AttemptLease {
    account: Account,
    in_flight: Permits,
    /// The terms of the latest request.
    kind: Option<Kind>,
    /// The fleet's failures at the last reply, and when the first of them stops counting.
    counted: Amount,
    refills: Instant,
    /// Set if the last reply said that failures have stopped the caller.
    stopped_until: Option<Instant>,
    pressed_until: Instant,
    /// Decides while the ledger is unreachable.
    fallback: Option<Usage>,
    /// The failures that the fallback has counted, and that are not yet in the totals.
    unreported: Amount,
}

fn sharers(terms: &LeaseTerms, env: &Env<'_>) -> u64 {
    match terms.on_failure {
        OnFailure::Open => 1,
        OnFailure::Share | OnFailure::Closed => u64::from(env.ledger.other_proxies) + 1,
    }
}

fn share_terms(terms: &LeaseTerms, env: &Env<'_>) -> Terms {
    terms.divided(sharers(terms, env))
}

impl AttemptLease {
    /// The fleet's, as far as is known here.
    fn failures(&self) -> Amount {
        let balance = &self.account.balance;
        let (totals, told) = (balance.totals, balance.acknowledged);
        let reported = match totals.successes > told.successes {
            true => totals.spent - totals.refunded,
            false => self.counted + (totals.spent - told.spent),
        };
        reported + self.unreported
    }

    fn has_news(&self) -> bool {
        let balance = &self.account.balance;
        balance.totals != balance.acknowledged
            || self.unreported > Amount::ZERO
            || self.account.unanswered.is_some()
    }

    /// It starts with this proxy's part of the attempts that the fleet had left, and at least one.
    fn new_fallback(&self, terms: &LeaseTerms, env: &Env<'_>) -> Usage {
        let own = share_terms(terms, env);
        let mut usage = Usage::unused(&own);
        let left = (terms.quota.amount - self.failures()).whole_units();
        let left = left.div_ceil(sharers(terms, env)).max(1);
        for _ in left..usage.capacity(&own).whole_units() {
            usage.observe(&own, env, Receipt::default(), &Outcome::Failure.into());
        }
        usage
    }

    #[cold]
    fn wait_without_ledger(&self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        match (terms.on_failure, self.stopped_until) {
            (OnFailure::Open, _) => Wait::None,
            (_, Some(until)) => Wait::Exact(until - env.now),
            (OnFailure::Closed, None) => Wait::Unreachable,
            (OnFailure::Share, None) => {
                let fallback = self.fallback.clone();
                let fallback = fallback.unwrap_or_else(|| self.new_fallback(terms, env));
                let demand = demand.behind(demand.ahead + self.in_flight.held());
                match fallback.wait(&share_terms(terms, env), env, &demand) {
                    // Only this proxy's share is spent, and the ledger may be back sooner.
                    Wait::Exact(span) if sharers(terms, env) > 1 => Wait::Estimate(Some(span)),
                    wait => wait,
                }
            }
        }
    }
}

impl Algorithm for AttemptLease {
    type Terms = LeaseTerms;

    fn traits(terms: &LeaseTerms) -> Traits {
        terms.traits()
    }

    fn unused(_: &LeaseTerms) -> Self {
        Self::default()
    }

    fn advance(&mut self, terms: &LeaseTerms, env: &Env<'_>) {
        self.account.advance(env.now);
        self.in_flight.advance(&terms.quota.amount, env);
        let is_released = self
            .stopped_until
            .take_if(|until| *until <= env.now)
            .is_some();
        if is_released || !self.account.is_fresh(env.now, terms.quota.period) {
            self.counted = Amount::ZERO;
        }
        if let Some(fallback) = &mut self.fallback {
            let own = share_terms(terms, env);
            fallback.advance(&own, env);
            // What it has forgotten by now must not stop the caller later.
            self.unreported = self.unreported.min(fallback.used(&own, env));
        }
    }

    fn capacity(&self, terms: &LeaseTerms) -> Amount {
        terms.quota.amount
    }

    fn used(&self, terms: &LeaseTerms, _: &Env<'_>) -> Amount {
        match self.stopped_until {
            Some(_) => terms.quota.amount,
            None => self.failures() + self.in_flight.held(),
        }
    }

    fn wait(&self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        let needed = self.in_flight.held() + demand.ahead + demand.cost;
        if needed <= self.account.available() {
            return Wait::None;
        }
        if self.account.is_cut_off(env) {
            return self.wait_without_ledger(terms, env, demand);
        }
        // An operator may lift it, so the ledger is asked again once its denial is stale.
        let is_denied = self.account.denial.is_some() && self.kind == Some(terms.kind);
        if let Some(until) = self.stopped_until.filter(|_| is_denied || terms.is_shadow) {
            return Wait::Exact(until - env.now);
        }
        // An outcome may be on its way from another proxy, so one denial proves nothing.
        let is_short = env.now < self.pressed_until || terms.has_queue || terms.is_shadow;
        if needed > terms.quota.amount
            || (is_denied && is_short)
            || env.ledger.overdue_since.is_some()
        {
            return Wait::Estimate(None);
        }
        Wait::Lease
    }

    fn refill(&self, _: &LeaseTerms, env: &Env<'_>) -> Span {
        self.refills - env.now
    }

    fn spend(&mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> u64 {
        self.in_flight.spend(&terms.quota.amount, env, demand);
        self.kind = Some(terms.kind);
        let is_unlent = self.in_flight.held() > self.account.available();
        if is_unlent && self.fallback.is_none() && self.account.is_cut_off(env) {
            self.fallback = Some(self.new_fallback(terms, env));
        }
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
        self.in_flight
            .settle(&terms.quota.amount, env, receipt, from, to);
    }

    fn observe(&mut self, terms: &LeaseTerms, env: &Env<'_>, receipt: Receipt, seen: &Observation) {
        let account = &mut self.account;
        account.balance.keep(account.available() - Amount::ONE);
        if self.stopped_until.is_none() {
            account.denial = None;
        }
        if let Some(fallback) = &mut self.fallback {
            fallback.observe(&share_terms(terms, env), env, receipt, seen);
        }
        let totals = &mut account.balance.totals;
        match seen.outcome {
            Outcome::Failure if self.fallback.is_some() => self.unreported += Amount::ONE,
            Outcome::Failure => totals.spent += Amount::ONE,
            Outcome::Success => {
                totals.successes += Amount::ONE;
                (totals.refunded, self.unreported) = (totals.spent, Amount::ZERO);
            }
            Outcome::Neither => return,
        }
        // The ledger dates what is reported by this.
        account.note_use(env.now, Amount::ONE);
    }

    fn gap(&self, terms: &LeaseTerms, cost: Amount) -> Span {
        self.account
            .widen(Usage::unused(&terms.local).gap(&terms.local, cost))
    }

    fn idle_at(&self, terms: &LeaseTerms, env: &Env<'_>) -> Instant {
        let (account, window) = (&self.account, terms.quota.period);
        let times = [
            Some(self.in_flight.idle_at(&terms.quota.amount, env)),
            account.in_flight.map(|ask| ask.0),
            self.stopped_until,
            // What the fleet has left is worth knowing, should the ledger be lost.
            (self.counted > Amount::ZERO).then(|| account.renewed + window),
            self.has_news().then(|| {
                let asked = account.unanswered.unwrap_or_default();
                account.last_used.max(account.renewed).max(asked) + window + NEWS_MEMORY
            }),
            (self.fallback.as_ref()).map(|it| it.idle_at(&share_terms(terms, env), env)),
        ];
        times
            .into_iter()
            .flatten()
            .fold(account.valid_until, Instant::max)
    }

    fn explain(&self) -> Option<String> {
        self.stopped_until
            .map(|_| "stopped after too many failures".into())
    }

    fn is_pinned(&self, terms: &LeaseTerms, env: &Env<'_>) -> bool {
        let own = share_terms(terms, env);
        self.upkeep(terms, env) != Upkeep::Closed
            || (self.fallback.as_ref()).is_some_and(|it| it.is_pinned(&own, env))
    }
}

impl Lease for AttemptLease {
    fn upkeep(&self, _: &LeaseTerms, env: &Env<'_>) -> Upkeep {
        let (account, held) = (&self.account, self.in_flight.held());
        match account.in_flight {
            Some((timeout, _)) => Upkeep::Watch(timeout),
            None if self.has_news() || account.available() != held => Upkeep::Renew(Span::ZERO),
            None if held == Amount::ZERO => Upkeep::Closed,
            None if account.is_fresh(env.now, RENEWAL) => Upkeep::Watch(account.renewed + RENEWAL),
            None => Upkeep::Renew(Span::ZERO),
        }
    }

    fn ask(&mut self, terms: &LeaseTerms, env: &Env<'_>, asking: &Asking) -> Ask {
        let (account, held) = (&mut self.account, self.in_flight.held());
        let overtaken = account.in_flight.map(|ask| ask.1).unwrap_or_default();
        account
            .balance
            .keep(held + asking.need + asking.queued + overtaken);
        account.balance.totals.spent += std::mem::take(&mut self.unreported);
        // Only a request knows the terms that apply to its caller.
        let kind = self
            .kind
            .filter(|_| asking.unit.is_none())
            .unwrap_or(terms.kind);
        let ask = account.ask(terms, kind, env.now, asking);
        if ask.need > Amount::ZERO {
            account.unanswered = Some(env.now);
        }
        let told = account.balance.acknowledged;
        Ask {
            in_use: held,
            unit: Amount::ONE,
            need: held + ask.need,
            // The ledger must remember the lease, or it might count a failure twice.
            is_closing: false,
            covered: told.spent,
            credited: told.successes,
            ..ask
        }
    }

    fn receive(
        &mut self,
        _: &LeaseTerms,
        env: &Env<'_>,
        ask: &Ask,
        sent: Instant,
        grant: &Grant,
    ) -> u64 {
        let account = &mut self.account;
        if ask.lease != account.balance.id {
            return 0;
        }
        account.receive(env.now, ask, sent, grant);
        if let Some(keep) = grant.keep {
            // The ledger did not know of the attempts that have ended since the ask.
            let ended = account.balance.totals.consumed - ask.totals.consumed;
            account.balance.keep(keep - ended);
        }
        let stopped_for = grant.retry.filter(|_| grant.soonest.is_none());
        self.stopped_until = stopped_for.map(|span| env.now + span);
        (self.counted, self.refills) = (grant.counted, env.now + grant.refill);
        self.kind = Some(ask.kind);
        self.fallback.take_if(|_| self.unreported == Amount::ZERO);
        0
    }

    fn account(&mut self) -> &mut Account {
        &mut self.account
    }

    fn kind(&self) -> Option<Kind> {
        self.kind
    }

    fn note_refusal(&mut self, now: Instant) {
        self.pressed_until = now + PRESSURE;
    }
}
