//! A caller's own usage, read without spending any.

use weir_policy::{Kind, Span};

use super::decision::Context;
use super::plan::read_terms;
use crate::claim::Claim;
use crate::kind::{Algorithm, Wait};
use crate::matching::Facts;
use crate::reply::UsageRow;
use crate::request::{Fault, Request};
use crate::rules::Rules;
use crate::store::CellStore;

/// A fleet's figure is good for this long, so a caller who polls costs the ledger little.
const FRESH_FOR: Span = Span::secs(1);

/// A claim of no cost on each budget that some request of this caller's could draw on.
pub(crate) fn plan_usage(
    rules: &Rules,
    facts: &Facts<'_, impl Request>,
) -> Result<Vec<Claim>, Fault> {
    let (policy, mut claims) = (&rules.policy, Vec::new());
    let is_exempt = facts.caller_always_fits(&policy.exempt, &[]);
    for (index, (limit, own)) in policy.limits.iter().zip(&rules.limits).enumerate() {
        let scope = &limit.matches[..];
        let is_shown = !is_exempt
            && limit.shows_usage
            && own.rules[0].traits.quota.is_some()
            && !(limit.per.iter()).any(|key| policy.keys[key.0].source.is_about_request())
            && (scope.is_empty() || facts.caller_may_fit(scope, scope))
            && !facts.caller_always_fits(&limit.except, scope);
        if !is_shown {
            continue;
        }
        for chosen in own.overrides.choose_for_caller(limit, facts) {
            let mut claim = Claim {
                limit: index as u16,
                rule: own.rule_and_price(chosen).0 as u32,
                ..Claim::default()
            };
            if !own.per.is_empty() {
                claim.caller = facts.caller(&own.per, scope);
            }
            if let Some(keyed) = &claim.rule(rules).keyed {
                read_terms(&mut claim, keyed, rules, facts);
            }
            claims.push(claim);
        }
    }
    facts.fault.get().map_or(Ok(claims), Err)
}

/// The rows are good only if each claim's `wait` is then `None`. Others need the ledger's figure.
pub(crate) fn read_usage<'a>(
    context: &Context<'a>,
    cells: &mut impl CellStore,
    claims: &mut [Claim],
) -> Vec<UsageRow<'a>> {
    let (env, rules) = (&context.env, context.rules);
    let row = |claim: &mut Claim| {
        let (limit, rule, own) = (
            claim.limit(rules),
            claim.rule(rules),
            claim.own_terms().cloned(),
        );
        let position = claim.rule as usize % (limit.overrides.len() + 1);
        let mut row = UsageRow {
            limit: &limit.name,
            only: position
                .checked_sub(1)
                .and_then(|it| limit.overrides[it].own_budget.as_deref()),
            ..UsageRow::default()
        };
        if rule.is_skipped {
            return row;
        }
        let slot = claim.slot(rules, own.as_deref());
        let mut usage = cells.read(env, slot).usage;
        claim.wait = match usage.lease(slot.terms).map(|lease| lease.0.account()) {
            Some(account) if account.is_fresh(env.now, FRESH_FOR) => Wait::None,
            Some(account) if account.is_cut_off(env) || env.ledger.overdue_since.is_some() => {
                Wait::Unreachable
            }
            Some(_) => Wait::Lease,
            None => Wait::None,
        };
        let refill = usage.refill(slot.terms, env);
        row.used = Some(usage.used(slot.terms, env));
        row.quota = (!rule.unlimited).then(|| usage.capacity(slot.terms));
        row.resets = match rule.kind {
            _ if refill == Span::ZERO => None,
            // The ledger's answer takes a moment to come, which must not move a boundary by a second.
            Kind::FixedWindow { .. } if limit.fleet.is_some() => {
                Some(env.wall + refill - Span::millis(500))
            }
            Kind::FixedWindow { .. } => Some(env.wall + refill),
            _ => Some(env.wall + refill).filter(|_| row.used > Some(Default::default())),
        };
        row
    };
    claims.iter_mut().map(row).collect()
}
