//! How much of a budget a proxy is lent.

use weir_core::Instant;
use weir_core::kind::{Algorithm, Demand, Env, Usage, Wait};
use weir_core::wire::{Ask, Grant, LONG_PERIOD, QUOTA_LIFE, WANT_SPAN};
use weir_policy::{Amount, Kind, Span};

use crate::leases::{Lease, Leases};
use crate::terms::RecordTerms;

const PERMIT_LIFE: Span = Span::secs(5);
/// Asking sooner after a denial would cost more than it could gain.
const SHORTEST_DENIAL: Span = Span::millis(50);
/// A long limit is lent in this many parts. What another proxy has spent unseen is at most two of them.
const PARTS: u64 = 200;

pub(crate) fn lend_permits(rivals: &Leases, lease: &mut Lease, ask: &Ask, limit: Amount) -> Grant {
    let base = ask.totals.consumed;
    lease.granted = lease.granted.max(base + ask.in_use);
    lease.demand = ask.want.max(ask.need);
    let demands = || rivals.demands().chain([(lease.demand, 1)]);
    let share =
        fair_level(demands, limit).map(|level| ask.unit * level.0.div_ceil(ask.unit.0).max(1));
    // Shares are rounded up, so after an outage or a lowered limit they alone might keep too many out.
    let room = Some(limit - rivals.outstanding()).filter(|room| lease.outstanding() > *room);
    let keep = share.into_iter().chain(room).min();
    let ceiling = keep.unwrap_or(limit);
    let mut free = limit - rivals.outstanding() - lease.outstanding();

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

/// `credit` is what is left of an operator's grants.
pub(crate) fn lend_quota(
    (usage, credit): (&Usage, Amount),
    terms: &RecordTerms,
    rivals: &Leases,
    lease: &mut Lease,
    ask: &Ask,
    now: Instant,
) -> Grant {
    let (env, quota, base) = (&Env::at(now), terms.quota, ask.totals.consumed);
    // The limit may have been lowered, or a debt reported, since the lease was granted.
    let room = quota.amount + credit - usage.used(&terms.algorithm, env) - rivals.outstanding();
    let keep = (lease.outstanding() > room).then(|| room + (lease.totals.consumed - base));
    let mut free = room - lease.outstanding();

    // Those who are waiting come first.
    let within_reach = lease.granted + free - base;
    let needed = if ask.need <= within_reach {
        ask.need
    } else {
        whole(within_reach, ask.unit)
    };
    free = free - extend(lease, base + needed - lease.granted);

    let (refill, lent) = (
        usage.refill(&terms.algorithm, env),
        rivals.outstanding() + lease.outstanding(),
    );
    // Quota that lies unused in a window is lost to it, so little is lent unless much is free.
    let demand_in = |span: Span| {
        let expected = Amount((ask.want.0 as f64 * span.0 as f64 / WANT_SPAN.0 as f64) as u64);
        expected.max(Amount((free - Amount(quota.amount.0 / 2)).0 / 16))
    };
    let mut most = match terms.kind {
        // A bucket that is all lent out stands empty, and so refills no more.
        Kind::TokenBucket { burst, .. } => Amount(burst.0 / 2) - lent,
        Kind::SlidingWindow { window, .. } => demand_in(Span(window.0 / 32)),
        _ => demand_in(Span(refill.0 / 4)),
    };
    if quota.period > LONG_PERIOD {
        most = most.min(Amount((quota.amount + credit).0 / PARTS) - lease.outstanding());
    }
    let wished = (base + ask.want - lease.granted)
        .min(Amount(free.0 / 4))
        .min(most);
    free = free - extend(lease, whole(wished, ask.unit));

    // An overloaded bucket is left to gather a little, or each token would cost a round trip.
    let is_overloaded = rivals.demands().len() > 0 || lease.demand > Amount::ZERO;
    let reserve = match terms.kind {
        Kind::TokenBucket { burst, .. } if is_overloaded && quota.period <= LONG_PERIOD => {
            Amount(burst.0 / 8)
        }
        _ => Amount::ZERO,
    };
    let demand = |ahead: Amount| {
        let cost = (ask.unit - (credit - ahead)).max(Amount(1));
        Demand::of(cost).behind(ahead - credit)
    };
    let wait = |usage: &Usage, ahead| match usage.wait(&terms.algorithm, env, &demand(ahead)) {
        Wait::Never => quota.period,
        wait => match terms.kind {
            Kind::FixedWindow { .. } => wait.span().min(refill),
            Kind::SlidingWindow { .. } => wait.span(),
            _ => wait
                .span()
                .max(SHORTEST_DENIAL.min(Span(quota.period.0 / 16))),
        },
    };
    let retry = (free < ask.unit.max(reserve))
        .then(|| wait(usage, rivals.outstanding() + lease.outstanding()));
    let soonest = retry.and_then(|retry| {
        let (mut usage, unconfirmed) = (
            usage.clone(),
            rivals.lapsed() + rivals.open() + lease.totals.open(),
        );
        usage.credit(&terms.algorithm, env, unconfirmed, terms.earliest_credit());
        Some(wait(&usage, lease.outstanding())).filter(|soonest| *soonest < retry)
    });
    lease.demand = retry.map_or(Amount::ZERO, |_| ask.unit);
    Grant {
        valid_for: if terms.is_fixed() {
            QUOTA_LIFE.min(refill)
        } else {
            QUOTA_LIFE
        },
        keep,
        counted: usage.used(&terms.algorithm, env) - rivals.lapsed(),
        free,
        refill,
        window: usage.window(),
        retry,
        soonest,
        ..Grant::default()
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
