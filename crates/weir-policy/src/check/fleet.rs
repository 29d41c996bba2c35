//! The `fleet` block, and which limits it covers.

use weir_yaml::Errors;

use super::fields::useless;
use crate::syntax::{self, Scope};
use crate::{Fleet, Kind, OnFailure, Span};

const DEFAULT_TIMEOUT: Span = Span::millis(250);
/// Well inside a lease's life, so that a reply is never stale when it comes.
const LONGEST_TIMEOUT: Span = Span::secs(2);
const MAX_THRESHOLDS: usize = 8;
/// A shadow's callers, and costs that are read late, can go past a limit; `80` is a percentage.
const HIGHEST_THRESHOLD: f64 = 4.0;

/// Where a policy's ledger comes from.
#[derive(Clone, Copy)]
pub enum Ledger<'a> {
    Absent,
    /// From its `fleet` block, with the `on_failure` of that.
    Stated(OnFailure),
    /// From whatever runs the policy, at this cluster.
    Supplied(&'a str),
}

impl<'a> Ledger<'a> {
    pub fn of(policy: &syntax::Policy, cluster: Option<&'a str>) -> Self {
        let on_failure = policy.fleet.get().and_then(|fleet| fleet.on_failure.get());
        match policy.fleet.key {
            Some(_) => Self::Stated(on_failure.copied().unwrap_or(OnFailure::Share)),
            None => cluster.map_or(Self::Absent, Self::Supplied),
        }
    }

    pub fn is_present(self) -> bool {
        !matches!(self, Self::Absent)
    }
}

pub fn check(policy: &syntax::Policy, ledger: Ledger<'_>, errors: &mut Errors) -> Option<Fleet> {
    if let Ledger::Supplied(cluster) = ledger {
        return Some(Fleet {
            cluster: cluster.into(),
            timeout: DEFAULT_TIMEOUT,
        });
    }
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
    ledger: Ledger<'_>,
    errors: &mut Errors,
) -> Option<OnFailure> {
    let is_local_kind = kind.filter(|kind| !kind.traits().can_be_leased);
    let why_not = match (ledger, is_local_kind) {
        (_, Some(kind)) => Some(format!(
            "on `{}`, which each proxy runs on its own",
            kind.name()
        )),
        (Ledger::Absent, _) => Some("without a `fleet` block or `weir run --store`".into()),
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
            let default = match ledger {
                Ledger::Stated(on_failure) => on_failure,
                Ledger::Absent | Ledger::Supplied(_) => OnFailure::Share,
            };
            return Some(limit.on_failure.or(default));
        }
    }
    None
}

/// The shares of the limit that the ledger announces, in rising order.
pub fn notify(
    limit: &syntax::Limit,
    kind: Option<&Kind>,
    ledger: Ledger<'_>,
    errors: &mut Errors,
) -> Vec<f64> {
    let Some(place) = limit.notify.key else {
        return Vec::new();
    };
    if let Some(kind) = kind.filter(|kind| !matches!(kind, Kind::FixedWindow { .. })) {
        let error = errors.at(
            place,
            format!("`notify` is not possible on `{}`", kind.name()),
        );
        error.help("a threshold is announced once in each period, which only `fixed_window` has");
    } else if !ledger.is_present() {
        let error = errors.at(place, "`notify` needs a ledger, which calls the webhook");
        error.help("run the policy with `weir run --store FILE`, or add a `fleet` block");
    } else if matches!(limit.scope.get(), Some(Scope::Proxy)) {
        let error = errors.at(place, "`notify` is not possible with `scope: proxy`");
        error.help("the ledger calls the webhook, so it must count this limit; remove `scope`");
    }
    let mut shares = Vec::from_iter(limit.notify.items().iter().map(|share| share.0));
    tiny_sort::unstable::sort_by(&mut shares, f64::total_cmp);
    shares.dedup();
    if shares.len() > MAX_THRESHOLDS {
        errors.at(
            place,
            format!(
                "a limit has at most {MAX_THRESHOLDS} thresholds, not {}",
                shares.len()
            ),
        );
    }
    if let Some(highest) = shares.last().filter(|it| **it > HIGHEST_THRESHOLD) {
        let error = errors.at(
            place,
            format!("a threshold is at most {HIGHEST_THRESHOLD}, not {highest}"),
        );
        error.help("it is a share of the limit: write 0.8 for 80%");
    }
    shares
}
