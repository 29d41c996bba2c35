//! How a policy treats one request, and why.

use serde::Serialize;
use weir_policy::{KeyId, KeyedTerms, Limit, Match, Price};

use super::events::Limiter;
use crate::claim::LimitStatus;
use crate::matching::{Facts, Reading, read_label};
use crate::request::Request;
use crate::rules::{LimitRules, Rules};
use crate::store::CellStore;
use crate::time::Now;

#[derive(Debug, Default, Serialize)]
pub struct Explanation {
    pub name: String,
    pub shadow: bool,
    pub applies: bool,
    /// The conditions that held, or for each of its matches the first that did not.
    pub why: Vec<String>,
    /// The rest is only for a limit that applies.
    pub overrides: Vec<OverrideExplanation>,
    /// Its kind and numbers; `None` if the request is unlimited.
    pub terms: Option<String>,
    /// Those that choose its budget or give its numbers, each with its value as logs show it.
    pub keys: Vec<(String, Option<String>)>,
    /// What it takes on entry.
    pub cost: Option<f64>,
    pub cost_name: Option<String>,
    /// Whether the reply may change that.
    pub is_settled: bool,
}

#[derive(Debug, Serialize)]
pub struct OverrideExplanation {
    /// From 1.
    pub position: usize,
    pub sets_numbers: bool,
    pub sets_cost: bool,
    pub has_own_budget: bool,
    pub why: String,
}

impl<S: CellStore> Limiter<S> {
    /// One for each limit, in the policy's order. Changes nothing.
    pub fn explain(&mut self, now: Now, request: &impl Request) -> Vec<Explanation> {
        let statuses = self.peek(now, request);
        let rules = &self.rules;
        let reader = Reader {
            rules,
            facts: rules.facts(request),
        };
        let limits = rules.policy.limits.iter().zip(&rules.limits).enumerate();
        let explain = |(index, (limit, own)): (usize, (&Limit, _))| {
            let coverage = reader.covers(limit);
            let mut explanation = Explanation {
                name: limit.name.clone(),
                shadow: limit.shadow,
                applies: coverage.is_ok(),
                why: coverage.map_or_else(|why_not| why_not, |why| vec![why]),
                ..Explanation::default()
            };
            if explanation.applies {
                let status = statuses.iter().find(|status| status.limit == index);
                reader.add_terms(&mut explanation, limit, own, status);
            }
            explanation
        };
        limits.map(explain).collect()
    }
}

struct Reader<'a, R> {
    rules: &'a Rules,
    facts: Facts<'a, R>,
}

impl<R: Request> Reader<'_, R> {
    fn covers(&self, limit: &Limit) -> Result<String, Vec<String>> {
        let (policy, scope) = (&self.rules.policy, &limit.matches[..]);
        if (policy.usage_path.as_ref()).is_some_and(|path| self.facts.reads_path(path)) {
            return Err(vec!["it asks for `usage_path`".into()]);
        }
        if let Some(why) = self.holds(&policy.exempt, Reading::Strict, &[]) {
            return Err(vec![format!("it is exempt, since {why}")]);
        }
        let why = match self.holds(scope, Reading::Generous, scope) {
            Some(why) => why,
            None if scope.is_empty() => "it has no `match`, so it covers every request".into(),
            None => {
                return Err(scope
                    .iter()
                    .filter_map(|one| self.fails(one, scope))
                    .collect());
            }
        };
        if let Some(why) = self.holds(&limit.except, Reading::Strict, scope) {
            return Err(vec![format!("`except` leaves it out, since {why}")]);
        }
        match self.facts.skips_as_preflight(limit) {
            true => Err(vec![
                "it is a CORS preflight, and lacks a key in `per`".into(),
            ]),
            false => Ok(why),
        }
    }

    /// The conditions of the first match that fits.
    fn holds(&self, matches: &[Match], reading: Reading, scope: &[Match]) -> Option<String> {
        let one = matches
            .iter()
            .find(|one| self.facts.fits(one, reading, scope))?;
        let conditions = one.conditions(&self.rules.policy.keys);
        let text = Vec::from_iter(conditions.into_iter().map(|it| it.text)).join(" and ");
        Some(match self.facts.fits(one, Reading::Strict, scope) {
            true => text,
            false => text + ", as an upstream might read the request",
        })
    }

    fn fails(&self, one: &Match, scope: &[Match]) -> Option<String> {
        let mut conditions = one.conditions(&self.rules.policy.keys).into_iter();
        let failed = conditions.find(|it| !self.facts.fits(&it.alone, Reading::Generous, scope))?;
        let (name, value) = self.value(failed.key, scope);
        let value = value.unwrap_or_else(|| "missing".into());
        Some(format!(
            "it applies if {}, but {name} is {value}",
            failed.text
        ))
    }

    fn value(&self, key: KeyId, scope: &[Match]) -> (String, Option<String>) {
        let label = self.facts.label(&[key], scope);
        let value = read_label(&label)
            .next()
            .map(|it| it.1.escape_debug().to_string());
        let is_present = !self.facts.value(key, scope).is_empty();
        (
            self.rules.policy.keys[key.0].name.clone(),
            value.filter(|_| is_present),
        )
    }

    fn add_terms(
        &self,
        explanation: &mut Explanation,
        limit: &Limit,
        own: &LimitRules,
        status: Option<&LimitStatus>,
    ) {
        let (policy, scope) = (&self.rules.policy, &limit.matches[..]);
        let chosen = own.overrides.choose(limit, &self.facts);
        let mut positions = Vec::from_iter(chosen.numbers.into_iter().chain(chosen.price));
        positions.dedup();
        explanation.overrides = Vec::from_iter(positions.into_iter().map(|position| {
            let (other, sets_numbers) =
                (&limit.overrides[position], chosen.numbers == Some(position));
            OverrideExplanation {
                position: position + 1,
                sets_numbers,
                sets_cost: chosen.price == Some(position),
                has_own_budget: sets_numbers && other.own_budget.is_some(),
                why: self
                    .holds(&other.matches, Reading::Generous, scope)
                    .unwrap_or_default(),
            }
        }));

        let (rule, price) = own.rule_and_price(chosen);
        let rule = &own.rules[rule];
        let mut keys = limit.per.clone();
        keys.extend(rule.keyed.iter().flat_map(|keyed| keyed.keys()));
        keys.extend(limit.queue.iter().filter_map(|queue| queue.fair));
        for value in keys.into_iter().map(|key| self.value(key, scope)) {
            if !explanation.keys.contains(&value) {
                explanation.keys.push(value);
            }
        }
        let resolve =
            |keyed: KeyedTerms| keyed.resolve(rule.kind, |key| self.facts.value(key, scope));
        let kind = rule.keyed.map_or(rule.kind, resolve);
        explanation.terms = (!rule.unlimited).then(|| kind.summary(""));
        explanation.cost = status.map(|status| status.cost.as_f64());
        explanation.is_settled = rule.reserves || rule.counts_failures();
        if let Price::Named(cost) = price {
            explanation.cost_name = Some(policy.costs[cost.0].name.clone());
        }
    }
}
