//! Why the proxy answers a request itself.

use weir_policy::KeyId;

use crate::body::BodyFault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    OverLimit,
    /// The cost is more than the limit ever allows.
    NeverFits,
    /// The caller is kept out for a while.
    TooManyFailures,
    QueueFull,
    /// Its turn did not come in time, or would not have.
    WaitTooLong,
    /// The limit fails closed.
    LedgerUnreachable,
    /// A key was sent twice with different values.
    AmbiguousKey(KeyId),
    /// A limit reads its body, and could not.
    Body(BodyFault),
    /// It asked for its caller's usage, and the reply gives that.
    UsageQuery,
    /// It asked for usage while the ledger was being asked about too many callers.
    TooManyLookups,
    /// An operator has blocked the caller.
    Blocked,
    /// It became a job, or asked about one. [`Refusal::job_reply`](crate::Refusal::job_reply) has the answer.
    Job,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::OverLimit => "over_limit",
            Self::NeverFits => "never_fits",
            Self::TooManyFailures => "too_many_failures",
            Self::QueueFull => "queue_full",
            Self::WaitTooLong => "wait_too_long",
            Self::LedgerUnreachable => "ledger_unreachable",
            Self::AmbiguousKey(_) => "ambiguous_key",
            Self::Body(fault) => fault.name(),
            Self::UsageQuery => "usage_query",
            Self::TooManyLookups => "too_many_lookups",
            Self::Blocked => "blocked",
            Self::Job => "job",
        }
    }
}
