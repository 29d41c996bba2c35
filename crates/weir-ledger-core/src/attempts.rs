//! A budget whose kind counts failures. Attempts are lent one for each request, and each holds the
//! place of a failure until its proxy reports how it went.
//!
//! A lease that lapses holds nothing. Its proxy is probably dead, so nobody learned from its attempts.

use weir_core::Instant;
use weir_core::kind::{Algorithm, Demand, Env, Outcome, Receipt, Usage, Wait};
use weir_core::wire::{Ask, Grant, LeaseTotals, QUOTA_LIFE};
use weir_policy::{Kind, Span};

use crate::leases::{Lease, Leases};
use crate::terms::RecordTerms;

/// The wait for attempts in flight, which may end at any moment.
const SHORT_WAIT: Span = Span::millis(50);

/// Applies the outcomes that are new in a lease's totals, as of the time of the last.
pub(crate) fn take_outcomes(
    usage: &mut Usage,
    terms: &RecordTerms,
    (old, new): (LeaseTotals, LeaseTotals),
    at: Instant,
) {
    let mut observe = |outcome: Outcome| {
        usage.observe(
            &terms.algorithm,
            &Env::at(at),
            Receipt::default(),
            &outcome.into(),
        )
    };
    if new.successes > old.successes {
        observe(Outcome::Success);
    }
    let failures = (new.spent - old.spent.max(new.refunded)).whole_units();
    (0..failures.min(Kind::MOST_FAILURES.into())).for_each(|_| observe(Outcome::Failure));
}

pub(crate) fn lend_attempts(
    usage: &Usage,
    terms: &RecordTerms,
    rivals: &Leases,
    lease: &mut Lease,
    ask: &Ask,
    now: Instant,
) -> Grant {
    let (env, base) = (&Env::at(now), ask.totals.consumed);
    let room = usage.remaining(&terms.algorithm, env) - rivals.outstanding();
    // Attempts in flight are counted even if they were admitted without the ledger.
    let most = room.max(ask.in_use);
    lease.granted = lease.granted.max(base + ask.need.min(most));
    let free = room - lease.outstanding();
    let (retry, soonest) = match usage.wait(&terms.algorithm, env, &Demand::of(ask.unit)) {
        Wait::Exact(span) => (Some(span), None),
        _ if free < ask.unit => (Some(SHORT_WAIT), Some(Span::ZERO)),
        _ => (None, None),
    };
    Grant {
        valid_for: QUOTA_LIFE,
        keep: (lease.outstanding() > most).then(|| most + (lease.totals.consumed - base)),
        counted: usage.used(&terms.algorithm, env),
        free,
        refill: usage.refill(&terms.algorithm, env),
        retry,
        soonest,
        ..Grant::default()
    }
}
