//! A refusal as it is sent.

use std::borrow::Cow;

use serde::Serialize;
use weir_policy::{Placeholders, Policy, RefusalBody, Span};

use super::cors;
use super::providers::{anthropic, json_line, openai};
use super::quota::Replies;
use crate::claim::Verdict;
use crate::reason::Reason;
use crate::refusal::{Refusal, Retry};
use crate::response::RATE_LIMITED;

const PROBLEM_TYPES: &str = "https://iana.org/assignments/http-problem-types";
/// Client libraries do not sit out a longer wait; some would retry early instead.
const LONGEST_AUTOMATIC_WAIT: Span = Span::secs(120);

/// For gRPC, Envoy makes the body the `grpc-message`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(Cow<'static, str>, String)>,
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
        let client = refusal.client.as_deref();
        if let Some(headers) = client.and_then(cors::answer_preflight) {
            return Reply {
                status: 204,
                headers,
                body: String::new(),
            };
        }
        let mut reply = Reply {
            status: refusal.status,
            headers: Vec::with_capacity(8),
            body: String::new(),
        };
        reply.add("cache-control", "no-store");
        match refusal.usage.as_deref() {
            Some(usage) => reply.set_body("application/json", usage.into()),
            None => {
                reply.tell_retry(refusal);
                let add = |name, value: &str, _| reply.add(name, value);
                self.quota_headers(&refusal.claims, || None, add);
                reply.word(refusal, policy);
            }
        }
        if policy.cors.is_some() {
            cors::add_headers(client, &mut reply.headers);
        }
        reply
    }
}

impl Reply {
    fn add(&mut self, name: &'static str, value: impl Into<String>) {
        self.headers.push((name.into(), value.into()));
    }

    fn set_body(&mut self, content_type: &str, body: String) {
        self.add("content-type", content_type);
        self.body = body;
    }

    fn tell_retry(&mut self, refusal: &Refusal) {
        if refusal.limit.is_some() {
            self.add(RATE_LIMITED, "true");
        }
        if let Retry::After(wait) = refusal.retry {
            self.add("retry-after", wait.ceil_secs().to_string());
            self.add("retry-after-ms", wait.ceil_millis().to_string());
            if refusal.client.as_ref().is_some_and(|it| it.is_aws_sdk) {
                self.add("x-amz-retry-after", wait.ceil_millis().to_string());
            }
        }
        if !matches!(refusal.retry, Retry::After(wait) if wait <= LONGEST_AUTOMATIC_WAIT) {
            self.add("x-should-retry", "false");
        }
    }

    /// Adds the body, and the policy's own headers.
    fn word(&mut self, refusal: &Refusal, policy: &Policy) {
        let (status, detail) = (refusal.status, detail(refusal, policy));
        let limit = refusal.limit.map(|limit| &policy.limits[limit]);
        let format = limit.and_then(|limit| limit.refusal.as_ref());
        let format = format.unwrap_or(&policy.refusal);
        let wait = match refusal.retry {
            Retry::After(wait) => Some(wait),
            Retry::Never => None,
        };
        let values = Placeholders {
            limit: limit.map(|limit| limit.name.as_str()),
            detail: &detail,
            retry_after: wait.map(Span::ceil_secs),
            status,
        };
        match &format.body {
            _ if refusal.is_grpc => {
                // Clients read a 32-bit number, and stop at one that is negative.
                let millis = |wait: Span| wait.ceil_millis().min(i32::MAX as u64).to_string();
                self.add("grpc-status", classify(refusal).2);
                self.add("grpc-retry-pushback-ms", wait.map_or("-1".into(), millis));
                self.body.clone_from(&detail);
            }
            RefusalBody::Problem => self.set_body(
                "application/problem+json",
                problem(refusal, policy, &detail),
            ),
            RefusalBody::OpenAi => {
                self.set_body("application/json", openai(status, refusal.reason, &detail))
            }
            RefusalBody::Anthropic => self.set_body("application/json", anthropic(status, &detail)),
            RefusalBody::Own {
                content_type,
                template,
            } => self.set_body(content_type, template.render(&values)),
        }
        for (name, template) in &format.headers {
            let value = template.render(&values);
            let shapes_grpc = name == "content-type" || name.starts_with("grpc-");
            if !(value.trim().is_empty() || refusal.is_grpc && shapes_grpc) {
                self.headers.retain(|header| header.0 != name.as_str());
                self.headers
                    .push((name.clone().into(), value.trim().into()));
            }
        }
    }
}

/// Its problem type, title and gRPC status.
fn classify(refusal: &Refusal) -> (Option<&'static str>, &'static str, &'static str) {
    match (refusal.reason, refusal.status) {
        (Reason::AmbiguousKey(_), _) => (None, "Bad Request", "3"),
        (Reason::Body(fault), 503) => (None, fault.title(), "14"),
        (Reason::Body(fault), _) => (None, fault.title(), "3"),
        (Reason::TooManyLookups, _) => (None, "Too Many Requests", "8"),
        (Reason::Blocked, _) => (None, "Forbidden", "7"),
        (_, 500..) => (
            Some("#temporary-reduced-capacity"),
            "Service at capacity",
            "14",
        ),
        _ => (Some("#quota-exceeded"), "Quota exceeded", "8"),
    }
}

fn problem(refusal: &Refusal, policy: &Policy, detail: &str) -> String {
    let mut violated: Vec<_> = refusal
        .limits()
        .filter(|it| it.verdict == Verdict::Refuses)
        .map(|it| it.limit)
        .collect();
    tiny_sort::unstable::sort(&mut violated);
    let violated: Vec<_> = violated
        .iter()
        .map(|&it| policy.limits[it].name.as_str())
        .collect();
    let (kind, title, _) = classify(refusal);
    json_line(&Problem {
        r#type: &kind.map_or("about:blank".into(), |kind| [PROBLEM_TYPES, kind].concat()),
        title,
        status: refusal.status,
        detail,
        violated_policies: &violated,
    })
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
        Reason::Body(fault) => return fault.detail(policy),
        Reason::Blocked => return "This caller is blocked.".into(),
        Reason::Job => return String::new(),
        Reason::NeverFits => "never allows a request of this cost",
        Reason::OverLimit => "has no room for this request",
        Reason::TooManyFailures => "has seen too many failed attempts",
        Reason::LedgerUnreachable => "cannot be checked at present",
        Reason::QueueFull => "has a full queue",
        Reason::WaitTooLong => "cannot admit this request in time",
    };
    match refusal.retry {
        Retry::After(wait) => format!("Limit '{name}' {cause}. Retry in {} s.", wait.ceil_secs()),
        Retry::Never => format!("Limit '{name}' {cause}. A retry will not help."),
    }
}
