//! Whether a step's requests fared as expected, and if not, how they did.

use std::fmt::Display;

use weir_core::{Headers, LimitStatus, Limiter, Retry};
use weir_policy::{Policy, Span};
use weir_sim::outcome::why_refused;
use weir_yaml::{Place, quote};

use crate::expectation::Check;
use crate::outcome::{Group, Outcome, Sent, Verdict};
use crate::values::Count;

pub struct Unmet {
    pub place: Place,
    pub message: String,
    /// What became of the request that shows it best, and how its budgets stood.
    pub budgets: String,
}

pub fn compare(limiter: &Limiter, sent: &Sent<'_>) -> Result<(), Unmet> {
    let (requests, admitted, refused) = (sent.requests, &sent.admitted, &sent.refused);
    let unmet = |place, message, shown: Option<&Outcome>| Unmet {
        place,
        message,
        budgets: shown
            .map(|it| describe(limiter, it, requests.times))
            .unwrap_or_default(),
    };
    let count = |place, wanted, is_admitted: bool| {
        let (verdict, own, others): (_, &Group, _) = match is_admitted {
            true => ("admitted", admitted, refused),
            false => ("refused", refused, admitted),
        };
        let (times, actual) = (requests.times, own.count);
        let wanted = match wanted {
            Count::All => times,
            Count::Exactly(wanted) => wanted,
        };
        let message = match (times, admitted.count) {
            _ if actual == wanted => return Ok(()),
            (1, 0) if wanted <= 1 => "expected it to be admitted, but it was refused".into(),
            (1, _) if wanted <= 1 => "expected it to be refused, but it was admitted".into(),
            _ => format!("expected {wanted} of {times} to be {verdict}, but got {actual}"),
        };
        let shown = if actual < wanted {
            others.first.as_ref()
        } else {
            None
        };
        Err(unmet(
            place,
            message,
            shown.or(own.last.as_ref()).map(|it| &**it),
        ))
    };

    let expect = &requests.expect;
    let is_of_refusal = expect.has(Check::is_of_refusal);
    let lasts = [&admitted.last, &refused.last].into_iter().flatten();
    let last = lasts.max_by_key(|it| {
        (
            is_of_refusal && !matches!(it.verdict, Verdict::Admitted),
            it.number,
        )
    });
    let Some(last) = last else {
        return Err(unmet(requests.place, "it was never answered".into(), None));
    };
    if !expect.has(|check| matches!(check, Check::Admitted(_) | Check::Refused(_))) {
        let may_be_either = expect.has(|check| matches!(check, Check::Status(_)));
        let is_admitted =
            !is_of_refusal && (!may_be_either || matches!(last.verdict, Verdict::Admitted));
        count(requests.place, Count::All, is_admitted)?;
    }
    for (place, check) in &expect.0 {
        match *check {
            Check::Admitted(wanted) => count(*place, wanted, true)?,
            Check::Refused(wanted) => count(*place, wanted, false)?,
            _ => holds(limiter.policy(), check, last)
                .map_err(|message| unmet(*place, message, Some(last)))?,
        }
    }
    Ok(())
}

fn holds(policy: &Policy, check: &Check, outcome: &Outcome) -> Result<(), String> {
    let refusal = match &outcome.verdict {
        Verdict::Refused(refusal) => Some(refusal),
        Verdict::Admitted | Verdict::Rejected(_) => None,
    };
    let reply = outcome.reply.as_ref();
    let name = |status: &LimitStatus| policy.limits[status.limit].name.as_str();
    let named = |statuses: &[LimitStatus], wanted: &str| {
        statuses.iter().find(|it| name(it) == wanted).copied()
    };
    let among = |field, wanted: &String, verdict| {
        let with = outcome
            .limits
            .iter()
            .filter(|status| status.verdict == verdict);
        let names = Vec::from_iter(with.map(name));
        expect(names.contains(&wanted.as_str()), field, wanted, list(names))
    };
    match check {
        Check::Admitted(_) | Check::Refused(_) => Ok(()),
        Check::Status(wanted) => equal("status", *wanted, reply.map(|reply| reply.status)),
        Check::RefusedBy(wanted) => among("a refusal by", wanted, weir_core::Verdict::Refuses),
        Check::WouldRefuse(wanted) => among(
            "a shadow's refusal by",
            wanted,
            weir_core::Verdict::WouldRefuse,
        ),
        Check::Reason(wanted) => equal(
            "the reason",
            wanted.as_str(),
            refusal.map(|it| it.reason.name()),
        ),
        Check::RetryAfter(wanted) => {
            let (is_met, actual) = match refusal.map(|it| it.retry) {
                Some(Retry::After(wait)) => {
                    (wanted.covers(Some(wait)), Some(rounded(wait).to_string()))
                }
                Some(Retry::Never) => (wanted.covers(None), Some("never".into())),
                None => (false, None),
            };
            expect(is_met, "a retry time of", wanted, actual)
        }
        Check::Waited(wanted) => expect(
            wanted.covers(Some(outcome.waited)),
            "a wait of",
            wanted,
            Some(rounded(outcome.waited)),
        ),
        Check::Limits(wanted) => {
            let wanted = list(wanted.iter().map(|name| name.as_str()).collect());
            let actual = list(outcome.limits.iter().map(name).collect());
            expect(
                wanted == actual,
                "the limits",
                wanted.as_deref().unwrap_or("[]"),
                actual,
            )
        }
        Check::Remaining(limit, wanted) => {
            let actual = named(&outcome.budgets, limit).map(|it| it.remaining);
            equal(&format!("`{limit}` to be left with"), *wanted, actual)
        }
        Check::Cost(limit, wanted) => {
            let charged = |it: LimitStatus| refusal.map_or(it.cost, |_| Default::default());
            equal(
                &format!("`{limit}` to charge"),
                *wanted,
                named(&outcome.limits, limit).map(charged),
            )
        }
        Check::Header(header, wanted) => {
            let values = reply.iter().flat_map(|reply| reply.headers.all(header));
            let actual = Vec::from_iter(values.map(String::from_utf8_lossy)).join(", ");
            let field = format!("the header {} to be", quote(header));
            expect(
                actual == *wanted,
                &field,
                format!("{wanted:?}"),
                Some(format!("{actual:?}")),
            )
        }
        Check::Body(wanted) => {
            let body = reply.map(|reply| &reply.body);
            let shown = body.map(|body| format!("{:?}", &body[..body.floor_char_boundary(400)]));
            expect(
                body.is_some_and(|it| it.contains(wanted)),
                "a body that holds",
                quote(wanted),
                shown,
            )
        }
    }
}

fn equal<T: Display + PartialEq>(field: &str, wanted: T, actual: Option<T>) -> Result<(), String> {
    expect(actual.as_ref() == Some(&wanted), field, wanted, actual)
}

fn expect(
    is_met: bool,
    field: &str,
    wanted: impl Display,
    actual: Option<impl Display>,
) -> Result<(), String> {
    match actual {
        _ if is_met => Ok(()),
        Some(actual) => Err(format!("expected {field} {wanted}, but got {actual}")),
        None => Err(format!("expected {field} {wanted}, but got none")),
    }
}

fn list(mut names: Vec<&str>) -> Option<String> {
    names.sort_unstable();
    (!names.is_empty()).then(|| names.join(", "))
}

fn rounded(span: Span) -> Span {
    Span::millis(span.ceil_millis())
}

fn describe(limiter: &Limiter, outcome: &Outcome, times: u32) -> String {
    let policy = limiter.policy();
    let mut text = match times {
        1 => "the request".to_owned(),
        _ => format!("request {} of {times}", outcome.number),
    };
    text += &format!(" was sent at {}", outcome.sent);
    if outcome.waited > Span::ZERO {
        text += &format!(", and waited {}", rounded(outcome.waited));
    }
    text += &match &outcome.verdict {
        Verdict::Admitted if outcome.limits.is_empty() => ". No limit counts it.".into(),
        Verdict::Admitted => ". It was admitted.".into(),
        Verdict::Refused(refusal) => format!(". {}", why_refused(policy, refusal)),
        Verdict::Rejected(why) => format!(". {why}"),
    };
    let mut statuses = outcome.limits.clone();
    statuses.sort_by_key(|status| status.limit);
    for LimitStatus {
        limit,
        cost,
        capacity,
        remaining,
        verdict,
        ..
    } in statuses
    {
        let caller = match limiter.caller(limit, &*outcome.request) {
            caller if caller.is_empty() => caller,
            caller => format!(" for {caller}"),
        };
        let verdict = match verdict {
            weir_core::Verdict::Refuses => "; it refuses",
            weir_core::Verdict::WouldRefuse => "; it would refuse",
            weir_core::Verdict::Fits | weir_core::Verdict::Waits => "",
        };
        let name = &policy.limits[limit].name;
        text += &format!(
            "\n{name}: {remaining} of {capacity} left{caller}, at a cost of {cost}{verdict}"
        );
    }
    text
}
