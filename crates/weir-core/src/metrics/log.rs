//! What the access log says of a request that a limit refused, or would have.

use crate::claim::{Arrival, Claim, Pending, Verdict};
use crate::kind::Wait;
use crate::refusal::{Reason, Retry};
use crate::rules::Rules;

/// `None` unless reporting.
pub(crate) fn log_refusal(
    rules: &Rules,
    pending: &Pending,
    index: usize,
    reason: Reason,
    retry: Retry,
) -> Option<String> {
    let limit = &pending.claims[index].limit(rules).name;
    Some(line(
        "refused",
        limit,
        pending.arrival.callers.get(index)?,
        reason,
        retry,
    ))
}

pub(crate) fn log_shadow(rules: &Rules, claims: &[Claim], arrival: &Arrival) -> Option<String> {
    let mut named = claims.iter().zip(&arrival.callers);
    let (claim, caller) = named.find(|it| it.0.verdict == Verdict::WouldRefuse)?;
    let (reason, retry) = match claim.wait {
        Wait::Never => (Reason::NeverFits, Retry::Never),
        Wait::Exact(wait) if claim.rule(rules).counts_failures() => {
            (Reason::TooManyFailures, Retry::After(wait))
        }
        wait => (Reason::OverLimit, Retry::After(wait.span())),
    };
    Some(line(
        "would_refuse",
        &claim.limit(rules).name,
        caller,
        reason,
        retry,
    ))
}

fn line(verdict: &str, limit: &str, caller: &str, reason: Reason, retry: Retry) -> String {
    let caller = if caller.is_empty() { "all" } else { caller };
    let mut number = itoa::Buffer::new();
    let retry = match retry {
        Retry::After(wait) => number.format(wait.ceil_millis()),
        Retry::Never => "never",
    };
    let start = ["verdict=", verdict, " limit=", limit, " caller=", caller].concat();
    start + " retry_ms=" + retry + " reason=" + reason.name()
}
