//! Describes a policy to the ledger.

use crate::rules::Rules;
use crate::wire::{Catalog, CatalogKey, CatalogLimit};

pub(super) fn catalog(rules: &Rules) -> Catalog {
    let limits = rules.policy.limits.iter().zip(&rules.limits);
    let limits = limits.map(|(limit, own)| {
        let keys = own.per.iter().map(|key| &rules.policy.keys[key.0]);
        let overrides = limit.overrides.iter().zip(&own.rules[1..]);
        let mut own_budgets: Vec<_> = overrides
            .filter_map(|(other, rule)| Some((other.own_budget.clone()?, rule.key_of(0))))
            .collect();
        tiny_sort::unstable::sort(&mut own_budgets);
        own_budgets.dedup();
        let mut main_rules = own.rules.iter().filter(|rule| rule.key_of(0) == 0);
        CatalogLimit {
            name: limit.name.clone(),
            budget: limit.fleet.map(|_| own.names.identity),
            is_shadow: limit.shadow,
            per: keys
                .map(|key| CatalogKey {
                    name: key.name.clone(),
                    show: key.show,
                    normalisation: key.normalisation,
                })
                .collect(),
            kind: limit.kind,
            terms_vary: main_rules.any(|rule| rule.keyed.is_some() || rule.kind != limit.kind),
            own_budgets,
        }
    });
    Catalog {
        policy: rules.name.clone(),
        digest_check: rules.digest_key.check(),
        limits: limits.collect(),
    }
}
