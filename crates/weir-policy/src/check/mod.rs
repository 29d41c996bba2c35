//! From a policy as written to a checked one: names resolved, defaults filled in, and the rules
//! that span several fields enforced. Whatever was bad has been reported, and is left out.

mod budget;
mod costs;
mod fleet;
mod keys;
mod kinds;
mod limits;
mod matches;

use std::collections::{BTreeMap, BTreeSet};

use weir_yaml::{Errors, Field, Place, quote};

use crate::{CostId, Key, KeyId, Policy, syntax};

const DEFAULT_MAX_KEYS: u32 = 1_000_000;
const MAX_LIMITS: usize = 1_000;
const MAX_NAMED: usize = 256;

/// The names that limits can refer to.
struct Names {
    keys: Vec<Key>,
    key_ids: BTreeMap<String, KeyId>,
    cost_ids: BTreeMap<String, CostId>,
}

pub fn policy(written: syntax::Policy, errors: &mut Errors) -> Policy {
    let keys = keys::check(bounded(&written.keys, MAX_NAMED, errors), errors);
    let costs = costs::check(bounded(&written.costs, MAX_NAMED, errors), errors);
    let names = Names {
        key_ids: keys
            .iter()
            .enumerate()
            .map(|(id, key)| (key.name.clone(), KeyId(id)))
            .collect(),
        cost_ids: costs
            .iter()
            .enumerate()
            .map(|(id, cost)| (cost.name.clone(), CostId(id)))
            .collect(),
        keys,
    };

    let mut seen = BTreeSet::new();
    for name in written
        .limits
        .items()
        .iter()
        .filter_map(|limit| limit.name.value.as_ref())
    {
        if !seen.insert(&name.0) {
            errors.at(
                name.place,
                format!("two limits are named {}", quote(&name.0)),
            );
        }
    }

    let limits = (bounded(&written.limits, MAX_LIMITS, errors).iter())
        .filter_map(|limit| limits::check(limit, &written, &names, errors))
        .collect();
    let exempt = (written.exempt.items().iter())
        .map(|exempt| {
            let scope = matches::Scope::new(&names, std::slice::from_ref(exempt));
            scope.check_match(exempt, errors)
        })
        .collect();
    Policy {
        name: written.name.get().map(|name| name.0.clone()),
        exempt,
        keys: names.keys,
        costs,
        limits,
        fleet: fleet::check(&written, errors),
        max_keys: written
            .max_keys
            .get()
            .map_or(DEFAULT_MAX_KEYS, |keys| keys.0),
    }
}

fn bounded<'a, T: AsRef<[Item]>, Item>(
    field: &'a Field<T>,
    most: usize,
    errors: &mut Errors,
) -> &'a [Item] {
    let items = field.items();
    if let Some((name, place)) = field.given().filter(|_| items.len() > most) {
        errors.at(
            place,
            format!("a policy has at most {most} {name}, not {}", items.len()),
        );
    }
    &items[..items.len().min(most)]
}

/// A field's name and place, if it was given.
type Given = Option<(&'static str, Place)>;

/// The first of the fields that were given. Each other is an error, which `rule` explains.
fn at_most_one(fields: &[Given], rule: &str, errors: &mut Errors) -> Given {
    let first = fields
        .iter()
        .flatten()
        .min_by_key(|(_, place)| place.start)
        .copied()?;
    for (name, place) in fields.iter().flatten().filter(|field| **field != first) {
        errors
            .at(
                *place,
                format!("`{name}` cannot stand beside `{}`", first.0),
            )
            .help(rule);
    }
    Some(first)
}

/// Reports a field that would have no effect.
fn useless(field: Given, why: &str, errors: &mut Errors) {
    if let Some((name, place)) = field {
        errors.at(place, format!("`{name}` has no effect {why}"));
    }
}
