//! Totals for a whole run, from each point of view.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Summary {
    pub callers: CallerView,
    pub limiter: LimiterView,
    pub service: ServiceView,
    /// In the scenario's order.
    pub groups: Vec<GroupSummary>,
    /// In the policy's order.
    pub limits: Vec<LimitSummary>,
    /// Present if the policy has a fleet.
    pub ledger: Option<LedgerSummary>,
    /// Present if a limit has `defer`.
    pub jobs: Option<JobSummary>,
}

/// What the callers lived through: `requests = served + gave_up + unfinished`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CallerView {
    /// Original demand.
    pub requests: u64,
    /// Offered load: first tries and retries that were sent.
    pub attempts: u64,
    /// Offered load divided by original demand.
    pub amplification: f64,
    /// Requests that got a good reply while their caller still waited.
    pub served: u64,
    pub gave_up: u64,
    /// Requests still in flight, or waiting to retry, when the run ended.
    pub unfinished: u64,
    /// Attempts that a caller stopped waiting for.
    pub timed_out: u64,
    /// Attempts that a self-throttling caller did not send.
    pub throttled: u64,
    /// From a served request's first attempt to its good reply.
    pub latency: Option<Latency>,
}

/// What Weir did with attempts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct LimiterView {
    pub admitted: u64,
    pub refused: u64,
    /// Attempts that waited in Weir, however the wait ended.
    pub held: u64,
    pub peak_queued: u64,
    /// Of the attempts that were held.
    pub wait: Option<Latency>,
    /// Present if the scenario has `peak_over`.
    pub peak_in_span: Option<PeakInSpan>,
}

/// The most attempts admitted in any span of this length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct PeakInSpan {
    pub seconds: f64,
    pub admitted: u64,
}

/// What the upstream's own dashboard would show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ServiceView {
    pub received: u64,
    /// Good replies, whether or not anyone still wanted them.
    pub succeeded: u64,
    /// 5xx replies: a full queue, or a fault.
    pub failed: u64,
    /// 429 replies from the upstream's own limit.
    pub limited: u64,
    /// Good replies to callers who had left, or had been served by another attempt.
    pub wasted: u64,
    pub cache_hits: u64,
    /// The cost of the work that it accepted.
    pub cost: f64,
    /// Requests at work or in its queue.
    pub peak_in_flight: u64,
    pub mean_in_flight: f64,
    /// The share of the pool that was busy; absent without a pool.
    pub utilisation: Option<f64>,
    /// From receiving a request to its good reply.
    pub latency: Option<Latency>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct GroupSummary {
    pub name: String,
    pub callers: CallerView,
    pub admitted: u64,
    pub refused: u64,
    /// The cost of the work that the upstream accepted from this group.
    pub cost: f64,
    pub cost_per_request: Option<CostSpread>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct LimitSummary {
    pub name: String,
    /// As a policy spells it, such as `token_bucket`.
    pub kind: String,
    pub shadow: bool,
    /// Admitted attempts that this limit matched.
    pub admitted: u64,
    /// Attempts that this limit refused or, in shadow, would have.
    pub refused: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct LedgerSummary {
    /// Calls that proxies made.
    pub calls: u64,
    /// Records that the ledger read and wrote; a call may ask about many.
    pub updates: u64,
    /// Calls or their replies that never arrived.
    pub lost: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct JobSummary {
    /// Attempts that got 202.
    pub deferred: u64,
    /// Those whose callers found that the job had expired, was interrupted or was refused.
    pub failed: u64,
    pub polls: u64,
    pub peak_waiting: u64,
}

/// Milliseconds. Percentiles are within 1%.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Latency {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CostSpread {
    pub mean: f64,
    pub deviation: f64,
    pub min: f64,
    pub max: f64,
}
