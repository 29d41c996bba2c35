//! When a lease on quota is renewed, reported or handed back, and what is asked for.

use weir_policy::{Amount, Kind, Span};

use super::state::{DEMAND_MEMORY, QuotaLease};
use crate::kind::{Env, share_of};
use crate::lease::account::{Account, Asking, Lease, Upkeep};
use crate::lease::terms::LeaseTerms;
use crate::time::Instant;
use crate::wire::{Ask, Grant, LARGEST_TOTAL, QUOTA_LIFE};

/// After this long unused, a lease is handed back. With the delays after it, that is under 3 s.
const IDLE: Span = Span::millis(2400);
/// A lease that nobody will miss stays this long instead, since its caller may only be slow.
const LONG_IDLE: Span = Span(QUOTA_LIFE.0 / 2);
/// A worker without requests may be draining, and then needs time to hand back many leases.
const DRAINED: Span = Span::millis(1200);
const UNHURRIED: Span = Span::millis(100);

impl QuotaLease {
    /// What to hold beyond the need of those who wait. One request is no sign of another.
    fn wish(&self, now: Instant) -> Amount {
        (Amount(self.demand(now) as u64) - self.account.unit) * 2
    }

    /// When it is handed back, unless it is used before then.
    fn unwanted_at(&self, terms: &LeaseTerms, env: &Env<'_>) -> Instant {
        let (account, limit) = (&self.account, terms.quota.amount);
        let is_spare = account.free * 2 >= limit && account.available() * 100 <= limit;
        let idle_at = account.last_used + IDLE;
        match is_spare {
            true => (env.ledger.last_use + DRAINED).clamp(idle_at, account.last_used + LONG_IDLE),
            false => idle_at,
        }
    }

    /// How soon to report, if that cannot wait until the lease is due or idle.
    fn urgency(&self, terms: &LeaseTerms, env: &Env<'_>) -> Option<Span> {
        let (account, quota) = (&self.account, terms.quota);
        let (totals, told) = (&account.balance.totals, &account.balance.acknowledged);
        let (available, proxies) = (account.available(), u64::from(env.ledger.other_proxies) + 1);
        if self.unbacked() > Amount::ZERO || self.past.has_news() {
            return Some(Span::ZERO);
        }
        if terms.goes_by_figure() {
            // Each proxy's figure must be close when the limit is reached, and fresh while it refuses.
            let left = self.allowance(terms) - self.counted(terms, env.now);
            let is_behind =
                (totals.spent - told.spent) * 4 * proxies > left.min(Amount(quota.amount.0 / 16));
            let is_stale = account.last_used > account.renewed + UNHURRIED && left < account.unit;
            return (is_behind || is_stale).then_some(Span::ZERO);
        }
        if !account.balance.has_news() {
            return None;
        }
        if available * 4 <= self.size {
            let delay = match available {
                // Others must soon learn that what they are waiting for is spent.
                Amount::ZERO if terms.is_long() && account.free <= account.unit * proxies => {
                    Span::ZERO
                }
                // A bucket refills only from when its spending is reported.
                Amount::ZERO => Span(quota.period.0 / 200),
                _ => share_of(
                    DEMAND_MEMORY,
                    available,
                    Amount(self.demand(env.now) as u64) * 2,
                ),
            };
            // After a denial there is nothing to renew yet, and a small lease is not missed.
            let is_small =
                matches!(terms.kind, Kind::TokenBucket { burst, .. } if self.size * 8 <= burst);
            let pause = account
                .denial
                .filter(|_| is_small && !terms.is_long())
                .map(|denial| denial.retry - env.now);
            return Some(delay.max(pause.unwrap_or_default()).min(UNHURRIED));
        }
        match terms.kind {
            _ if account.free * 2 >= quota.amount => None,
            // Quota leaves the window as late as it was reported, which matters near the limit.
            Kind::SlidingWindow { window, .. }
                if totals.spent > told.spent && window < QUOTA_LIFE * 20 =>
            {
                Some(Span(window.0 / 100))
            }
            _ => (totals.refunded > told.refunded).then_some(UNHURRIED),
        }
    }
}

impl Lease for QuotaLease {
    fn upkeep(&self, terms: &LeaseTerms, env: &Env<'_>) -> Upkeep {
        let (account, urgency) = (&self.account, self.urgency(terms, env));
        let is_told = !account.balance.has_news() && account.unanswered.is_none();
        // An ask for the fleet's figure alone may be in flight, and leaves nothing open.
        if account.available() == Amount::ZERO && is_told && urgency.is_none() {
            return Upkeep::Closed;
        }
        if let Some((timeout, _)) = account.in_flight {
            return Upkeep::Watch(timeout);
        }
        if let Some(delay) = urgency {
            return Upkeep::Renew(delay);
        }
        let renewal = account.renewed + Span(QUOTA_LIFE.0 / 2);
        match self.unwanted_at(terms, env).min(renewal) {
            due if due <= env.now => Upkeep::Renew(UNHURRIED),
            due => Upkeep::Watch(due),
        }
    }

    fn ask(&mut self, terms: &LeaseTerms, env: &Env<'_>, asking: &Asking) -> Ask {
        // Only a request knows the terms that apply now; they may have changed with its caller's plan.
        let granted_under = self.kind.unwrap_or(terms.kind);
        let kind = asking.unit.map_or(granted_under, |_| terms.kind);
        if asking.unit.is_none()
            && let Some(past) = self.past.find(|past| past.has_news())
        {
            self.account.in_flight = Some((env.now + asking.timeout, Amount::ZERO));
            return past.report(terms, kind, env.now, asking);
        }
        let balance = &mut self.account.balance;
        if balance
            .granted
            .max(balance.totals.spent)
            .max(balance.totals.reserved)
            > LARGEST_TOTAL
            && !balance.has_news()
        {
            // What is left of the old lease stays held in the ledger.
            (*balance, self.started, self.excess) = (Default::default(), env.now, Amount::ZERO);
        }
        let is_idle =
            env.now >= self.unwanted_at(terms, env) && asking.need + asking.queued == Amount::ZERO;
        if is_idle {
            self.account.balance.keep(Amount::ZERO);
        }
        self.back_spending(terms);
        (self.unsent, self.is_kind_used) = ((env.now, Amount::ZERO), false);
        self.is_switching |= kind != granted_under;
        let ask = self.account.ask(terms, kind, env.now, asking);
        let wish = if is_idle || terms.goes_by_figure() {
            Amount::ZERO
        } else {
            self.wish(env.now)
        };
        if ask.need + wish > Amount::ZERO {
            self.account.unanswered = Some(env.now);
        }
        Ask {
            spent_under: self.is_switching.then_some(granted_under),
            want: ask.need + wish,
            refund_age: self
                .oldest_refund
                .map(|admitted| env.now - admitted)
                .unwrap_or_default(),
            ..ask
        }
    }

    fn account(&mut self) -> &mut Account {
        &mut self.account
    }

    fn kind(&self) -> Option<Kind> {
        self.kind
    }

    fn receive(
        &mut self,
        terms: &LeaseTerms,
        env: &Env<'_>,
        ask: &Ask,
        sent: Instant,
        grant: &Grant,
    ) -> u64 {
        if grant.is_past && ask.lease == self.account.balance.id {
            self.start_again(terms, env.now);
        }
        if ask.lease != self.account.balance.id {
            if let Some(past) = self.past.find(|past| past.id == ask.lease) {
                past.acknowledge(ask);
                self.account.in_flight = None;
                self.past.drop_finished();
            }
            return 0;
        }
        self.account.receive(env.now, ask, sent, grant);
        let balance = &mut self.account.balance;
        balance.window = grant.window;
        if let Some(keep) = grant.keep {
            // The ledger did not know of what has been spent since the ask.
            balance.keep(keep - (balance.totals.consumed - ask.totals.consumed));
        }
        if balance.totals.refunded == balance.acknowledged.refunded {
            self.oldest_refund = None;
        } else {
            // The ledger denied without knowing of this refund.
            self.account.denial = None;
        }
        // The answer to an earlier ask must not end a change of terms.
        if !self.is_switching || ask.spent_under.is_some() {
            (self.kind, self.is_switching) = (Some(ask.kind), false);
        }
        (self.counted, self.size) = (grant.counted, self.account.available());
        (self.refills, self.extra) = (Some(env.now + grant.refill), grant.extra);
        self.fallback
            .take_if(|fallback| fallback.unreported == Amount::ZERO);
        let excess = grant.excess - self.excess;
        self.excess += excess;
        excess.0.div_ceil(ask.unit.0)
    }

    fn note_refusal(&mut self, now: Instant) {
        // A caller who is being refused is not idle.
        self.demand = self.demand(now);
        self.account.last_used = self.account.last_used.max(now);
    }
}
