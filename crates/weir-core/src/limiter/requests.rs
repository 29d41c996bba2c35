//! A request's arrival: from its headers to a first decision.

use super::events::Limiter;
use super::job_requests::Received;
use super::parts::{Decision, Parts};
use crate::admission::Admission;
use crate::claim::{Arrival, Claim, LimitStatus, Pending, Role, Verdict};
use crate::client::Client;
use crate::deadline::Timeouts;
use crate::decide::{Next, decide, find_block, inspect, origin, plan, plan_usage};
use crate::matching::Facts;
use crate::refusal::Refusal;
use crate::request::{Request, is_grpc};
use crate::rules::Rules;
use crate::store::CellStore;
use crate::time::{Instant, Now};

impl<S: CellStore> Limiter<S> {
    /// `id` names the request in an [`Action`](super::Action) if it is held.
    #[inline]
    pub fn handle_request(&mut self, now: Now, id: u64, request: &impl Request) -> Decision {
        let mut decision = self.decide_request(now, id, request);
        if !matches!(decision, Decision::Admit(_)) {
            self.note_client(id, request, &mut decision);
        }
        decision
    }

    #[inline(never)]
    fn note_client(&mut self, id: u64, request: &impl Request, decision: &mut Decision) {
        match (Client::of(&self.rules.policy, request), decision) {
            (client, Decision::Refuse(refusal)) => refusal.client = client,
            (Some(client), _) => _ = self.clients.insert(id, client),
            (None, _) => {}
        }
    }

    #[inline(always)]
    fn decide_request(&mut self, now: Now, id: u64, request: &impl Request) -> Decision {
        let Self { rules, parts, .. } = self;
        let facts = rules.facts(request);
        if let Some(path) = &rules.policy.usage_path {
            if facts.reads_path(path) {
                return handle_usage_query(rules, parts, now, id, &facts);
            }
            // The upstream does not know this path, so it could not answer the preflight.
            let is_preflight = |client: Box<Client>| client.preflight.is_some();
            if facts.asks_to_read(path)
                && Client::of(&rules.policy, request).is_some_and(is_preflight)
            {
                return Decision::Refuse(Refusal::with_usage(String::new()));
            }
        }
        let mut run = None;
        if parts.jobs.is_some() {
            match parts.receive(rules, now, id, &facts) {
                Received::Request => {}
                Received::Job(job) => run = Some(job),
                Received::Decided(decision) => return decision,
            }
        }
        let mut claims = self.spare.pop().unwrap_or_default();
        claims.clear();
        if let Err(fault) = plan(rules, &facts, parts.metrics.is_some(), &mut claims) {
            return Decision::Refuse(Refusal::of_fault(&rules.policy, fault, is_grpc(request)));
        }
        if let Some(blocks) = parts.ledger.as_ref().and_then(|ledger| ledger.blocks())
            && let Some((limit, end)) = find_block(rules, &facts, blocks, now.monotonic)
        {
            if let Some(metrics) = &mut parts.metrics {
                metrics.block(rules, now.monotonic, &facts, &claims, limit);
            }
            let limit = &rules.policy.limits[limit];
            let caller = facts.label(&limit.per, &limit.matches);
            let left = (end != Instant::NEVER).then(|| end - now.monotonic);
            return Decision::Refuse(Refusal::of_block(&caller, left, is_grpc(request)));
        }
        if rules.defers || run.is_some() {
            let role = parts.assign_role(rules, id, &facts, &claims, run);
            if role != Role::Plain {
                let mut arrival = Arrival {
                    at: now.monotonic,
                    role,
                    ..Arrival::default()
                };
                describe(rules, &facts, &claims, &mut arrival);
                let pending = Pending { claims, arrival };
                let decision = parts.decide_with_role(rules, now, id, &facts, pending);
                self.in_flight += u64::from(matches!(decision, Decision::Admit(_)));
                return decision;
            }
        }
        if claims.is_empty() {
            self.spare.push(claims);
            return Decision::Admit(Admission::default());
        }

        parts.workers.heartbeat(now.monotonic);
        let mut arrival = Arrival {
            at: now.monotonic,
            ..Arrival::default()
        };
        let is_plain = claims
            .iter()
            .all(|claim| claim.details.is_none() && !claim.rule(rules).follows_response);
        if !is_plain {
            describe(rules, &facts, &claims, &mut arrival);
        }
        let next = parts.with_budgets(rules, now, |context, cells| {
            decide(context, cells, &mut claims, &arrival, None)
        });
        if is_plain && next != Next::Admit {
            describe(rules, &facts, &claims, &mut arrival);
        }
        if parts.ledger.is_some() && claims.iter().any(|claim| claim.flags.lacks_label) {
            parts.send_labels(rules, now, &facts, &claims);
        }
        match &mut parts.metrics {
            Some(metrics) => metrics.arrive(rules, &facts, &mut claims, &mut arrival),
            // A lone caller who polls is told apart from a crowd by its fingerprint.
            None if claims
                .iter()
                .any(|it| it.verdict != Verdict::Fits && !it.flags.has_many_refused) =>
            {
                arrival.fingerprint = Claim::fingerprint(&claims, rules, &facts);
            }
            None => {}
        }
        if next == Next::Admit {
            self.in_flight += 1;
            return Decision::Admit(parts.admit(rules, now, claims, &mut arrival));
        }
        parts.carry_out(
            rules,
            now,
            id,
            Pending { claims, arrival },
            next,
            Instant::NEVER,
        )
    }

    /// Where a request would stand before spending. Changes nothing.
    pub fn peek(&mut self, now: Now, request: &impl Request) -> Vec<LimitStatus> {
        let (rules, mut claims) = (&self.rules, Vec::new());
        let (facts, mut arrival) = (
            rules.facts(request),
            Arrival {
                at: now.monotonic,
                ..Arrival::default()
            },
        );
        _ = plan(rules, &facts, false, &mut claims);
        describe(rules, &facts, &claims, &mut arrival);
        self.parts.with_budgets(rules, now, |context, cells| {
            inspect(context, cells, &mut claims, &arrival)
        });
        claims.iter().map(Claim::status).collect()
    }
}

#[inline(never)]
fn handle_usage_query(
    rules: &Rules,
    parts: &mut Parts<impl CellStore>,
    now: Now,
    id: u64,
    facts: &Facts<'_, impl Request>,
) -> Decision {
    let claims = match plan_usage(rules, facts) {
        Ok(claims) => claims,
        Err(fault) => return Decision::Refuse(Refusal::of_fault(&rules.policy, fault, false)),
    };
    let arrival = Arrival {
        at: now.monotonic,
        is_usage_query: true,
        ..Arrival::default()
    };
    parts.workers.heartbeat(now.monotonic);
    parts.start_usage_query(rules, now, id, Pending { claims, arrival })
}

/// Reads what is needed to hold a request, refuse it or follow its response.
#[inline(never)]
fn describe(
    rules: &Rules,
    facts: &Facts<'_, impl Request>,
    claims: &[Claim],
    arrival: &mut Arrival,
) {
    arrival.is_grpc = is_grpc(facts.request);
    let may_wait =
        |claim: &Claim| claim.limit(rules).queue.is_some() || claim.limit(rules).fleet.is_some();
    if claims.iter().any(may_wait) && !matches!(arrival.role, Role::Job { .. }) {
        arrival.timeouts = Timeouts::of(facts.request);
    }
    if claims
        .iter()
        .any(|claim| claim.rule(rules).follows_health())
    {
        arrival.origin = origin(rules, facts);
    }
}
