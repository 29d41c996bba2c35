//! One worker's counts, and the stats that come of them.

use std::collections::VecDeque;

use weir_policy::Span;

use super::counts::{Counter, Counts};
use super::levels::{Levels, Sources, gauges};
use super::retries::{Attempt, RefusedRequests};
use super::totals::LocalCounts;
use crate::claim::{Arrival, Claim, Pending, Verdict};
use crate::lease::Target;
use crate::matching::Facts;
use crate::reason::Reason;
use crate::refusal::Retry;
use crate::request::{Request, is_grpc};
use crate::rules::Rules;
use crate::shared::Shared;
use crate::store::CellStore;
use crate::time::Instant;
use crate::wire::LONG_PERIOD;

const SHOWN_FOR: Span = Span::secs(60);
const FLUSH_INTERVAL: Span = Span::millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// An index into the policy's limits.
    pub limit: usize,
    pub name: &'static str,
    pub kind: StatKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatKind {
    /// Add this much.
    Counter(u64),
    /// Set it to this.
    Gauge(Option<u64>),
}

pub(crate) struct Metrics {
    /// One for each limit.
    limits: Vec<LocalCounts>,
    refused: RefusedRequests,
    next_flush: Instant,
    stats: VecDeque<Stat>,
}

impl Metrics {
    pub fn new(shared: Shared, rules: &Rules) -> Self {
        let mut metrics = Self {
            limits: rules
                .limits
                .iter()
                .map(|_| LocalCounts::default())
                .collect(),
            refused: RefusedRequests::new(shared, &rules.name),
            next_flush: Instant::NEVER,
            stats: VecDeque::new(),
        };
        for limit in 0..rules.limits.len() {
            metrics.publish(rules, limit, |_| Some(0), None);
        }
        metrics
    }

    /// Counts a request that has been decided for the first time, and names it if it is in trouble.
    pub fn arrive(
        &mut self,
        rules: &Rules,
        facts: &Facts<'_, impl Request>,
        claims: &mut [Claim],
        arrival: &mut Arrival,
    ) {
        let now = arrival.at;
        let attempt = Attempt::of(facts.request, is_grpc(facts.request));
        let is_in_trouble = claims.iter().any(|claim| claim.verdict != Verdict::Fits);
        let may_be_retry =
            attempt != Attempt::First && claims.iter().any(|claim| claim.flags.has_refused);
        if is_in_trouble || may_be_retry {
            arrival.fingerprint = Claim::fingerprint(claims, rules, facts);
        }
        let was_told = may_be_retry
            .then(|| self.refused.take(arrival.fingerprint, now))
            .flatten();
        for claim in claims {
            if is_in_trouble {
                let limit = claim.limit(rules);
                arrival
                    .callers
                    .push(facts.label(&limit.per, &limit.matches));
            }
            self.follow(rules, facts, claim);
            self.count(now, claim, |counts| {
                counts.add(Counter::Requests, 1);
                if attempt == Attempt::Retry || was_told.is_some() {
                    counts.add_if(Counter::RetriesMarked, attempt == Attempt::Retry);
                    counts.add_if(Counter::RetriesEstimated, attempt != Attempt::Retry);
                    counts.add_if(
                        Counter::RetriesEarly,
                        was_told.is_some_and(|told| now < told),
                    );
                }
            });
        }
    }

    pub fn queue(&mut self, now: Instant, claim: &Claim) {
        self.count(now, claim, |counts| counts.add(Counter::Queued, 1));
    }

    pub fn defer(&mut self, now: Instant, claim: &Claim) {
        self.count(now, claim, |counts| counts.add(Counter::Deferred, 1));
    }

    pub fn await_leases(&mut self, now: Instant, claims: &[Claim]) {
        for claim in claims.iter().filter(|claim| claim.lacks_lease()) {
            self.count(now, claim, |counts| counts.add(Counter::LeaseWaits, 1));
        }
    }

    pub fn admit(&mut self, now: Instant, claims: &[Claim], waited: Span) {
        for claim in claims {
            self.limits[usize::from(claim.limit)].in_flight += 1;
            self.count(now, claim, |counts| {
                let would_refuse = claim.verdict == Verdict::WouldRefuse;
                counts.add(
                    if would_refuse {
                        Counter::WouldRefuse
                    } else {
                        Counter::Admitted
                    },
                    1,
                );
                count_flags(counts, claim);
                if claim.flags.has_waited {
                    counts.add(Counter::QueueAdmitted, 1);
                    counts.add(Counter::QueueWaitMs, waited.ceil_millis());
                }
                counts.begin(claim.cost);
            });
        }
    }

    pub fn refuse(&mut self, now: Instant, pending: &Pending, reason: Reason, retry: Retry) {
        let told = match retry {
            Retry::After(wait) => now + wait,
            Retry::Never => now,
        };
        self.refused.add(pending.arrival.fingerprint, told, now);
        for claim in pending
            .claims
            .iter()
            .filter(|claim| claim.verdict == Verdict::Refuses)
        {
            self.count(now, claim, |counts| {
                counts.add(Counter::Refused, 1);
                counts.add_if(Counter::QueueFull, reason == Reason::QueueFull);
                count_flags(counts, claim);
            });
        }
    }

    /// Counts a blocked request under the limit through which its caller was found.
    #[cold]
    pub fn block(
        &mut self,
        rules: &Rules,
        now: Instant,
        facts: &Facts<'_, impl Request>,
        claims: &[Claim],
        index: usize,
    ) {
        let (limit, own) = (&rules.policy.limits[index], &rules.limits[index]);
        // An unlimited caller has made no claim.
        let made = claims
            .iter()
            .find(|claim| usize::from(claim.limit) == index);
        let mut claim = Claim {
            limit: index as u16,
            caller: facts.caller(&own.per, &limit.matches),
            verdict: Verdict::Refuses,
            ..made.cloned().unwrap_or_default()
        };
        self.follow(rules, facts, &mut claim);
        self.count(now, &claim, |counts| {
            for counter in [Counter::Requests, Counter::Refused, Counter::Blocked] {
                counts.add(counter, 1);
            }
        });
    }

    /// Keeps counts of the claim's own caller and tenant, if there is room.
    #[inline]
    fn follow(&mut self, rules: &Rules, facts: &Facts<'_, impl Request>, claim: &mut Claim) {
        let (limit, local) = (
            claim.limit(rules),
            &mut self.limits[usize::from(claim.limit)],
        );
        if !limit.per.is_empty() {
            let caller = || facts.label(&limit.per, &limit.matches);
            claim.flags.is_followed = local.callers.follow(claim.caller, claim, caller);
            if rules.has_keyed_terms {
                local.note_terms(claim);
            }
        }
        if let Some(tenant) = claim.tenant() {
            let label = || facts.label(claim.limit_rules(rules).tenant.as_slice(), &limit.matches);
            claim.flags.is_followed |= local.tenants.follow(tenant, claim, label);
        }
    }

    pub fn end(&mut self, now: Instant, claim: &Claim, is_missing: bool) {
        let local = &mut self.limits[usize::from(claim.limit)];
        local.in_flight = local.in_flight.saturating_sub(1);
        self.count(now, claim, |counts| {
            counts.add_if(Counter::CostMissing, is_missing);
            counts.end(claim.cost);
        });
    }

    pub fn recount_excess(
        &mut self,
        rules: &Rules,
        now: Instant,
        Target { limit, rule, key }: Target,
        count: u64,
    ) {
        let mut claim = Claim {
            limit,
            rule,
            caller: rules.rule(limit.into(), rule).key_of(key),
            ..Claim::default()
        };
        claim.flags.is_followed = true;
        self.count(now, &claim, |counts| counts.excess += count);
    }

    /// The fleet's budgets that a report would show, of the long limits that have had traffic lately.
    pub fn shown_leases(&self, rules: &Rules, now: Instant) -> impl Iterator<Item = Target> {
        let is_long = |limit| {
            rules
                .rule(limit, 0)
                .traits
                .quota
                .is_some_and(|it| it.period > LONG_PERIOD)
        };
        let limits = self.limits.iter().zip(&rules.policy.limits).enumerate();
        limits
            .filter(move |it| it.1.1.fleet.is_some() && is_long(it.0))
            .flat_map(move |(index, (local, limit))| {
                let callers = local
                    .callers
                    .keys()
                    .filter(move |_| now < local.touched + SHOWN_FOR);
                let whole = limit.per.is_empty().then_some((0, 0));
                whole
                    .into_iter()
                    .chain(callers)
                    .map(move |(caller, rule)| Target {
                        limit: index as u16,
                        rule,
                        key: rules.rule(index, rule).key_of(caller),
                    })
            })
    }

    fn count(&mut self, now: Instant, claim: &Claim, change: impl Fn(&mut Counts)) {
        self.touch(now, claim.limit.into());
        self.limits[usize::from(claim.limit)].count(now, claim, change);
    }

    /// Has the limit's numbers published soon.
    pub fn touch(&mut self, now: Instant, limit: usize) {
        // Twice, because workers may set a gauge out of order; the second time, all agree.
        (self.limits[limit].flushes_due, self.limits[limit].touched) = (2, now);
        self.next_flush = self.next_flush.min(now + FLUSH_INTERVAL);
    }

    #[inline]
    pub fn next_flush(&self) -> Instant {
        self.next_flush
    }

    pub fn flush(&mut self, sources: &mut Sources<'_, impl CellStore>) {
        let rules = sources.rules;
        self.next_flush = Instant::NEVER;
        for limit in 0..self.limits.len() {
            let local = &mut self.limits[limit];
            if local.flushes_due == 0 {
                continue;
            }
            local.flushes_due -= 1;
            if local.flushes_due > 0 {
                self.next_flush = sources.env.now + FLUSH_INTERVAL;
            }
            let (before, totals) = local.flush(
                &sources.shared,
                rules.limits[limit].totals_entry,
                &sources.env,
            );
            let added = |counter| {
                totals
                    .counts
                    .get(counter)
                    .checked_sub(before.get(counter))
                    .filter(|added| *added > 0)
            };
            self.publish(rules, limit, added, Some(&sources.levels(limit, &totals)));
        }
    }

    fn publish(
        &mut self,
        rules: &Rules,
        limit: usize,
        added: impl Fn(Counter) -> Option<u64>,
        levels: Option<&Levels>,
    ) {
        let counters = Counter::ALL.iter().filter_map(|&counter| {
            let added = added(counter)
                .filter(|_| counter.applies_to(&rules.policy, &rules.policy.limits[limit]))?;
            Some((counter.name(), StatKind::Counter(added)))
        });
        let gauges = gauges(rules, limit, levels.unwrap_or(&Levels::default()));
        let gauges = gauges.map(|(name, level)| (name, StatKind::Gauge(levels.and(Some(level)))));
        self.stats.extend(
            counters
                .chain(gauges)
                .map(|(name, kind)| Stat { limit, name, kind }),
        );
    }

    pub fn poll_stat(&mut self) -> Option<Stat> {
        self.stats.pop_front()
    }
}

fn count_flags(counts: &mut Counts, claim: &Claim) {
    counts.add_if(Counter::Evictions, claim.flags.has_evicted);
    counts.add_if(Counter::Degraded, claim.flags.is_degraded);
    counts.add_if(Counter::Overflowed, claim.flags.has_overflowed);
}
