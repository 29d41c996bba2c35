//! The `fleet` block, and which limits it covers.

use weir_yaml::Errors;

use super::fields::useless;
use crate::syntax::{self, Scope};
use crate::{Fleet, Kind, OnFailure, Span};

const DEFAULT_TIMEOUT: Span = Span::millis(250);
/// Well inside a lease's life, so that a reply is never stale when it comes.
const LONGEST_TIMEOUT: Span = Span::secs(2);

pub fn check(policy: &syntax::Policy, errors: &mut Errors) -> Option<Fleet> {
    let place = policy.fleet.key?;
    if policy.name.key.is_none() {
        let error = errors.at(place, "a policy with `fleet` needs a `name`");
        error.help("proxies share the budgets of the policy that has the same name");
    }
    let written = policy.fleet.get()?;
    if let Some(timeout) = written
        .timeout
        .value
        .as_ref()
        .filter(|it| it.0 > LONGEST_TIMEOUT)
    {
        errors.at(
            timeout.place,
            format!("`timeout` may be at most {LONGEST_TIMEOUT}"),
        );
    }
    Some(Fleet {
        cluster: written.cluster.get()?.clone(),
        timeout: written
            .timeout
            .get()
            .map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
    })
}

/// What the limit does without the ledger, if it is the fleet's.
pub fn of_limit(
    limit: &syntax::Limit,
    kind: Option<&Kind>,
    policy: &syntax::Policy,
    errors: &mut Errors,
) -> Option<OnFailure> {
    let is_local_kind = kind.filter(|kind| !kind.traits().can_be_leased);
    let why_not = match (policy.fleet.key, is_local_kind) {
        (_, Some(kind)) => Some(format!(
            "on `{}`, which each proxy runs on its own",
            kind.name()
        )),
        (None, _) => Some("without a `fleet` block".into()),
        _ => None,
    };
    match (
        limit
            .scope
            .value
            .as_ref()
            .map(|scope| (scope.value, scope.place)),
        why_not,
    ) {
        (Some((Scope::Fleet, place)), Some(why)) => {
            errors.at(place, format!("`scope: fleet` is not possible {why}"));
        }
        (_, Some(why)) => useless(limit.on_failure.given(), &why, errors),
        (Some((Scope::Proxy, _)), None) => {
            useless(limit.on_failure.given(), "with `scope: proxy`", errors)
        }
        (_, None) => {
            let default = policy.fleet.get()?.on_failure.or(OnFailure::Share);
            return Some(limit.on_failure.or(default));
        }
    }
    None
}
