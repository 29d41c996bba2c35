//! After admission: reservations become real costs, permits come back, and the limits that follow
//! the upstream learn how it fared.

use weir_policy::{Amount, Count, Span};

use super::decision::{Context, receipt};
use crate::admission::{End, Progress};
use crate::claim::{Charge, Claim, Verdict};
use crate::kind::{Algorithm, Follows, Observation, Outcome};
use crate::meter::Measured;
use crate::request::Headers;
use crate::response::{self, Health};
use crate::store::CellStore;

/// A change to a budget, made at once.
#[derive(Clone, Copy, Default)]
struct Settlement {
    /// What the request holds of the budget from now on.
    holds: Option<Amount>,
    learn: Option<Amount>,
    seen: Option<Observation>,
}

impl Settlement {
    const NOTHING_HELD: Self = Self {
        holds: Some(Amount::ZERO),
        learn: None,
        seen: None,
    };

    fn seeing(self, seen: Observation) -> Self {
        Self {
            seen: Some(seen),
            ..self
        }
    }
}

/// The response's headers have come.
pub(crate) fn settle_response(
    context: &mut Context<'_>,
    cells: &mut impl CellStore,
    claims: &mut [Claim],
    progress: &mut Progress,
    response: &impl Headers,
) {
    let (status, health) = (response::status(response), response::health(response));
    let latency = upstream_latency(context, progress);
    progress.replied = Some((health, latency));
    progress.meters.start(response);
    let seen = Observation {
        health,
        latency,
        pushback: None,
        origin: progress.origin,
        outcome: Outcome::Neither,
    };

    for claim in claims {
        let (limit, rule, cost) = (
            claim.limit(context.rules),
            claim.rule(context.rules),
            claim.cost,
        );
        let is_counted = limit
            .count
            .as_ref()
            .is_none_or(|count| counts(count, status));
        let stated = claim
            .measured()
            .and_then(|cost| progress.meters.stated(cost));
        let settlement = match rule.traits.follows {
            Follows::FirstByte => Settlement::NOTHING_HELD.seeing(seen),
            // A gRPC call's outcome is in its trailers.
            Follows::Health if !progress.is_grpc => Settlement::default().seeing(seen),
            Follows::Pushback => match response::pushback(response, context.env.wall) {
                None => continue,
                pushback => Settlement::default().seeing(Observation { pushback, ..seen }),
            },
            Follows::Outcome => {
                if let Some(status) = response::final_status(response) {
                    settle_attempt(context, cells, claim, Some(status));
                }
                continue;
            }
            Follows::Nothing if !is_counted => Settlement::NOTHING_HELD,
            Follows::Nothing if stated.is_some() => Settlement {
                holds: stated,
                learn: stated,
                seen: None,
            },
            Follows::Nothing if claim.measured().is_none() => Settlement::default(),
            Follows::Nothing | Follows::End | Follows::Health => continue,
        };
        settle(context, cells, claim, settlement);
        if rule.holds_permit() {
            (claim.charge, claim.cost) = (Charge::None, cost);
        } else if !is_counted {
            claim.charge = Charge::None;
        }
    }
}

/// Settles a claim for good. Says whether it had a cost that could not be read.
pub(crate) fn settle_end(
    context: &mut Context<'_>,
    cells: &mut impl CellStore,
    claim: &mut Claim,
    progress: &Progress,
    end: End,
) -> bool {
    let elapsed = context.env.now - progress.admitted;
    let measured = measure(claim, progress, elapsed, end);
    let budget = (claim.limit, claim.key(context.rules));
    let cost =
        (measured.as_ref()).map_or(claim.cost, |it| context.remainders.round(budget, it.cost));
    let learn = measured
        .as_ref()
        .filter(|it| it.was_read && it.is_whole)
        .map(|_| cost);
    let seen = final_observation(context, progress, end);
    let is_counted = progress.replied.is_some() && !progress.is_grpc;
    let settlement = match claim.rule(context.rules).traits.follows {
        Follows::Nothing => Settlement {
            holds: Some(cost),
            learn,
            seen: None,
        },
        Follows::End => Settlement {
            learn,
            ..Settlement::NOTHING_HELD
        }
        .seeing(Observation {
            latency: elapsed,
            ..seen
        }),
        Follows::FirstByte => Settlement::NOTHING_HELD.seeing(seen),
        Follows::Health if !is_counted => Settlement::default().seeing(seen),
        Follows::Health
            if end == End::Reset && progress.replied.is_some_and(|it| it.0 != Health::Failed) =>
        {
            Settlement::default().seeing(Observation {
                health: Health::Spoiled,
                ..seen
            })
        }
        Follows::Health | Follows::Pushback => Settlement::default(),
        Follows::Outcome => {
            let broken = (end == End::Reset).then_some(502);
            settle_attempt(context, cells, claim, progress.grpc_status.or(broken));
            return false;
        }
    };
    settle(context, cells, claim, settlement);
    claim.cost = cost;
    measured.is_some_and(|measured| !measured.was_read)
}

/// There is no `status` if the caller left first. That is a failure, since the time that a reply
/// takes can tell a guesser as much as the reply. The attempt's final cost is 1 if it failed.
fn settle_attempt(
    context: &mut Context<'_>,
    cells: &mut impl CellStore,
    claim: &mut Claim,
    status: Option<u16>,
) {
    if claim.charge == Charge::None {
        return;
    }
    let outcome = match claim.limit(context.rules).outcomes.as_ref().zip(status) {
        Some((outcomes, status)) if outcomes.is_success(status) => Outcome::Success,
        Some((outcomes, status)) if !outcomes.is_failure(status) => Outcome::Neither,
        _ => Outcome::Failure,
    };
    settle(
        context,
        cells,
        claim,
        Settlement::NOTHING_HELD.seeing(outcome.into()),
    );
    claim.charge = Charge::None;
    claim.cost = Amount::units((outcome == Outcome::Failure).into());
}

/// The request will not go upstream after all.
pub(crate) fn refund(context: &mut Context<'_>, cells: &mut impl CellStore, claim: &mut Claim) {
    let cost = claim.cost;
    let seen = Observation {
        health: Health::Abandoned,
        ..Outcome::Neither.into()
    };
    let settlement = match claim.rule(context.rules).traits.follows {
        Follows::Outcome => Settlement::NOTHING_HELD.seeing(seen),
        // A breaker waits to hear of its probes.
        Follows::Health => Settlement::default().seeing(seen),
        _ => Settlement::NOTHING_HELD,
    };
    settle(context, cells, claim, settlement);
    (claim.charge, claim.cost) = (Charge::None, cost);
}

/// `None` if what was charged simply stands.
fn measure(claim: &Claim, progress: &Progress, elapsed: Span, end: End) -> Option<Measured> {
    let is_refunded = claim.charge == Charge::None && claim.verdict == Verdict::Fits;
    let id = claim.measured().filter(|_| !is_refunded)?;
    (progress.meters).measure(id, claim.unread_cost(), elapsed, end == End::Complete)
}

fn settle(
    context: &mut Context<'_>,
    cells: &mut impl CellStore,
    claim: &mut Claim,
    settlement: Settlement,
) {
    let Some(receipt) = receipt(claim) else {
        return;
    };
    let (from, to) = (claim.cost, settlement.holds.unwrap_or(claim.cost));
    // A cost is learned once, even if both a header and the end state it.
    let estimate = claim
        .details
        .as_mut()
        .and_then(|details| details.estimate.as_mut());
    let learn = settlement
        .learn
        .filter(|_| estimate.is_some_and(|it| std::mem::take(&mut it.learns)));
    let is_changed = to != from || receipt.is_open;
    if !is_changed && learn.is_none() && settlement.seen.is_none() {
        return;
    }
    let own = claim.own_terms().cloned();
    let (env, slot) = (context.env, claim.slot(context.rules, own.as_deref()));
    cells.update(&env, slot, |cell| {
        if is_changed {
            cell.settle(slot.terms, &env, receipt, from, to);
        }
        if let Some(seen) = &settlement.seen {
            cell.usage.observe(slot.terms, &env, receipt, seen);
        }
        if let Some(cost) = learn {
            cell.learn_cost(cost, env.now);
        }
        context.note(claim, (claim.rule(context.rules), slot.terms), cell, true);
    });
    (claim.cost, claim.charge) = (to, Charge::Spent);
    if to < from || receipt.is_open {
        context.queues.wake_next(&env, slot.limit, slot.key);
    }
}

fn counts(count: &Count, status: u16) -> bool {
    let is_listed = |status| count.statuses.iter().any(|range| range.contains(&status));
    // 101 is how a WebSocket succeeds.
    (is_listed(status) || (status == 101 && !count.except && is_listed(200))) != count.except
}

/// Until it has the whole request, the upstream has kept nobody waiting. After the proxy has been
/// paused, there is no telling how long it took.
fn upstream_latency(Context { env, .. }: &Context<'_>, progress: &Progress) -> Span {
    match progress.is_uploading || env.has_stalled_since(progress.sent) {
        true => Span::ZERO,
        false => env.now - progress.sent,
    }
}

fn final_observation(context: &Context<'_>, progress: &Progress, end: End) -> Observation {
    let unanswered = || (Health::Abandoned, upstream_latency(context, progress));
    let (health, latency) = progress.replied.unwrap_or_else(unanswered);
    let health = if end == End::Reset {
        Health::Failed
    } else {
        health
    };
    Observation {
        health,
        latency,
        pushback: None,
        origin: progress.origin,
        outcome: Outcome::Neither,
    }
}
