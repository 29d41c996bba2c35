//! A verdict, in terms that a person can read.

use weir_core::{Admission, Control, LimitStatus, Reason, Refusal, Settled, Verdict};
use weir_policy::{Policy, Span};

use super::{Check, LimitVerdict, Reply};

impl Check {
    pub fn new(policy: &Policy, status: LimitStatus) -> Self {
        Self {
            limit: status.limit,
            cost: status.cost.as_f64(),
            charged: None,
            capacity: status.capacity.as_f64(),
            remaining: status.remaining.as_f64(),
            in_fleet: policy.limits[status.limit].fleet.is_some(),
            allowed: matches!(status.verdict, Verdict::Fits | Verdict::Waits),
            verdict: match status.verdict {
                Verdict::Fits => LimitVerdict::Fits,
                Verdict::Waits => LimitVerdict::Waits,
                Verdict::Refuses => LimitVerdict::Refuses,
                Verdict::WouldRefuse => LimitVerdict::WouldRefuse,
            },
        }
    }
}

/// Adds each limit's final cost to the checks of its admission.
pub fn settle_checks(checks: &mut [Check], settled: &Settled<'_>) {
    for status in settled.limits() {
        let mut own = checks.iter_mut().filter(|it| it.limit == status.limit);
        if let Some(check) = own.find(|it| it.verdict != LimitVerdict::WouldRefuse) {
            check.charged = Some(status.cost.as_f64());
        }
    }
}

impl From<weir_core::Reply> for Reply {
    fn from(
        weir_core::Reply {
            status,
            headers,
            body,
        }: weir_core::Reply,
    ) -> Self {
        let headers = headers
            .into_iter()
            .map(|(name, value)| (name.into_owned(), value))
            .collect();
        Self {
            status,
            headers,
            body,
        }
    }
}

pub fn why_admitted(policy: &Policy, admission: &Admission) -> String {
    match admission
        .limits()
        .find(|status| status.verdict == Verdict::WouldRefuse)
    {
        Some(shadow) => {
            let name = &policy.limits[shadow.limit].name;
            format!("The limit “{name}” would have refused it, but is in shadow.")
        }
        None if admission.limits().next().is_none() => "No limit applies to it.".to_owned(),
        None if admission.waited() > Span::ZERO => "Its turn in the queue came.".to_owned(),
        None => "Every limit that applies had room.".to_owned(),
    }
}

pub fn why_refused(policy: &Policy, refusal: &Refusal) -> String {
    let name = refusal.limit.map_or("", |limit| &policy.limits[limit].name);
    let status = refusal
        .limits()
        .find(|status| Some(status.limit) == refusal.limit);
    match (refusal.reason, status.and_then(|status| status.control)) {
        (Reason::OverLimit, Some(Control::Breaker(circuit))) => {
            format!("The breaker “{name}” is {circuit}.")
        }
        (Reason::OverLimit, _) => match status.filter(|it| it.remaining >= it.cost) {
            Some(status) if policy.limits[status.limit].fleet.is_some() => format!(
                "This proxy had used up its part of the fleet's limit “{name}”. What was left \
                 was not this proxy's to spend."
            ),
            Some(_) => format!("What the limit “{name}” had left was kept for others."),
            None => format!("The limit “{name}” had no room for it."),
        },
        (Reason::TooManyFailures, _) => {
            format!("The limit “{name}” keeps its caller out, after too many failures.")
        }
        (Reason::NeverFits, _) => format!("It costs more than the limit “{name}” ever allows."),
        (Reason::LedgerUnreachable, _) => {
            format!("The ledger could not be reached, and the limit “{name}” fails closed.")
        }
        (Reason::Job, _) => "Weir took it as a job, to answer later.".into(),
        (Reason::Blocked, _) => "An operator had blocked it.".into(),
        (Reason::QueueFull, _) => format!("The queue of the limit “{name}” was full."),
        (Reason::WaitTooLong, _) => format!("The limit “{name}” could not admit it in time."),
        (Reason::UsageQuery, _) => "Weir told the caller its usage, which spent nothing.".into(),
        (Reason::TooManyLookups, _) => "Too many callers were asking for their usage.".into(),
        (Reason::Body(fault), _) => fault.detail(policy),
        (Reason::AmbiguousKey(key), _) => {
            format!(
                "It sent the key “{}” twice, with different values.",
                policy.keys[key.0].name
            )
        }
    }
}
