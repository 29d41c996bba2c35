//! Turns a request into its claims: which budgets it draws on, under which terms, at what cost.

use std::hash::Hasher;
use std::sync::Arc;

use weir_policy::{
    Amount, CostId, CostSource, KeyId, KeySource, KeyedTerms, Limit, Price, Queue,
    canonical_credentials,
};

use crate::blocks::Blocks;
use crate::claim::{Claim, Estimate, OwnTerms};
use crate::kind::Origin;
use crate::matching::{Facts, Reading};
use crate::meter::stated_cost;
use crate::queue::Rank;
use crate::request::{Fault, Request};
use crate::rules::{LimitRules, Rules};
use crate::time::Instant;

/// Fails if something that an enforced limit reads is in doubt.
#[inline]
pub(crate) fn plan(
    rules: &Rules,
    facts: &Facts<'_, impl Request>,
    is_reporting: bool,
    claims: &mut Vec<Claim>,
) -> Result<(), Fault> {
    let ambiguity = || facts.fault.get().map_or(Ok(()), Err);
    if facts.fits_any(&rules.policy.exempt, Reading::Strict, &[]) {
        return ambiguity();
    }
    let mut buffer = Vec::new();
    let candidates = rules.by_path.candidates(facts, &mut buffer);
    add_claims(rules, candidates, false, facts, is_reporting, claims);
    ambiguity()?;
    // Shadows read the request last, so that what they find wrong with it refuses nobody.
    if rules.has_shadows {
        add_shadows(rules, candidates, facts, is_reporting, claims);
    }
    Ok(())
}

#[inline(always)]
fn add_claims(
    rules: &Rules,
    candidates: &[usize],
    shadows: bool,
    facts: &Facts<'_, impl Request>,
    is_reporting: bool,
    claims: &mut Vec<Claim>,
) {
    for &position in candidates {
        let index = rules.order[position];
        if rules.policy.limits[index].shadow == shadows {
            add_claim(rules, index, facts, is_reporting, claims);
        }
    }
}

#[inline(never)]
fn add_shadows(
    rules: &Rules,
    candidates: &[usize],
    facts: &Facts<'_, impl Request>,
    is_reporting: bool,
    claims: &mut Vec<Claim>,
) {
    add_claims(rules, candidates, true, facts, is_reporting, claims);
    tiny_sort::stable::sort_by_key(claims, |claim| claim.limit_rules(rules).position);
}

/// An enforced limit whose caller is blocked, and when the block ends.
#[inline(never)]
pub(crate) fn find_block(
    rules: &Rules,
    facts: &Facts<'_, impl Request>,
    blocks: &Blocks,
    now: Instant,
) -> Option<(usize, Instant)> {
    let mut buffer = Vec::new();
    let candidates = rules.by_path.candidates(facts, &mut buffer);
    let found = candidates.iter().find_map(|&position| {
        let index = rules.order[position];
        let limit = Some(&rules.policy.limits[index]).filter(|limit| !limit.shadow)?;
        let end = blocks.find(
            now,
            (index, &rules.limits[index].per),
            &limit.matches,
            facts,
        )?;
        (matches(limit, facts) && !facts.skips_as_preflight(limit)).then_some((index, end))
    });
    found.filter(|_| !facts.fits_any(&rules.policy.exempt, Reading::Strict, &[]))
}

#[inline(always)]
fn matches(limit: &Limit, facts: &Facts<'_, impl Request>) -> bool {
    let scope = &limit.matches[..];
    (scope.is_empty() || facts.fits_any(scope, Reading::Generous, scope))
        && !facts.fits_any(&limit.except, Reading::Strict, scope)
}

#[inline]
fn add_claim(
    rules: &Rules,
    index: usize,
    facts: &Facts<'_, impl Request>,
    is_reporting: bool,
    claims: &mut Vec<Claim>,
) {
    let (limit, own) = (&rules.policy.limits[index], &rules.limits[index]);
    let scope = &limit.matches[..];
    if !matches(limit, facts) {
        return;
    }
    let (rule, chosen_price) = own.rule_and_price(own.overrides.choose(limit, facts));
    if own.rules[rule].is_skipped {
        return;
    }
    let caller = match claims.last() {
        _ if own.per.is_empty() => 0,
        Some(last) if own.shares_callers_with(last.limit_rules(rules)) => last.caller,
        _ => facts.caller(&own.per, scope),
    };
    if facts.lacks_a_key() && facts.skips_as_preflight(limit) {
        return;
    }
    let claim = claims.push_mut(Claim {
        limit: index as u16,
        rule: rule as u32,
        caller,
        ..Claim::default()
    });
    match chosen_price {
        Price::Fixed(amount) => claim.cost = amount,
        Price::Named(cost) if price(claim, cost, rules, facts).is_none() => {
            return drop(claims.pop());
        }
        Price::Named(_) => {}
    }
    if let Some(keyed) = &own.rules[rule].keyed {
        read_terms(claim, keyed, rules, facts);
    }
    if let Some(tenant) = own.tenant.filter(|_| is_reporting) {
        claim.details().tenant = Some(facts.digest(tenant, scope));
    }
    if let Some(queue) = &limit.queue {
        claim.details().rank = rank(queue, limit, own, facts);
    }
}

#[inline(never)]
pub(super) fn read_terms(
    claim: &mut Claim,
    keyed: &KeyedTerms,
    rules: &Rules,
    facts: &Facts<'_, impl Request>,
) {
    let (limit, rule) = (claim.limit(rules), claim.rule(rules));
    let kind = keyed.resolve(rule.kind, |key| facts.value(key, &limit.matches));
    if kind != rule.kind {
        let terms = rule.terms_under(limit, kind);
        claim.details().own_terms = Some(Arc::new(OwnTerms { kind, terms }));
    }
}

/// The greater of what its header and its body say.
pub(crate) fn stated_in_request(
    rules: &Rules,
    id: CostId,
    facts: &Facts<'_, impl Request>,
) -> Option<Amount> {
    let cost = &rules.policy.costs[id.0];
    let in_header =
        (cost.request_header.as_ref()).and_then(|name| stated_cost(facts.request, name));
    let content = (!cost.request_json.is_empty()).then(|| facts.content());
    in_header.max(
        content
            .flatten()
            .and_then(|it| it.stated(id, &rules.policy)),
    )
}

/// `None` if the request is free, so that not even a debt refuses it.
#[inline(never)]
fn price(
    claim: &mut Claim,
    id: CostId,
    rules: &Rules,
    facts: &Facts<'_, impl Request>,
) -> Option<()> {
    let (cost, stated) = (
        &rules.policy.costs[id.0],
        stated_in_request(rules, id, facts),
    );
    let (mut estimate, mut learns) = (cost.estimate, cost.learn);
    // Less than a whole unit is no room for costs that come in whole units.
    let mut unit = if cost.estimate >= Amount::ONE {
        Amount::ONE
    } else {
        cost.estimate.min(Amount(1))
    };
    if let Some(CostSource::Llm(llm)) = &cost.source {
        let quote = facts.quote(llm)?;
        (unit, estimate, learns) = quote.reservation(estimate, learns);
        if let Some(content) = quote.hides_usage.then(|| facts.content()).flatten() {
            content.asks_usage.set(true);
        }
        claim.details().quote = Some(Box::new(quote));
    } else if let Some(name) = &cost.logged_reservation
        && let Some(reserved) = stated_cost(facts.request, name)
    {
        (estimate, learns) = (Some(reserved).filter(|it| *it > Amount::ZERO)?, false);
    }
    let (least, asked, learns) = match stated {
        Some(stated) if cost.trusted => (stated, stated, false),
        Some(stated) => (stated.max(unit), stated.max(estimate), learns),
        None => (unit, estimate, learns),
    };
    claim.cost = asked;
    if cost.source.is_some() {
        claim.details().estimate = Some(Estimate {
            cost: id,
            least,
            asked,
            learns,
            guess: asked,
        });
    }
    Some(())
}

#[inline(never)]
fn rank(queue: &Queue, limit: &Limit, own: &LimitRules, facts: &Facts<'_, impl Request>) -> Rank {
    let scope = &limit.matches;
    // A priority is a privilege, so it is read strictly.
    let priority = queue
        .priority
        .iter()
        .position(|it| facts.fits(it, Reading::Strict, scope));
    let weight = queue
        .fair
        .and_then(|key| own.weights.get(facts.value(key, scope)));
    Rank {
        priority: priority.unwrap_or(queue.priority.len()) as u32,
        fair: queue.fair.map_or(0, |key| facts.digest(key, scope)),
        weight: weight.copied().unwrap_or(1.0),
    }
}

pub(crate) fn origin(rules: &Rules, facts: &Facts<'_, impl Request>) -> Origin {
    let (mut address, mut identity) = (0, rules.digest_key.hasher());
    for (index, key) in rules.policy.keys.iter().enumerate() {
        let digest = || facts.digest(KeyId(index), &[]);
        match key.source {
            KeySource::Ip => address = digest(),
            KeySource::Header(_)
            | KeySource::Query(_)
            | KeySource::Cookie(_)
            | KeySource::Jwt(_)
            | KeySource::Attribute(_) => {
                identity.write(&digest().to_le_bytes());
            }
            _ => {}
        }
    }
    identity.write(&address.to_le_bytes());
    for name in ["authorization", "x-api-key"] {
        identity.write(&canonical_credentials(
            facts.request.first(name).unwrap_or_default(),
        ));
        identity.write(&[0]);
    }
    Origin {
        address: address as u32,
        identity: identity.finish() as u32,
    }
}
