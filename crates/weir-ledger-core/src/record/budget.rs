//! One budget in the ledger: the same algorithm as in a proxy, and the leases on it.
//!
//! Quota is **used** once a proxy reports what a request really cost. Until then it is **held**: lent
//! on a lease, or reserved for a request in flight. Held quota blocks others, also after its lease
//! has lapsed, and a report turns it into used or free however late it comes.

use serde::{Deserialize, Serialize};
use weir_core::Instant;
use weir_core::kind::{Algorithm, Env, Usage};
use weir_core::wire::{Annotations, Ask, BILLED_PERIOD, Grant, LONG_PERIOD, Label, LeaseTotals};
use weir_policy::{Amount, Kind, Span};

use crate::attempts::{lend_attempts, take_outcomes};
use crate::credits::Credits;
use crate::idempotency::AppliedKeys;
use crate::leases::{Lease, Leases, Phase};
use crate::lending::{lend_permits, lend_quota};
use crate::lows::Lows;
use crate::notices::{Level, Notices};
use crate::terms::RecordTerms;

/// How long a lease with nothing unconfirmed is remembered, in case its proxy missed the last reply.
const CONFIRMED_MEMORY: Span = Span::secs(86_400);
/// How long a closed one is, in case an earlier ask is still on its way.
const CLOSED_MEMORY: Span = Span::secs(60);
/// How long closed periods are kept: thirteen months.
pub const DEFAULT_HISTORY: Span = Span::secs(13 * 31 * 86_400);

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    /// The terms of the latest ask.
    pub(super) kind: Kind,
    /// Absent for permits, which are only ever lent.
    pub(super) usage: Option<Usage>,
    /// Only for a bucket.
    pub(super) lows: Lows,
    pub(super) leases: Leases,
    /// Oldest first.
    pub(super) closed: Vec<ClosedWindow>,
    pub label: Option<Label>,
    pub(super) credits: Credits,
    pub(super) reset_at: Instant,
    pub(super) applied: AppliedKeys,
    pub notices: Notices,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClosedWindow {
    /// Since the Unix epoch.
    pub end: Span,
    /// What leases call it: the end that it opened with.
    pub id: u64,
    pub used: Amount,
}

impl Record {
    pub fn new(terms: &RecordTerms, usage: Option<Usage>) -> Self {
        Self {
            kind: terms.kind,
            usage,
            lows: Lows::default(),
            leases: Leases::default(),
            closed: Vec::new(),
            label: None,
            credits: Credits::default(),
            reset_at: Instant::default(),
            applied: AppliedKeys::default(),
            notices: Notices::default(),
        }
    }

    pub(super) fn terms(&self) -> RecordTerms {
        RecordTerms::new(self.kind, Amount::ZERO)
    }

    /// Lets time pass. It comes before any other call.
    pub fn advance(&mut self, now: Instant, history: Span) {
        let terms = self.terms();
        for (expired, outstanding) in self.leases.lapse(now) {
            // Each at its own time, which for a fixed window is within the window that granted it.
            if self.usage.is_some() && outstanding > Amount::ZERO {
                self.charge(&terms, outstanding, Instant(expired.0.saturating_sub(1)));
            }
        }
        let (id, end) = (self.window(), self.window_end());
        if (1..=now.0).contains(&end.0) {
            let used = self.used(&terms, now);
            // A late report must find an extended window, even if nothing else was used in it.
            if terms.quota.period >= BILLED_PERIOD && (used > Amount::ZERO || id != end.0) {
                self.closed_window(id, end).used += used;
            }
            self.leases.end_window();
            self.credits.end_window();
        }
        if let Some(usage) = &mut self.usage {
            usage.advance(&terms.algorithm, &Env::at(now));
        }
        self.closed
            .retain(|closed| closed.end + history > Span(now.0));
        self.credits.prune(now);
        self.applied.prune(now);
        self.notices.prune(self.window(), now);
        self.leases.prune(now, |lease| kept_until(&terms, lease));
    }

    pub(super) fn window(&self) -> u64 {
        self.usage.as_ref().map_or(0, Usage::window)
    }

    pub(super) fn window_end(&self) -> Span {
        self.usage.as_ref().map_or(Span::ZERO, Usage::window_end)
    }

    pub(super) fn counted(&self, terms: &RecordTerms, now: Instant) -> Amount {
        let usage = self.usage.as_ref();
        usage
            .map(|usage| usage.used(&terms.algorithm, &Env::at(now)))
            .unwrap_or_default()
    }

    pub(super) fn used(&self, terms: &RecordTerms, now: Instant) -> Amount {
        if terms.counts_failures() {
            return self.counted(terms, now);
        }
        self.counted(terms, now) + self.paid(terms) - self.leases.lapsed() - self.leases.open()
    }

    /// What grants have paid in a fixed window. Under other kinds, nothing says when to forget it.
    pub(super) fn paid(&self, terms: &RecordTerms) -> Amount {
        match terms.is_fixed() {
            true => self.credits.paid(),
            false => Amount::ZERO,
        }
    }

    fn add_to_closed(&mut self, terms: &RecordTerms, window: u64, more: Amount, less: Amount) {
        if terms.quota.period < BILLED_PERIOD || more == less {
            return;
        }
        let closed = self.closed_window(window, Span(window));
        closed.used = closed.used + more - less;
    }

    /// The one that `id` names, or else a new one with this end.
    fn closed_window(&mut self, id: u64, end: Span) -> &mut ClosedWindow {
        let place = self.closed.partition_point(|it| it.end.0 < id);
        if self.closed.get(place).is_none_or(|closed| closed.id > id) {
            let used = Amount::ZERO;
            self.closed.insert(place, ClosedWindow { end, id, used });
        }
        &mut self.closed[place]
    }

    /// Also says whether the record must be written.
    pub fn answer(&mut self, ask: &Ask, annotations: &Annotations, now: Instant) -> (Grant, bool) {
        let label = annotations.label.as_ref();
        let has_new_label = label.is_some_and(|label| self.label.as_ref() != Some(label));
        if has_new_label {
            self.label = label.cloned();
        }
        let (grant, has_changed) = self.lend(ask, now);
        let has_notice = annotations.notify.as_ref().is_some_and(|notify| {
            let terms = self.terms();
            let level = Level {
                window: self.window(),
                resets: self.window_end(),
                used: self.used(&terms, now),
                allowance: terms.quota.amount + self.paid(&terms) + self.credits.left(now),
            };
            terms.is_fixed() && level.used > Amount::ZERO && self.notices.raise(notify, &level, now)
        });
        let label = self.label.as_ref().map(|label| label.shown);
        (
            Grant { label, ..grant },
            has_changed || has_new_label || has_notice,
        )
    }

    fn lend(&mut self, ask: &Ask, now: Instant) -> (Grant, bool) {
        // A renewal repeats the `starts` that it was granted under; only requests can change it.
        let is_for_requests = ask.need > Amount::ZERO
            || (ask.totals.spent > Amount::ZERO && ask.granted == Amount::ZERO);
        let starts = if is_for_requests { ask.kind } else { self.kind }.starts();
        let is_realigned = starts != self.kind.starts();
        self.kind = self.kind.with_starts(starts);
        let ask = &Ask {
            kind: ask.kind.with_starts(starts),
            spent_under: ask.spent_under.map(|kind| kind.with_starts(starts)),
            ..*ask
        };
        let terms = RecordTerms::new(ask.kind, ask.unit);
        if terms.quota.period > Span::ZERO {
            terms.charge(&mut self.usage, Amount::ZERO, now);
        }
        let known = self.leases.take(ask.lease);
        if known.is_none() && self.leases.is_full() {
            return (
                Grant {
                    retry: Some(Span::SECOND),
                    ..Grant::default()
                },
                false,
            );
        }
        let before = known.unwrap_or_else(|| unknown_lease(ask, self.window(), now));
        let mut lease = Lease {
            totals: before.totals.max(ask.totals),
            ..before
        };
        lease.granted = lease.granted.max(lease.totals.consumed);
        let grant = match terms.kind {
            _ if before.phase == Phase::Past => {
                self.add_to_closed(
                    &terms,
                    lease.window,
                    lease.totals.confirmed(),
                    before.totals.confirmed(),
                );
                // Its proxy has given up the rest, or will on reading this.
                lease.totals.consumed = lease.granted;
                Grant {
                    is_past: true,
                    valid_for: Span::SECOND,
                    ..Grant::default()
                }
            }
            Kind::Concurrency { limit } => lend_permits(&self.leases, &mut lease, ask, limit),
            _ if terms.counts_failures() => {
                let at = Instant(now.0.saturating_sub(ask.idle_for.0));
                if let Some(usage) = self.usage.as_mut().filter(|_| at >= self.reset_at) {
                    take_outcomes(usage, &terms, (before.totals, lease.totals), at);
                }
                let usage = terms.charge(&mut self.usage, Amount::ZERO, now);
                lend_attempts(usage, &terms, &self.leases, &mut lease, ask, now)
            }
            _ => {
                self.take_report(&before, &mut lease, ask, now);
                let (credit, paid) = (self.credits.left(now), self.paid(&terms));
                let usage = terms.charge(&mut self.usage, Amount::ZERO, now);
                let grant = lend_quota((usage, credit), &terms, &self.leases, &mut lease, ask, now);
                // What was lent on a grant must not be spent once that has ended.
                let credit_left = self.credits.next_end(now).map(|end| end - now);
                Grant {
                    valid_for: grant.valid_for.min(credit_left.unwrap_or(grant.valid_for)),
                    counted: grant.counted + paid,
                    extra: credit + paid,
                    ..grant
                }
            }
        };
        let grant = Grant {
            granted: lease.granted,
            excess: lease.excess,
            rivals: self.leases.valid(),
            ..grant
        };
        // An ask that reports nothing and is lent nothing, such as a denial's repeat, costs no write.
        let has_changed = lease != before || lease.outstanding() > Amount::ZERO;
        if has_changed && lease.phase != Phase::Past {
            lease.phase = Phase::Valid;
        }
        if has_changed {
            lease.expires = now + grant.valid_for;
            lease.is_closed =
                ask.is_closing && ask.totals == lease.totals && !lease.is_unconfirmed();
        }
        if has_changed || known.is_some() {
            self.leases.put(lease);
        }
        // A renewal repeats the terms that it was granted under, which may be out of date.
        let is_current = ask.need > Amount::ZERO || (has_changed && lease.granted == Amount::ZERO);
        let has_new_terms = is_current && self.kind != terms.kind;
        if has_new_terms {
            self.kind = terms.kind;
        }
        (grant, has_changed || has_new_terms || is_realigned)
    }

    /// Charges what is new in the lease's totals.
    fn take_report(&mut self, before: &Lease, lease: &mut Lease, ask: &Ask, now: Instant) {
        let terms = RecordTerms::new(ask.spent_under.unwrap_or(ask.kind), ask.unit);
        // The usage includes what a lapsed lease had outstanding. Now the lease is valid again.
        let charged = if before.phase == Phase::Lapsed {
            before.outstanding()
        } else {
            Amount::ZERO
        };
        let last_used = Instant(now.0.saturating_sub(ask.idle_for.0));
        let (new, old) = (lease.totals, before.totals);
        let (spent, refunded) = match last_used < self.reset_at {
            // Requests that came before a reset cost nothing, however late they are reported.
            true => (new.open() - old.open(), old.open() - new.open()),
            false => (new.spent - old.spent, new.refunded - old.refunded),
        };
        // What a lease covered was spent while it was valid, which a grant that has ended then pays for.
        let spent_at = match before.expires.0.checked_sub(1) {
            Some(last_valid) if spent <= before.outstanding() => last_used.min(Instant(last_valid)),
            _ => last_used,
        };
        let spent = self.credits.pay(spent, spent_at);
        self.refund(
            &terms,
            charged - spent,
            (now - before.expires) + Span(1),
            now,
        );
        let mut cost = spent - charged;
        if ask.drops_excess {
            let remaining = terms.quota.amount - self.counted(&terms, now);
            let excess = cost - ask.unit * (remaining.0 / ask.unit.0);
            (cost, lease.excess) = (cost - excess, lease.excess + excess);
        }
        self.charge(&terms, cost, now);
        let refunded = self.credits.refund(refunded);
        self.refund(&terms, refunded, ask.refund_age, now);
    }

    fn charge(&mut self, terms: &RecordTerms, cost: Amount, at: Instant) {
        terms.charge(&mut self.usage, Amount::ZERO, at);
        if terms.is_bucket() && cost > Amount::ZERO {
            self.lows.note(at, self.counted(terms, at));
        }
        terms.charge(&mut self.usage, cost, at);
    }

    /// Gives back what was charged at most `age` ago.
    fn refund(&mut self, terms: &RecordTerms, amount: Amount, age: Span, now: Instant) {
        let (env, since) = (&Env::at(now), Instant(now.0.saturating_sub(age.0)));
        let usage = terms.charge(&mut self.usage, Amount::ZERO, now);
        if amount == Amount::ZERO {
            return;
        }
        let before = usage.used(&terms.algorithm, env);
        usage.credit(&terms.algorithm, env, amount, age);
        if terms.is_bucket() {
            let credited = before - usage.used(&terms.algorithm, env);
            let safe = amount.min(self.lows.since(since).unwrap_or(before));
            usage.credit(&terms.algorithm, env, safe - credited, Span::ZERO);
            self.lows.refund(since, safe.max(credited));
        }
    }

    /// When the record would be as good as new, if no proxy said any more.
    pub fn expires(&self, history: Span) -> Instant {
        let terms = self.terms();
        let leases = self.leases.iter().map(|lease| kept_until(&terms, lease));
        let closed = self
            .closed
            .last()
            .map(|closed| Instant(closed.end.0) + history);
        let others = [
            self.credits.expires(),
            self.applied.expires(),
            self.notices.expires(),
            self.reset_at + terms.quota.period,
        ];
        let expires = leases.chain(closed).chain(others).max().unwrap_or_default();
        let Some(usage) = &self.usage else {
            return expires;
        };
        if terms.is_fixed() {
            let history = if terms.quota.period >= BILLED_PERIOD {
                history
            } else if terms.kind.starts().is_some() {
                terms.quota.period
            } else {
                Span::SECOND
            };
            return expires.max(Instant(self.window_end().0) + history);
        }
        let last = self
            .leases
            .iter()
            .map(|lease| lease.expires)
            .max()
            .unwrap_or_default();
        let mut future = Some(usage.clone());
        let future = terms.charge(&mut future, self.leases.outstanding(), last);
        expires.max(future.idle_at(&terms.algorithm, &Env::at(last)))
    }
}

fn kept_until(terms: &RecordTerms, lease: &Lease) -> Instant {
    let period = terms.quota.period;
    match lease.is_unconfirmed() {
        // A late report may still matter to the window's bill.
        true if terms.is_fixed() && period >= BILLED_PERIOD => {
            lease.expires.max(Instant(lease.window)) + period
        }
        true => lease.expires + period,
        false if period > LONG_PERIOD && lease.is_closed => lease.expires + CLOSED_MEMORY,
        false if period > LONG_PERIOD => lease.expires + period.min(CONFIRMED_MEMORY),
        false => lease.expires,
    }
}

/// A lease that is new, or that was forgotten when nothing of it mattered any more.
fn unknown_lease(ask: &Ask, window: u64, now: Instant) -> Lease {
    let is_past = (1..window.min(now.0 + 1)).contains(&ask.window);
    Lease {
        id: ask.lease,
        phase: if is_past { Phase::Past } else { Phase::Valid },
        window: if is_past { ask.window } else { window },
        granted: ask.granted,
        totals: LeaseTotals {
            consumed: ask.totals.consumed,
            spent: ask.covered.min(ask.totals.spent),
            refunded: ask.credited.min(ask.totals.refunded),
            reserved: ask.totals.settled,
            settled: ask.totals.settled,
            successes: ask.credited.min(ask.totals.successes),
        },
        ..Lease::default()
    }
}
