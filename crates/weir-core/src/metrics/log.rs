//! What the access log says of a request that a limit refused, or would have.

use std::fmt::Write;

use weir_policy::Amount;

use crate::claim::{Arrival, Claim, Pending, Verdict};
use crate::kind::Wait;
use crate::reason::Reason;
use crate::refusal::Retry;
use crate::rules::Rules;

/// `None` unless reporting.
pub(crate) fn log_refusal(
    rules: &Rules,
    pending: &Pending,
    (index, used): (usize, Amount),
    reason: Reason,
    retry: Retry,
) -> Option<String> {
    let caller = pending.arrival.callers.get(index)?;
    Some(line(
        rules,
        (&pending.claims[index], used),
        caller,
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
    let used = claim.capacity - claim.remaining;
    Some(line(rules, (claim, used), caller, reason, retry))
}

fn line(
    rules: &Rules,
    (claim, used): (&Claim, Amount),
    caller: &str,
    reason: Reason,
    retry: Retry,
) -> String {
    let limit = claim.limit(rules);
    let verdict = if limit.shadow {
        "would_refuse"
    } else {
        "refused"
    };
    let caller = if caller.is_empty() { "all" } else { caller };
    let mut number = itoa::Buffer::new();
    let retry = match retry {
        Retry::After(wait) => number.format(wait.ceil_millis()),
        Retry::Never => "never",
    };
    let mut line = String::with_capacity(192);
    line.extend([
        "verdict=",
        verdict,
        " limit=",
        &limit.name,
        " caller=",
        caller,
    ]);
    line.extend([" retry_ms=", retry, " reason=", reason.name()]);
    if limit.kind.traits().has_capacity {
        for (name, amount) in [
            (" used=", used),
            (" quota=", claim.capacity),
            (" cost=", claim.cost),
        ] {
            line.push_str(name);
            // Formatting a fraction is slow, and a flood of refusals must stay cheap.
            match amount.0 % Amount::ONE.0 {
                0 => line.push_str(number.format(amount.whole_units())),
                _ => _ = write!(line, "{amount}"),
            }
        }
    }
    match claim.rule as usize % (limit.overrides.len() + 1) {
        0 => line.push_str(" override=none"),
        position => line.extend([" override=", number.format(position)]),
    }
    line
}
