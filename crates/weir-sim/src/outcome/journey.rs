//! What happened to one request.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Journey {
    /// An index into the summary's groups.
    pub group: usize,
    /// The request's place among those of its group, from 0.
    pub number: u64,
    /// Which of the group's callers sent it, from 1.
    pub caller: u32,
    /// Such as `GET /search`.
    pub request: String,
    pub cost: f64,
    /// The first attempts, in the order they were sent.
    pub attempts: Vec<Attempt>,
    /// How many later attempts are left out.
    pub omitted: u64,
    pub served_at: Option<f64>,
    pub gave_up_at: Option<f64>,
}

/// A time is absent if the attempt never got that far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Attempt {
    pub sent_at: f64,
    pub proxy: u32,
    /// Whether it waited in Weir, from `sent_at` until `decided_at` or its end.
    pub held: bool,
    pub decided_at: Option<f64>,
    pub verdict: Option<Verdict>,
    /// Each limit that matched, as it stood at the decision.
    pub checks: Vec<Check>,
    /// For a refusal, the limit that decided, as an index into the summary's limits.
    pub decided_by: Option<usize>,
    /// The verdict's reason, and what went wrong afterwards, in sentences.
    pub why: String,
    /// When the upstream began to work on it.
    pub started_at: Option<f64>,
    pub ended_at: Option<f64>,
    pub ending: Option<Ending>,
    /// What the caller received.
    pub reply: Option<Reply>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Admitted,
    Refused,
}

/// How an attempt ended for its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Served,
    /// By Weir.
    Refused,
    /// By the upstream's own limit.
    Limited,
    /// A 5xx, or a proxy that crashed.
    Failed,
    TimedOut,
    /// The caller chose not to send it.
    Throttled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Check {
    /// An index into the summary's limits.
    pub limit: usize,
    /// What was reserved, or would have been.
    pub cost: f64,
    /// What it came to, once the attempt has had its reply.
    pub charged: Option<f64>,
    pub capacity: f64,
    pub remaining: f64,
    /// Whether `remaining` is the whole fleet's, as this proxy last heard it.
    pub in_fleet: bool,
    pub allowed: bool,
    pub verdict: LimitVerdict,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum LimitVerdict {
    #[default]
    Fits,
    Waits,
    Refuses,
    /// A shadow limit's refusal, which refuses nobody.
    WouldRefuse,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}
