//! From a policy as written to a checked one: names resolved, defaults filled in, and the rules
//! that span several fields enforced. Whatever was bad has been reported, and is left out.

mod bodies;
mod budget;
mod costs;
mod defer;
mod fields;
mod fleet;
mod keys;
mod limits;
mod matches;
mod names;
mod outcomes;
mod overrides;
mod reach;
mod replies;
mod terms;

use std::collections::HashSet;

use weir_yaml::{Errors, Field, quote};

use self::fleet::Ledger;
use self::names::Names;
pub use self::reach::warn_of_unreachable;
use crate::{Cors, Policy, RefusalFormat, syntax};

const DEFAULT_MAX_KEYS: u32 = 1_000_000;
const DEFAULT_IPV6_PREFIX: u8 = 64;
const MAX_LIMITS: usize = 1_000;
const MAX_NAMED: usize = 256;

/// `cluster` leads to a ledger for a policy that has no `fleet` block.
pub fn policy(written: &syntax::Policy, cluster: Option<&str>, errors: &mut Errors) -> Policy {
    let ledger = Ledger::of(written, cluster);
    let ipv6_prefix = written
        .ipv6_prefix
        .get()
        .map_or(DEFAULT_IPV6_PREFIX, |bits| bits.0 as u8);
    let keys = keys::check(
        bounded(&written.keys, MAX_NAMED, errors),
        ipv6_prefix,
        errors,
    );
    let costs = costs::check(bounded(&written.costs, MAX_NAMED, errors), errors);
    let names = Names::new(keys, costs);

    let mut seen = HashSet::new();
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

    let refusal =
        replies::refusal(&written.refusal, &RefusalFormat::default(), errors).unwrap_or_default();
    let limits = (bounded(&written.limits, MAX_LIMITS, errors).iter())
        .filter_map(|limit| limits::check(limit, written, &refusal, ledger, &names, errors))
        .collect();
    let mut exempt: Vec<_> = (written.exempt.items().iter())
        .map(|exempt| {
            let scope = matches::Scope::new(&names, std::slice::from_ref(exempt));
            scope.check_match(exempt, errors)
        })
        .collect();
    matches::add_head(&mut exempt);
    let (max_body, body_memory) = bodies::sizes(written, errors);
    let mut policy = Policy {
        name: (written.name.get().map(|name| name.0.clone()))
            .or(ledger.is_present().then(|| Policy::DEFAULT_NAME.into())),
        hash: String::new(),
        exempt,
        keys: names.keys,
        costs: names.costs,
        limits,
        refusal,
        cors: written.cors.get().map(|cors| Cors {
            origins: cors.origins.items().to_vec(),
        }),
        fleet: fleet::check(written, ledger, errors),
        usage_path: written.usage_path.get().map(|path| path.0.clone()),
        max_body,
        body_memory,
        body_timeout: (written.body_timeout.get()).map_or(bodies::DEFAULT_TIMEOUT, |it| it.0),
        jobs_path: (written.jobs_path.get())
            .map_or(Policy::DEFAULT_JOBS_PATH.into(), |it| it.0.clone()),
        max_keys: written
            .max_keys
            .get()
            .map_or(DEFAULT_MAX_KEYS, |keys| keys.0),
    };
    keys::show_terms(written.keys.items(), &mut policy);
    policy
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
