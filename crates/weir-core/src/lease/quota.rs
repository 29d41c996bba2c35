//! A lease on a bucket or a window: quota that is spent here and reported later.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, OnFailure, Span};

use super::account::{Account, Asking, Lease, LeaseTerms, Upkeep};
use crate::kind::{
    Algorithm, Demand, Env, Receipt, Terms, Traits, Usage, Wait, never_fits, share_of, window_gap,
};
use crate::time::Instant;
use crate::wire::{Ask, Grant, LeaseTotals, QUOTA_LIFE, WANT_SPAN};

/// How far back demand is measured.
const DEMAND_MEMORY: Span = Span(WANT_SPAN.0 / 2);
/// After this long unused, a lease is handed back.
const IDLE: Span = Span::secs(5);
const UNHURRIED: Span = Span::millis(100);
/// How long a lease with something to report outlives its last use.
const NEWS_MEMORY: Span = Span::secs(3600);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QuotaLease {
    account: Account,
    /// What the lease held after the last reply.
    size: Amount,
    /// A fading sum of what was spent, as of its last use.
    demand: f32,
    refills: Instant,
    /// Spending since this time, at these totals, can be taken back without telling the ledger.
    checkpoint: (Instant, LeaseTotals),
    /// A request admitted earlier belongs to a fixed window that has ended.
    window_start: Instant,
    /// The ledger's name for the present one.
    window: u64,
    refunds_sent: Amount,
    oldest_refund: Option<Instant>,
    /// Spaces a leaky bucket's requests.
    pacer: Option<Box<Usage>>,
    /// The proxy's own budget while the ledger is unreachable, and what it has spent of that.
    fallback: Option<Box<Usage>>,
    unbacked: Amount,
}

fn is_fixed(terms: &LeaseTerms) -> bool {
    matches!(terms.kind, Kind::FixedWindow { .. })
}

/// How many proxies the limit is divided among while the ledger is unreachable.
fn sharers(terms: &LeaseTerms, env: &Env<'_>) -> u64 {
    match terms.on_failure {
        OnFailure::Open => 1,
        OnFailure::Share | OnFailure::Closed => u64::from(env.ledger.other_proxies) + 1,
    }
}

fn fallback_terms(terms: &LeaseTerms, env: &Env<'_>) -> Terms {
    terms.divided(sharers(terms, env))
}

fn advanced<'a>(usage: &'a mut Option<Box<Usage>>, terms: &Terms, env: &Env<'_>) -> &'a mut Usage {
    let usage = usage.get_or_insert_with(|| Box::new(Usage::unused(terms)));
    usage.advance(terms, env);
    usage
}

impl QuotaLease {
    fn advance_fallback(&mut self, terms: &LeaseTerms, env: &Env<'_>) {
        let left = Amount(self.free(terms, env.now).0 / sharers(terms, env));
        let (is_new, share) = (self.fallback.is_none(), fallback_terms(terms, env));
        let fallback = advanced(&mut self.fallback, &share, env);
        let gone = fallback.capacity(&share) - left;
        if is_new && gone > Amount::ZERO {
            fallback.spend(&share, env, &Demand::of(gone));
        }
        // What the algorithm has forgotten by now is not worth reporting.
        self.unbacked = self
            .unbacked
            .min(fallback.used(&share, env))
            .min(terms.quota.amount);
    }

    /// What the fleet has left outside this lease, as far as is known here.
    fn free(&self, terms: &LeaseTerms, now: Instant) -> Amount {
        let Account { renewed, free, .. } = self.account;
        let (age, capacity) = (now - renewed, terms.quota.amount);
        match terms.kind {
            _ if !self.account.is_known() => capacity,
            Kind::FixedWindow { .. } if now >= self.refills => capacity,
            Kind::SlidingWindow { window, .. } if age >= window => capacity,
            Kind::FixedWindow { .. } | Kind::SlidingWindow { .. } => free,
            // The ledger knows only a leaky bucket's slack, which says little of its period.
            Kind::LeakyBucket { .. } => capacity,
            // Whole units only: a request that reserved more than the ledger has would be denied.
            _ => {
                free + Amount::units(
                    (capacity.as_f64() * age.0 as f64 / terms.quota.period.0.max(1) as f64) as u64,
                )
            }
        }
    }

    fn demand(&self, now: Instant) -> f32 {
        let memory = DEMAND_MEMORY.0 as f32;
        self.demand * memory / (memory + (now - self.account.last_used).0 as f32)
    }

    fn is_idle(&self, now: Instant) -> bool {
        now - self.account.last_used >= IDLE
    }

    /// Whether all there is to tell is that a rare caller spent what it was lent. The ledger charges
    /// that at expiry anyway, so a key that is seen once costs one ask, not two.
    fn may_lapse(&self, terms: &LeaseTerms, now: Instant) -> bool {
        let Account {
            totals,
            acknowledged,
            unit,
            free,
            ..
        } = self.account;
        let used = totals.consumed - acknowledged.consumed;
        let plainly_spent = LeaseTotals {
            spent: acknowledged.spent + used,
            consumed: totals.consumed,
            ..acknowledged
        };
        // Any other kind frees quota as late as it was charged, so at most 1% is left to wait.
        let is_not_missed = is_fixed(terms) || free * 100 >= terms.quota.amount * 99;
        totals == plainly_spent && used <= unit && self.wish(now) < unit && is_not_missed
    }

    /// What to hold beyond the need of those who wait. One request is no sign of another.
    fn wish(&self, now: Instant) -> Amount {
        (Amount(self.demand(now) as u64) - self.account.unit) * 2
    }

    fn is_closed(&self, terms: &LeaseTerms, now: Instant) -> bool {
        self.account.available() + self.unbacked == Amount::ZERO
            && (!self.account.has_news() || self.may_lapse(terms, now))
    }

    fn mark(&mut self, now: Instant) {
        self.checkpoint = (now, self.account.totals);
    }

    /// Says whether the fallback took it.
    fn take(&mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> bool {
        let account = &mut self.account;
        if account.is_cut_off(env)
            && account.available() < demand.cost
            && let Some(fallback) = &mut self.fallback
        {
            fallback.spend(&fallback_terms(terms, env), env, demand);
            self.unbacked += demand.cost;
            return true;
        }
        account.totals.consumed += demand.cost.min(account.available());
        account.totals.spent += demand.cost;
        false
    }

    fn refund(&mut self, amount: Amount, admitted: Instant) {
        let (totals, (marked, at_mark)) = (&mut self.account.totals, self.checkpoint);
        let unreported = if admitted >= marked {
            amount.min(totals.spent - at_mark.spent)
        } else {
            Amount::ZERO
        };
        totals.spent = totals.spent - unreported;
        totals.consumed = totals
            .consumed
            .min(at_mark.consumed + (totals.spent - at_mark.spent));
        if amount > unreported {
            totals.refunded += amount - unreported;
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
        let (consumed, now) = (self.account.totals.consumed, env.now);
        self.account.advance(now);
        // The ledger has charged a lease that has run out in full, whether or not it was all spent.
        let has_run_out =
            self.checkpoint.0 < self.account.valid_until && self.account.valid_until <= now;
        if self.account.totals.consumed != consumed || has_run_out {
            self.mark(now);
        }
        if is_fixed(terms) && self.refills <= now {
            self.window_start = self.refills;
        }
        if matches!(terms.kind, Kind::LeakyBucket { .. }) {
            advanced(&mut self.pacer, &terms.local, env);
        }
        if self.fallback.is_some()
            || (self.account.is_cut_off(env) && terms.on_failure != OnFailure::Closed)
        {
            self.advance_fallback(terms, env);
        }
    }

    fn capacity(&self, terms: &LeaseTerms) -> Amount {
        terms.quota.amount
    }

    fn used(&self, terms: &LeaseTerms, env: &Env<'_>) -> Amount {
        let elsewhere = match &self.fallback {
            Some(fallback) if self.account.is_cut_off(env) => {
                fallback.remaining(&fallback_terms(terms, env), env)
            }
            _ => self.free(terms, env.now),
        };
        let Account {
            totals,
            acknowledged,
            ..
        } = self.account;
        let debt = (totals.spent - acknowledged.spent) - (totals.consumed - acknowledged.consumed);
        let refunds = totals.refunded - acknowledged.refunded;
        terms.quota.amount + debt - (elsewhere + self.account.available() + refunds)
    }

    fn wait(&self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        let Demand { cost, ahead, .. } = *demand;
        let paced = match &self.pacer {
            Some(pacer) => pacer.wait(&terms.local, env, demand),
            None if never_fits(cost, terms.quota.amount) => Wait::Never,
            None => Wait::None,
        };
        let short = ahead + cost.max(Amount(1)) - self.account.available();
        if short == Amount::ZERO || paced == Wait::Never {
            return paced;
        }
        if self.account.is_cut_off(env) {
            return match (terms.on_failure, &self.fallback) {
                (OnFailure::Open, _) => Wait::None,
                // A request that costs more than a share may have a whole one.
                (OnFailure::Share, Some(share)) => {
                    let terms = fallback_terms(terms, env);
                    let cost = cost.min(share.capacity(&terms));
                    share.wait(&terms, env, &Demand { cost, ..*demand })
                }
                _ => Wait::Unreachable,
            };
        }
        let Some(denial) = self.account.denial_of(cost) else {
            return Wait::Lease;
        };
        let further = match short - denial.unit {
            further if is_fixed(terms) => {
                terms.quota.period * (further.0 / terms.quota.amount.0.max(1))
            }
            further => share_of(terms.quota.period, further, terms.quota.amount),
        };
        Wait::Exact((denial.retry - env.now) + further)
    }

    fn refill(&self, _: &LeaseTerms, env: &Env<'_>) -> Span {
        self.refills - env.now
    }

    fn spend(&mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> u64 {
        if let Some(pacer) = &mut self.pacer {
            pacer.spend(&terms.local, env, demand);
        }
        self.demand = self.demand(env.now) + demand.cost.0 as f32;
        self.account.note_use(env.now, demand.cost);
        env.now.0 << 1 | u64::from(self.take(terms, env, demand))
    }

    fn settle(
        &mut self,
        terms: &LeaseTerms,
        env: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    ) {
        let (admitted, on_fallback, now) =
            (Instant(receipt.mark >> 1), receipt.mark & 1 == 1, env.now);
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
        match &mut self.fallback {
            _ if to == from || admitted < self.window_start => {}
            _ if to > from => {
                self.demand += (to - from).0 as f32;
                self.take(terms, env, &Demand::of(to - from));
            }
            Some(fallback) if on_fallback && self.unbacked >= from - to => {
                fallback.credit(&fallback_terms(terms, env), from - to, now - admitted);
                self.unbacked = self.unbacked - (from - to);
            }
            _ => self.refund(from - to, admitted),
        }
    }

    fn gap(&self, terms: &LeaseTerms, cost: Amount) -> Span {
        self.account
            .widen(window_gap(terms.quota.period, cost, terms.quota.amount))
    }

    fn idle_at(&self, terms: &LeaseTerms, env: &Env<'_>) -> Instant {
        let Account {
            renewed,
            last_used,
            in_flight,
            ..
        } = self.account;
        let news = (!self.is_closed(terms, env.now)).then(|| last_used.max(renewed) + NEWS_MEMORY);
        // What the fleet has left is worth knowing, should the ledger be lost.
        let known = if is_fixed(terms) {
            self.refills
        } else {
            renewed + terms.quota.period
        };
        let times = [
            self.pacer.as_ref().map(|it| it.idle_at(&terms.local, env)),
            self.fallback
                .as_ref()
                .map(|it| it.idle_at(&fallback_terms(terms, env), env)),
            news,
            in_flight.map(|ask| ask.0),
            Some(known),
            Some(last_used + IDLE),
        ];
        times.into_iter().flatten().max().unwrap_or_default()
    }

    fn is_pinned(&self, terms: &LeaseTerms, env: &Env<'_>) -> bool {
        let account = &self.account;
        account.in_flight.is_some()
            || (env.now < account.valid_until && !self.is_closed(terms, env.now))
    }
}

impl Lease for QuotaLease {
    fn upkeep(&self, terms: &LeaseTerms, env: &Env<'_>) -> Upkeep {
        let account = &self.account;
        let available = account.available();
        if self.is_closed(terms, env.now) {
            return Upkeep::Closed;
        }
        if account.in_flight.is_some() {
            return Upkeep::Watch;
        }
        if available * 4 <= self.size && account.has_news() {
            // Renew before it runs out. Once it has, report promptly: a bucket refills only from then.
            let delay = match available {
                Amount::ZERO => Span(terms.quota.period.0 / 200),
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
                .filter(|_| is_small)
                .map(|denial| denial.until - env.now);
            return Upkeep::Renew(delay.max(pause.unwrap_or_default()).min(UNHURRIED));
        }
        if let Kind::SlidingWindow { limit, window } = terms.kind
            && account.totals.spent > account.acknowledged.spent
            && account.free * 2 < limit
            && window < QUOTA_LIFE * 20
        {
            // Quota leaves the window as late as it was reported, which matters near the limit.
            return Upkeep::Renew(Span(window.0 / 100));
        }
        let is_due = self.is_idle(env.now)
            || self.unbacked > Amount::ZERO
            || account.totals.refunded > account.acknowledged.refunded
            || (env.now - account.renewed) * 2 >= QUOTA_LIFE;
        if is_due {
            Upkeep::Renew(UNHURRIED)
        } else {
            Upkeep::Watch
        }
    }

    fn ask(&mut self, terms: &LeaseTerms, env: &Env<'_>, asking: &Asking) -> Ask {
        let is_idle = self.is_idle(env.now) && asking.need + asking.queued == Amount::ZERO;
        if is_idle {
            self.account.totals.consumed = self.account.granted;
        }
        self.account.totals.spent += std::mem::take(&mut self.unbacked);
        let ask = self.account.ask(terms, env.now, asking);
        self.mark(env.now);
        let want = if is_idle {
            Amount::ZERO
        } else {
            self.wish(env.now)
        };
        let refund_age = self
            .oldest_refund
            .map(|admitted| env.now - admitted)
            .unwrap_or_default();
        Ask {
            want: ask.need + want,
            refunds_sent: std::mem::replace(&mut self.refunds_sent, ask.totals.refunded),
            window: self.window,
            refund_age,
            ..ask
        }
    }

    fn account(&mut self) -> &mut Account {
        &mut self.account
    }

    fn receive(&mut self, env: &Env<'_>, ask: &Ask, sent: Instant, grant: &Grant) {
        let consumed = self.account.totals.consumed;
        if !self.account.receive(env.now, ask, sent, grant) {
            return;
        }
        if self.account.totals.consumed != consumed {
            self.mark(env.now);
        }
        self.size = self.account.available();
        (self.refills, self.window) = (env.now + grant.refill, grant.window);
        if self.account.totals.refunded == self.account.acknowledged.refunded {
            self.oldest_refund = None;
        } else {
            // The ledger denied without knowing of this refund.
            self.account.denial = None;
        }
        if self.unbacked == Amount::ZERO {
            self.fallback = None;
        }
    }
}
