//! One budget in the ledger: the same algorithm as in a proxy, and the leases that are out.
//!
//! Quota that is out occupies capacity until it is reported, and is charged when it is reported or
//! its lease expires. Both are later than it was spent, so the limit is never exceeded.

use serde::{Deserialize, Serialize};
use weir_core::Instant;
use weir_core::kind::{Algorithm, Demand, Env, Quota, Terms, Usage, Wait, share_of};
use weir_core::wire::{Ask, Grant, LeaseTotals, QUOTA_LIFE, WANT_SPAN};
use weir_policy::{Amount, Kind, Span};

use crate::leases::{Lease, Leases};

const PERMIT_LIFE: Span = Span::secs(5);
/// How much of its rate a leaky bucket may have out, which bounds how unevenly a fleet sends.
const LEAK_SLACK: Span = Span::millis(100);
/// Asking sooner after a denial would cost more than it could gain.
const SHORTEST_DENIAL: Span = Span::millis(50);

/// A limit as the ledger enforces it.
pub(crate) struct RecordTerms {
    kind: Kind,
    pub algorithm: Terms,
    quota: Quota,
    has_refunds: bool,
}

impl RecordTerms {
    /// The ledger meters a leaky bucket's volume; each proxy spaces its own requests.
    pub fn of(ask: &Ask) -> Self {
        let kind = match ask.kind {
            Kind::LeakyBucket { rate } => {
                let slack = rate.amount.0 as f64 * LEAK_SLACK.0 as f64 / rate.period.0 as f64;
                Kind::TokenBucket {
                    rate,
                    burst: ask.unit + Amount(slack as u64),
                }
            }
            kind => kind,
        };
        let algorithm = kind.into();
        Self {
            kind,
            algorithm,
            quota: Usage::traits(&algorithm).quota.unwrap_or_default(),
            has_refunds: ask.has_refunds,
        }
    }

    /// Brings the usage up to `at`, and adds the cost to it.
    pub fn charge<'a>(
        &self,
        usage: &'a mut Option<Usage>,
        cost: Amount,
        at: Instant,
    ) -> &'a mut Usage {
        let usage = usage.get_or_insert_with(|| Usage::unused(&self.algorithm));
        usage.advance(&self.algorithm, &Env::at(at));
        if cost > Amount::ZERO {
            let demand = Demand {
                is_reservation: self.has_refunds,
                ..Demand::of(cost)
            };
            usage.spend(&self.algorithm, &Env::at(at), &demand);
        }
        usage
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Absent for permits, which are only ever lent.
    pub usage: Option<Usage>,
    pub leases: Leases,
}

impl Record {
    /// Call [`Self::expire`] first.
    pub fn answer(&mut self, ask: &Ask, terms: &RecordTerms, now: Instant) -> Grant {
        let known = self.leases.lift(ask.lease);
        let mut lease = known.unwrap_or_else(|| returning(ask));
        let before = lease.totals;
        lease.totals = before.max(ask.totals);
        lease.granted = lease.granted.max(lease.totals.consumed);

        let grant = match terms.kind {
            Kind::Concurrency { limit } => self.lend_permits(&mut lease, ask, limit),
            _ => {
                let usage = terms.charge(&mut self.usage, lease.totals.spent - before.spent, now);
                let refunded = lease.totals.refunded - before.refunded;
                if refunded > Amount::ZERO && ask.window == window_of(usage) {
                    usage.credit(&terms.algorithm, refunded, ask.refund_age);
                }
                let others = self.leases.outstanding();
                let is_overloaded = self.leases.demands().len() > 0 || lease.demand > Amount::ZERO;
                let grant = lend_quota(usage, terms, others, is_overloaded, &mut lease, ask, now);
                lease.demand = if grant.retry.is_some() {
                    ask.unit
                } else {
                    Amount::ZERO
                };
                grant
            }
        };
        lease.expires = lease.expires.max(now + grant.valid_for);
        match self.leases.put(lease) {
            Some(rivals) => Grant {
                granted: lease.granted,
                consumed: lease.totals.consumed,
                rivals,
                ..grant
            },
            None => Grant {
                retry: Some(Span::SECOND),
                ..Grant::default()
            },
        }
    }

    /// Each at its own time, which for a fixed window is within the window that granted it.
    pub fn expire(&mut self, terms: &RecordTerms, now: Instant) {
        for lease in self.leases.take_expired(now) {
            if self.usage.is_none() || lease.outstanding() == Amount::ZERO {
                continue;
            }
            let last_moment = Instant(lease.expires.0.saturating_sub(1));
            terms.charge(&mut self.usage, lease.outstanding(), last_moment);
        }
    }

    /// When the record would be as good as new if all that is out were charged at the last expiry.
    pub fn expires(&self, terms: &RecordTerms) -> Instant {
        let last = self.leases.last_expiry().unwrap_or_default();
        let Some(usage) = &self.usage else {
            return last;
        };
        let (mut future, moment) = (Some(usage.clone()), Instant(last.0.saturating_sub(1)));
        let future = terms.charge(&mut future, self.leases.outstanding(), moment);
        future.idle_at(&terms.algorithm, &Env::at(moment)).max(last)
    }

    fn lend_permits(&self, lease: &mut Lease, ask: &Ask, limit: Amount) -> Grant {
        let base = ask.totals.consumed.max(lease.start);
        lease.granted = lease.granted.max(base + ask.held);
        lease.demand = ask.want.max(ask.need);
        let demands = || self.leases.demands().chain([(lease.demand, 1)]);
        let keep =
            fair_level(demands, limit).map(|level| ask.unit * level.0.div_ceil(ask.unit.0).max(1));
        let ceiling = keep.unwrap_or(limit);
        let mut free = limit - self.leases.outstanding() - lease.outstanding();

        let short = (base + ask.need.min(ceiling) - lease.granted).min(free);
        free = free - extend(lease, short);
        let wished = (base + ask.want.min(ceiling) - lease.granted).min(Amount(free.0 / 4));
        free = free - extend(lease, whole(wished, ask.unit));
        let is_denied = free.min(ceiling - lease.outstanding()) < ask.unit;
        let retry = is_denied.then_some(SHORTEST_DENIAL);
        Grant {
            valid_for: PERMIT_LIFE,
            free,
            retry,
            keep,
            ..Grant::default()
        }
    }
}

fn lend_quota(
    usage: &Usage,
    terms: &RecordTerms,
    others: Amount,
    is_overloaded: bool,
    lease: &mut Lease,
    ask: &Ask,
    now: Instant,
) -> Grant {
    let base = ask.totals.consumed.max(lease.start);
    let env = &Env::at(now);
    let mut free = usage.remaining(&terms.algorithm, env) - others - lease.outstanding();

    // Those who are waiting come first.
    let within_reach = whole(lease.granted + free - base, ask.unit);
    let needed = if base + ask.need <= lease.granted + free {
        ask.need
    } else {
        within_reach
    };
    free = free - extend(lease, base + needed - lease.granted);

    let refill = usage.refill(&terms.algorithm, env);
    let is_fixed = matches!(terms.kind, Kind::FixedWindow { .. });
    let valid_for = if is_fixed {
        QUOTA_LIFE.min(refill)
    } else {
        QUOTA_LIFE
    };
    // Quota that lies unused in a window is lost to it, so little is lent unless much is free.
    let demand_in = |span: Span| {
        let expected = Amount((ask.want.0 as f64 * span.0 as f64 / WANT_SPAN.0 as f64) as u64);
        expected.max(Amount((free - Amount(terms.quota.amount.0 / 2)).0 / 16))
    };
    let most = match terms.kind {
        // A bucket that is all lent out stands empty, and so refills no more.
        Kind::TokenBucket { burst, .. } => Amount(burst.0 / 2) - others - lease.outstanding(),
        Kind::SlidingWindow { window, .. } => demand_in(Span(window.0 / 32)),
        _ => demand_in(Span(refill.0 / 4)),
    };
    let wished = (base + ask.want - lease.granted)
        .min(Amount(free.0 / 4))
        .min(most);
    free = free - extend(lease, whole(wished, ask.unit));

    // An overloaded bucket is left to gather a little, or each token would cost a round trip.
    let reserve = match terms.kind {
        Kind::TokenBucket { burst, .. } if is_overloaded => Amount(burst.0 / 8),
        _ => Amount::ZERO,
    };
    let retry = (free < ask.unit.max(reserve)).then(|| {
        let demand = Demand::of(ask.unit).behind(others + lease.outstanding());
        match usage.wait(&terms.algorithm, env, &demand) {
            Wait::Never => terms.quota.period,
            wait if is_fixed => wait.span().min(refill),
            wait if matches!(terms.kind, Kind::SlidingWindow { .. }) => wait.span(),
            wait => wait.span().max(SHORTEST_DENIAL.min(share_of(
                terms.quota.period,
                Amount(1),
                Amount(16),
            ))),
        }
    });
    Grant {
        valid_for,
        free,
        refill,
        window: window_of(usage),
        retry,
        ..Grant::default()
    }
}

fn window_of(usage: &Usage) -> u64 {
    match usage {
        Usage::Fixed(fixed) => fixed.mark(),
        _ => 0,
    }
}

/// A lease that is new, or that has expired and so has been charged in full.
fn returning(ask: &Ask) -> Lease {
    let start = ask.granted.max(ask.totals.consumed);
    let totals = LeaseTotals {
        consumed: start,
        spent: ask.covered.min(ask.totals.spent),
        refunded: ask.refunds_sent.min(ask.totals.refunded),
    };
    Lease {
        id: ask.lease,
        start,
        granted: start,
        totals,
        ..Lease::default()
    }
}

fn extend(lease: &mut Lease, amount: Amount) -> Amount {
    lease.granted += amount;
    amount
}

fn whole(amount: Amount, unit: Amount) -> Amount {
    unit * (amount.0 / unit.0)
}

/// The cap on each demand under which they add up to the limit; `None` if they fit as they are.
/// Each demand comes with the number of proxies that have it.
fn fair_level<Demands: Iterator<Item = (Amount, u64)>>(
    demands: impl Fn() -> Demands,
    limit: Amount,
) -> Option<Amount> {
    let mut level = Amount::ZERO;
    loop {
        let (mut met, mut unmet) = (Amount::ZERO, 0);
        for (demand, count) in demands() {
            if demand <= level {
                met += demand * count;
            } else {
                unmet += count;
            }
        }
        let next = Amount((limit - met).0.checked_div(unmet)?);
        if next <= level {
            return Some(level);
        }
        level = next;
    }
}
