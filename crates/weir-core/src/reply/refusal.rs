//! A refusal as it is sent.

use serde::Serialize;
use weir_policy::{Policy, Span};

use super::quota::Replies;
use crate::claim::Verdict;
use crate::refusal::{Reason, Refusal, Retry};
use crate::response::RATE_LIMITED;

const PROBLEM_TYPES: &str = "https://iana.org/assignments/http-problem-types";
/// Client libraries do not sit out a longer wait; some would retry early instead.
const LONGEST_AUTOMATIC_WAIT: Span = Span::secs(120);

/// For gRPC, Envoy makes the body the `grpc-message`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

/// RFC 9457.
#[derive(Serialize)]
struct Problem<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    detail: &'a str,
    #[serde(rename = "violated-policies", skip_serializing_if = "<[_]>::is_empty")]
    violated_policies: &'a [&'a str],
}

impl Replies {
    pub fn to(&self, refusal: &Refusal, policy: &Policy) -> Reply {
        let Refusal {
            status,
            retry,
            is_grpc,
            ..
        } = *refusal;
        let mut headers = Vec::with_capacity(8);
        headers.push(("cache-control", "no-store".into()));
        if let Some(body) = refusal.usage.as_deref().map(String::from) {
            headers.push(("content-type", "application/json".into()));
            return Reply {
                status,
                headers,
                body,
            };
        }
        if refusal.limit.is_some() {
            headers.push((RATE_LIMITED, "true".into()));
        }
        if let Retry::After(wait) = retry {
            headers.push(("retry-after", wait.ceil_secs().to_string()));
            headers.push(("retry-after-ms", wait.ceil_millis().to_string()));
        }
        if !matches!(retry, Retry::After(wait) if wait <= LONGEST_AUTOMATIC_WAIT) {
            headers.push(("x-should-retry", "false".into()));
        }
        self.quota_headers(
            &refusal.claims,
            || None,
            |name, value, _| headers.push((name, value.into())),
        );

        let detail = detail(refusal, policy);
        let (kind, title, grpc_status) = match (refusal.reason, status) {
            (Reason::AmbiguousKey(_), _) => (None, "Bad Request", "3"),
            (Reason::TooManyLookups, _) => (None, "Too Many Requests", "8"),
            (Reason::Blocked, _) => (None, "Forbidden", "7"),
            (_, 500..) => (
                Some("#temporary-reduced-capacity"),
                "Service at capacity",
                "14",
            ),
            _ => (Some("#quota-exceeded"), "Quota exceeded", "8"),
        };
        if is_grpc {
            let pushback = match retry {
                // Clients read a 32-bit number, and stop at one that is negative.
                Retry::After(wait) => wait.ceil_millis().min(i32::MAX as u64).to_string(),
                Retry::Never => "-1".into(),
            };
            headers.push(("grpc-status", grpc_status.into()));
            headers.push(("grpc-retry-pushback-ms", pushback));
            return Reply {
                status,
                headers,
                body: detail,
            };
        }

        let mut violated: Vec<_> = refusal
            .limits()
            .filter(|it| it.verdict == Verdict::Refuses)
            .map(|it| it.limit)
            .collect();
        violated.sort_unstable();
        let violated: Vec<_> = violated
            .iter()
            .map(|&it| policy.limits[it].name.as_str())
            .collect();
        let problem = Problem {
            r#type: &kind.map_or("about:blank".into(), |kind| [PROBLEM_TYPES, kind].concat()),
            title,
            status,
            detail: &detail,
            violated_policies: &violated,
        };
        headers.push(("content-type", "application/problem+json".into()));
        Reply {
            status,
            headers,
            body: serde_json::to_string(&problem).unwrap_or_default() + "\n",
        }
    }
}

fn detail(refusal: &Refusal, policy: &Policy) -> String {
    let name = refusal.limit.map_or("", |limit| &policy.limits[limit].name);
    let cause = match refusal.reason {
        Reason::AmbiguousKey(key) => {
            let key = &policy.keys[key.0].name;
            return format!("The key '{key}' was sent more than once, with different values.");
        }
        Reason::UsageQuery | Reason::TooManyLookups => {
            return "Too many callers are asking for their usage. Retry in 1 s.".into();
        }
        Reason::Blocked => return "This caller is blocked.".into(),
        Reason::NeverFits => "never allows a request of this cost",
        Reason::OverLimit => "has no room for this request",
        Reason::LedgerUnreachable => "cannot be checked at present",
        Reason::QueueFull => "has a full queue",
        Reason::WaitTooLong => "cannot admit this request in time",
    };
    match refusal.retry {
        Retry::After(wait) => format!("Limit '{name}' {cause}. Retry in {} s.", wait.ceil_secs()),
        Retry::Never => format!("Limit '{name}' {cause}. A retry will not help."),
    }
}
