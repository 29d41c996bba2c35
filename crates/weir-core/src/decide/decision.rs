//! The all-or-nothing decision: one transaction on the cells of all a request's claims.

use std::sync::Arc;

use smallvec::SmallVec;
use weir_policy::{Amount, Limit, Span};

use crate::budget::{BudgetTerms, Cell};
use crate::claim::{Arrival, Charge, Claim, OwnTerms, Role, Verdict};
use crate::fine::Remainders;
use crate::kind::{Algorithm, Demand, Env, Receipt, Wait};
use crate::lease::{Target, Upkeep};
use crate::queue::{Place, QueueEntry, Queues};
use crate::reason::Reason;
use crate::rules::{Rule, Rules};
use crate::store::{CellStore, NoRoom, Slot, Transaction};

/// What a decision or a settlement works with, besides the cells.
pub(crate) struct Context<'a> {
    pub env: Env<'a>,
    pub rules: &'a Rules,
    pub queues: &'a Queues,
    /// Collects the leases that it has changed, and what each needs next.
    pub used_leases: &'a mut Vec<(Target, Upkeep)>,
    pub remainders: &'a mut Remainders,
}

/// What is to become of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Admit,
    /// It waits in the queue of this claim.
    Queue(usize),
    /// It waits for the leases that it lacks.
    Lease,
    Refuse(Reason),
}

/// A claim's rule and cell, looked up once for the whole decision.
#[derive(Clone, Copy)]
struct Part<'a> {
    rule: &'a Rule,
    slot: Slot<'a>,
}

impl<'a> Part<'a> {
    #[inline]
    fn of(claim: &Claim, rules: &'a Rules, own: Option<&'a OwnTerms>) -> Self {
        Self {
            rule: claim.rule(rules),
            slot: claim.slot(rules, own),
        }
    }

    /// `own` has each claim's own terms, or is empty.
    fn all(
        claims: &[Claim],
        rules: &'a Rules,
        own: &'a [Option<Arc<OwnTerms>>],
    ) -> SmallVec<[Self; 4]> {
        let own = |index: usize| own.get(index).and_then(Option::as_deref);
        let claims = claims.iter().enumerate();
        claims
            .map(|(index, claim)| Self::of(claim, rules, own(index)))
            .collect()
    }
}

struct Decision<'a, 'c, 'p> {
    context: &'a mut Context<'c>,
    claims: &'a mut [Claim],
    /// One for each claim.
    parts: &'p mut [Part<'a>],
    arrival: &'a Arrival,
    /// Where the request is queued, unless it is new.
    entry: Option<&'a QueueEntry>,
}

#[inline]
pub(crate) fn decide(
    context: &mut Context<'_>,
    cells: &mut impl CellStore,
    claims: &mut [Claim],
    arrival: &Arrival,
    entry: Option<&QueueEntry>,
) -> Next {
    let rules = context.rules;
    // Most requests have one claim, and then the compiler drops every loop and index.
    if let ([claim], false) = (&mut *claims, rules.has_keyed_terms) {
        let parts = &mut [Part::of(claim, rules, None)];
        let claims = std::slice::from_mut(claim);
        return Decision {
            context,
            claims,
            parts,
            arrival,
            entry,
        }
        .run(cells);
    }
    decide_several(context, cells, claims, arrival, entry)
}

#[inline(never)]
fn decide_several(
    context: &mut Context<'_>,
    cells: &mut impl CellStore,
    claims: &mut [Claim],
    arrival: &Arrival,
    entry: Option<&QueueEntry>,
) -> Next {
    let own_terms = &own_terms(context.rules, claims);
    let parts = &mut Part::all(claims, context.rules, own_terms)[..];
    Decision {
        context,
        claims,
        parts,
        arrival,
        entry,
    }
    .run(cells)
}

/// Brings the claims up to date, as a newcomer's, and spends nothing.
pub(crate) fn inspect(
    context: &mut Context<'_>,
    cells: &mut impl CellStore,
    claims: &mut [Claim],
    arrival: &Arrival,
) {
    let own_terms = &own_terms(context.rules, claims);
    let parts = &mut Part::all(claims, context.rules, own_terms)[..];
    let mut decision = Decision {
        context,
        claims,
        parts,
        arrival,
        entry: None,
    };
    for index in 0..decision.count() {
        let mut cell = cells.read(&decision.context.env, decision.slot(index));
        decision.check(index, &cell);
        decision.decline(index, &mut cell);
    }
}

#[inline]
fn own_terms(rules: &Rules, claims: &[Claim]) -> Vec<Option<Arc<OwnTerms>>> {
    match rules.has_keyed_terms {
        true => claims
            .iter()
            .map(|claim| claim.own_terms().cloned())
            .collect(),
        false => Vec::new(),
    }
}

impl<'a> Transaction<'a> for Decision<'a, '_, '_> {
    #[inline]
    fn count(&self) -> usize {
        self.claims.len()
    }

    #[inline(always)]
    fn slot(&self, index: usize) -> Slot<'a> {
        self.parts[index].slot
    }

    #[inline(always)]
    fn check(&mut self, index: usize, cell: &Cell) -> bool {
        let (env, rule) = (&self.context.env, self.parts[index].rule);
        let claim = &mut self.claims[index];
        claim.flags.has_refused = cell.retries().is_some();
        claim.flags.has_many_refused = cell
            .retries()
            .is_some_and(|it| it.has_many_refused(env.now));
        // A claim with a queue, an estimate or terms of its own has details.
        if claim.details.is_none() {
            let demand = Demand {
                origin: self.arrival.origin,
                ..Demand::of(claim.cost)
            };
            (claim.wait, claim.verdict) =
                (cell.usage.wait(&rule.terms, env, &demand), Verdict::Fits);
            if claim.wait == Wait::None {
                return true;
            }
        }
        self.check_in_full(index, cell)
    }

    #[inline(always)]
    fn apply(&mut self, index: usize, cell: &mut Cell) {
        let (claim, Part { rule, slot }) = (&mut self.claims[index], self.parts[index]);
        if claim.verdict == Verdict::Fits {
            let env = &self.context.env;
            let is_reservation = rule.reserves && claim.cost > Amount::ZERO;
            let demand = Demand {
                origin: self.arrival.origin,
                is_backlogged: claim.flags.is_backlogged,
                is_reservation,
                ..Demand::of(claim.cost)
            };
            (claim.worker, claim.mark) = (env.worker(), cell.spend(slot.terms, env, &demand));
            claim.charge = if is_reservation {
                Charge::Reserved
            } else {
                Charge::Spent
            };
        }
        self.context.note(claim, (rule, slot.terms), cell, true);
    }

    fn decline(&mut self, index: usize, cell: &mut Cell) {
        let (claim, Part { rule, slot }) = (&mut self.claims[index], self.parts[index]);
        claim.charge = Charge::None;
        self.context.note(claim, (rule, slot.terms), cell, false);
    }

    fn undo(&mut self, index: usize, cell: &mut Cell) {
        let claim = &self.claims[index];
        if let Some(receipt) = receipt(claim) {
            let terms = claim.terms(self.context.rules);
            cell.settle(terms, &self.context.env, receipt, claim.cost, Amount::ZERO);
        }
    }

    fn note_eviction(&mut self, index: usize) {
        self.claims[index].flags.has_evicted = true;
    }
}

impl Decision<'_, '_, '_> {
    #[inline(always)]
    fn run(mut self, cells: &mut impl CellStore) -> Next {
        let env = self.context.env;
        loop {
            match cells.transact(&env, &mut self) {
                Ok(true) => return Next::Admit,
                Ok(false) => return self.blocked(),
                Err(NoRoom(index)) => {
                    self.claims[index].flags.has_overflowed = true;
                    self.parts[index].slot.key = 0;
                }
            }
        }
    }

    #[inline(never)]
    fn check_in_full(&mut self, index: usize, cell: &Cell) -> bool {
        let terms = self.slot(index).terms;
        let Context {
            env, rules, queues, ..
        } = &*self.context;
        let claim = &mut self.claims[index];
        let (limit, rule, key) = (claim.limit(rules), claim.rule(rules), claim.key(rules));
        let least = reserve(claim, rule, terms, cell, env);
        let queue = queues.read(env, claim.limit.into());
        let queued = queue
            .as_ref()
            .map(|queue| queue.total_cost(key))
            .unwrap_or_default();
        let mut demand = Demand {
            origin: self.arrival.origin,
            ..Demand::of(claim.cost).behind(queued)
        };
        claim.flags.is_backlogged = queued > Amount::ZERO;
        claim.wait = cell.usage.wait(terms, env, &demand);
        let mut fits = claim.wait == Wait::None;
        if let Some(queue) = queue.filter(|_| !fits && queued > Amount::ZERO) {
            let place = Place {
                key,
                rank: claim.rank(),
                worker: env.worker(),
                since: self.arrival.at,
                cost: claim.expected_cost(),
            };
            demand.ahead = queue.ahead(&place, self.entry.is_none());
            claim.wait = cell.usage.wait(terms, env, &demand);
            // A newcomer takes its turn through the line, even if that turn is now, or it would go uncounted.
            fits = claim.wait == Wait::None && self.entry.is_some();
            if claim.wait == Wait::Lease && self.entry.is_none() {
                claim.wait = Wait::Estimate(None);
            }
        }
        let mut soonest = None;
        if let Wait::Exact(latest) = claim.wait {
            let least = Demand {
                cost: least,
                ..demand
            };
            let refunded = cell
                .has_reservations()
                .then(|| cell.wait_if_refunded(terms, env, &least).span());
            let waits = [refunded, cell.usage.soonest(terms, env)];
            soonest = waits
                .into_iter()
                .flatten()
                .filter(|soonest| *soonest < latest)
                .min();
        }
        if soonest != claim.soonest() {
            claim.details().soonest = soonest;
        }

        let wait = soonest.map_or(claim.wait, Wait::Exact);
        let may_wait =
            !rule.stops_caller(wait) && may_wait(limit, wait, env, self.arrival, self.entry);
        claim.verdict = match (fits, may_wait, limit.shadow) {
            (true, ..) => Verdict::Fits,
            (_, true, false) => Verdict::Waits,
            (_, false, false) => Verdict::Refuses,
            // A shadow holds no request. It reports what it spends without a lease, and a bucket's
            // debt stands in for its queue.
            (_, true, true) if claim.wait == Wait::Lease || rule.traits.repays_debt => {
                Verdict::Fits
            }
            (_, _, true) => Verdict::WouldRefuse,
        };
        matches!(claim.verdict, Verdict::Fits | Verdict::WouldRefuse)
    }

    #[inline(never)]
    fn blocked(self) -> Next {
        let with = |verdict| {
            self.claims
                .iter()
                .enumerate()
                .filter(move |(_, it)| it.verdict == verdict)
        };
        let length = |(_, claim): &(usize, &Claim)| (claim.wait == Wait::Never, claim.wait.span());
        if let Some((_, claim)) = with(Verdict::Refuses).max_by_key(length) {
            return Next::Refuse(match claim.wait {
                Wait::Never => Reason::NeverFits,
                Wait::Unreachable => Reason::LedgerUnreachable,
                Wait::Exact(_) if claim.rule(self.context.rules).counts_failures() => {
                    Reason::TooManyFailures
                }
                _ if claim.limit(self.context.rules).holds_requests() => Reason::WaitTooLong,
                _ => Reason::OverLimit,
            });
        }
        // Changing queues costs a waiter its turn, so it stays while its own still holds it back.
        // Otherwise leases come first, since a denial would spare it the wait.
        let urgency = |it: &(usize, &Claim)| {
            let is_own_queue = self.entry.is_some_and(|entry| entry.claim == it.0);
            (is_own_queue, it.1.wait == Wait::Lease, length(it))
        };
        match with(Verdict::Waits).max_by_key(urgency) {
            Some((_, claim)) if claim.wait == Wait::Lease => Next::Lease,
            Some((index, _)) => Next::Queue(index),
            // It fitted, but lost race after race for the store.
            None => {
                (self.claims[0].verdict, self.claims[0].wait) =
                    (Verdict::Refuses, Wait::Estimate(None));
                Next::Refuse(Reason::OverLimit)
            }
        }
    }
}

/// Sets what the claim would reserve, and returns the least that it could be admitted with.
///
/// A guess never refuses a budget that has room and nothing in flight: it reserves what is left.
fn reserve(
    claim: &mut Claim,
    rule: &Rule,
    terms: &BudgetTerms,
    cell: &Cell,
    env: &Env<'_>,
) -> Amount {
    let Some(estimate) = claim.details.as_mut().and_then(|it| it.estimate.as_mut()) else {
        return claim.cost;
    };
    let capacity = cell.usage.capacity(terms);
    let learned = cell
        .mean_cost()
        .filter(|_| estimate.learns)
        .unwrap_or_default();
    if rule.traits.fits_any_cost {
        estimate.guess = estimate.asked.max(learned.min(capacity));
        claim.cost = estimate.guess;
        return claim.cost;
    }
    estimate.guess = estimate
        .asked
        .max(learned)
        .min(capacity)
        .max(estimate.least);
    claim.cost = match rule.reserves && !cell.has_reservations() {
        true => estimate
            .guess
            .min(cell.usage.room(terms, env))
            .max(estimate.least),
        false => estimate.guess,
    };
    estimate.least
}

fn may_wait(
    limit: &Limit,
    wait: Wait,
    env: &Env<'_>,
    arrival: &Arrival,
    entry: Option<&QueueEntry>,
) -> bool {
    if let (Role::Job { patience_s, .. }, Some(_)) = (arrival.role, &limit.queue) {
        let is_hopeless = matches!(wait, Wait::Never | Wait::Unreachable);
        return !is_hopeless
            && !matches!(wait, Wait::Exact(span) if span > Span::secs(patience_s.into()));
    }
    let Some(queue) = limit.queue.as_ref().filter(|_| limit.holds_requests()) else {
        return wait == Wait::Lease;
    };
    let timeout = arrival.timeouts.shortest();
    let in_callers_time =
        |span: Span| timeout.is_none_or(|timeout| env.now + span < arrival.at + timeout);
    match wait {
        Wait::Never | Wait::Unreachable => false,
        Wait::Exact(span) => {
            let in_queues_time = entry.is_none_or(|entry| env.now + span <= entry.deadline);
            span <= queue.wait && in_queues_time && in_callers_time(span)
        }
        // An estimate may be wrong, so it turns away only a caller who would be gone by then.
        Wait::Estimate(Some(span)) if entry.is_none() => in_callers_time(span),
        Wait::Estimate(_) | Wait::None | Wait::Lease => true,
    }
}

/// `None` if the claim holds nothing.
pub(super) fn receipt(claim: &Claim) -> Option<Receipt> {
    let (worker, mark, is_open) = (claim.worker, claim.mark, claim.charge == Charge::Reserved);
    (claim.charge != Charge::None).then_some(Receipt {
        worker,
        mark,
        is_open,
    })
}

impl Context<'_> {
    /// Notes in the claim what the caller and the reports may be told of its budget.
    #[inline(always)]
    pub(super) fn note(
        &mut self,
        claim: &mut Claim,
        (rule, terms): (&Rule, &BudgetTerms),
        cell: &mut Cell,
        has_changed: bool,
    ) {
        let env = &self.env;
        let standing = cell
            .usage
            .standing(terms, env, rule.publishes || rule.forwards);
        (claim.capacity, claim.remaining) = (standing.capacity, standing.remaining);
        claim.refill_seconds = standing.refill.ceil_secs().try_into().unwrap_or(u32::MAX);
        if rule.follows_health() {
            claim.details().control = cell.usage.control();
        }
        if let Some((lease, terms)) = cell.usage.lease(terms) {
            claim.flags.is_degraded = lease.account().is_cut_off(env);
            claim.flags.lacks_label = terms.is_long()
                && claim.limit_rules(self.rules).shown_keys != lease.account().label;
            if claim.verdict == Verdict::WouldRefuse {
                lease.note_refusal(env.now);
            }
            if has_changed {
                self.used_leases
                    .push((claim.target(self.rules), lease.upkeep(terms, env)));
            }
        }
    }
}
