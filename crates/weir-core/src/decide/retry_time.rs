//! When to tell a refused caller to come back.

use weir_policy::{Amount, Span};

use super::decision::Context;
use crate::budget::{Cell, Refused, RetrySchedule};
use crate::claim::{Arrival, Claim, Pending, Verdict};
use crate::kind::{Algorithm, Demand, Wait};
use crate::refusal::Retry;
use crate::store::CellStore;

/// The wait for a shortage that may end at any moment.
const SHORT_WAIT: Span = Span::SECOND;

/// Returns the claim that keeps the caller away longest, what its budget has used, and for how long.
pub(crate) fn retry_time(
    context: &Context<'_>,
    cells: &mut impl CellStore,
    random: &mut fastrand::Rng,
    Pending { claims, arrival }: &mut Pending,
) -> (usize, Amount, Retry) {
    let Context { env, rules, .. } = context;
    let refuses = |claim: &Claim| claim.verdict == Verdict::Refuses;
    let never = claims
        .iter()
        .position(|claim| refuses(claim) && claim.wait == Wait::Never);
    let mut longest = (Span::ZERO, 0, Amount::ZERO);
    for (index, claim) in claims.iter_mut().enumerate().filter(|it| refuses(it.1)) {
        let random = random.u64(..);
        let slot = claim.slot(rules, claim.own_terms().map(|own| &**own));
        let (told, used) = cells.update(env, slot, |cell| {
            let told = match never {
                Some(_) => {
                    RetrySchedule::note(cell.usage_and_retries().1, env.now);
                    claim.wait.span()
                }
                None => schedule(context, cell, claim, arrival, random),
            };
            (told, cell.usage.used(slot.terms, env))
        });
        if never.is_none_or(|never| never == index) {
            longest = longest.max((told.max(Span(1)), index, used));
        }
        let more_within = told.min(claim.wait.span()).ceil_secs();
        claim.refill_seconds = claim
            .refill_seconds
            .min(more_within.try_into().unwrap_or(u32::MAX));
        if claim.limit(rules).queue.is_some() {
            // What the budget has left is spoken for.
            claim.remaining = claim.remaining.min(claim.cost - Amount(1));
        }
    }
    let (wait, index, used) = longest;
    (
        index,
        used,
        never.map_or(Retry::After(wait), |_| Retry::Never),
    )
}

/// Finds the caller a time among the others that the budget has refused.
fn schedule(
    Context { env, rules, .. }: &Context<'_>,
    cell: &mut Cell,
    claim: &Claim,
    arrival: &Arrival,
    random: u64,
) -> Span {
    let (terms, spread) = (claim.terms(rules), claim.limit(rules).spread);
    if let Some((lease, _)) = cell.usage.lease(terms) {
        lease.note_refusal(env.now);
    }
    let (usage, retries) = cell.usage_and_retries();
    let latest = claim.wait.span();
    if claim.rule(rules).stops_caller(claim.wait) {
        RetrySchedule::note(retries, env.now);
        return latest;
    }
    let soonest = claim.soonest().unwrap_or(latest);
    if soonest < SHORT_WAIT && SHORT_WAIT < latest {
        // Refunds do not come at the budget's pace, so there is none to spread callers by.
        RetrySchedule::note(retries, env.now);
        return latest.min(SHORT_WAIT + Span(random % (spread.min(SHORT_WAIT).0 + 1)));
    }
    let demand = Demand {
        origin: arrival.origin,
        ..Demand::of(claim.cost)
    };
    let fits_after = |others| match claim.soonest() {
        Some(_) => env.now,
        None => {
            env.now
                + usage
                    .wait(terms, env, &demand.behind(claim.cost * others))
                    .span()
        }
    };
    let refused = Refused {
        now: env.now,
        exact: env.now + latest.min(soonest.max(SHORT_WAIT)),
        gap: usage.gap(terms, claim.expected_cost()),
        cost: claim.expected_cost(),
        fits_after: &fits_after,
        spread,
        fingerprint: arrival.fingerprint as u32,
        random,
    };
    RetrySchedule::add(retries, &refused) - env.now
}
