//! A refused request, and when it may come back.

use serde::Serialize;
use weir_policy::{KeyId, Policy, Span};

use crate::body::BodyFault;
use crate::claim::{Claim, LimitStatus};
use crate::client::Client;
use crate::jobs::JobReply;
use crate::reason::Reason;
use crate::request::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Retry {
    After(Span),
    Never,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    pub retry: Retry,
    pub reason: Reason,
    /// Of the limits that refuse, the one with the longest wait.
    pub limit: Option<usize>,
    pub(crate) claims: Vec<Claim>,
    pub(crate) is_grpc: bool,
    pub(crate) log: Option<String>,
    /// The body that answers a usage query.
    pub(crate) usage: Option<Box<str>>,
    pub(crate) client: Option<Box<Client>>,
    pub(crate) job: Option<Box<JobReply>>,
}

impl Refusal {
    pub(crate) fn of_fault(policy: &Policy, fault: Fault, is_grpc: bool) -> Self {
        match fault {
            Fault::Ambiguous(key) => Self::of_ambiguous_key(policy, key, is_grpc),
            Fault::Body(fault) => Self::of_body(fault, is_grpc),
        }
    }

    pub fn of_body(fault: BodyFault, is_grpc: bool) -> Self {
        Self {
            retry: match fault {
                BodyFault::NoRoom | BodyFault::TooSlow => Retry::After(Span::SECOND),
                _ => Retry::Never,
            },
            is_grpc,
            log: Some(format!("verdict=refused reason={}", fault.name())),
            ..Self::of_usage_query(fault.status(), Reason::Body(fault), None)
        }
    }

    fn of_ambiguous_key(policy: &Policy, key: KeyId, is_grpc: bool) -> Self {
        let name = &policy.keys[key.0].name;
        Self {
            status: 400,
            retry: Retry::Never,
            reason: Reason::AmbiguousKey(key),
            limit: None,
            claims: Vec::new(),
            is_grpc,
            usage: None,
            client: None,
            job: None,
            log: Some(format!("verdict=refused reason=ambiguous_key key={name}")),
        }
    }

    pub(crate) fn of_usage_query(status: u16, reason: Reason, limit: Option<usize>) -> Self {
        Self {
            status,
            retry: Retry::After(Span::SECOND),
            reason,
            limit,
            claims: Vec::new(),
            is_grpc: false,
            usage: None,
            client: None,
            job: None,
            log: None,
        }
    }

    pub(crate) fn with_usage(body: String) -> Self {
        Self {
            usage: Some(body.into()),
            ..Self::of_usage_query(200, Reason::UsageQuery, None)
        }
    }

    pub(crate) fn of_block(caller: &str, left: Option<Span>, is_grpc: bool) -> Self {
        Self {
            status: 403,
            retry: left.map_or(Retry::Never, Retry::After),
            reason: Reason::Blocked,
            limit: None,
            claims: Vec::new(),
            is_grpc,
            usage: None,
            client: None,
            job: None,
            log: Some(format!("verdict=refused reason=blocked caller={caller}")),
        }
    }

    pub fn job_reply(&self) -> Option<&JobReply> {
        self.job.as_deref()
    }

    pub fn limits(&self) -> impl Iterator<Item = LimitStatus> {
        self.claims.iter().map(Claim::status)
    }

    /// The limit, caller and retry time, for the access log. `None` unless reporting.
    pub fn log(&self) -> Option<&str> {
        self.log.as_deref()
    }
}

impl From<JobReply> for Refusal {
    fn from(mut reply: JobReply) -> Self {
        let plain = Self::of_usage_query(reply.status, Reason::Job, None);
        Self {
            log: reply.log.take(),
            job: Some(Box::new(reply)),
            ..plain
        }
    }
}
