//! A run over time. Every column has one value for each step.

use serde::{Deserialize, Serialize};

/// Flows are per second over the step. Levels are read at the step's end, unless they are its peak
/// or its mean.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Series {
    /// Value `i` covers the time from `i * step` to `(i + 1) * step`.
    pub step: f64,
    /// Original demand.
    pub demand: Vec<f64>,
    /// Attempts sent, retries included.
    pub offered: Vec<f64>,
    pub admitted: Vec<f64>,
    pub refused: Vec<f64>,
    /// Requests served.
    pub goodput: Vec<f64>,
    pub gave_up: Vec<f64>,
    /// Attempts that timed out, or that the upstream failed or limited.
    pub failed: Vec<f64>,
    pub wasted: Vec<f64>,
    /// The cost of the work that the upstream accepted.
    pub cost: Vec<f64>,
    /// The callers' latency for requests served in the step; absent if there were none.
    pub latency_p50: Vec<Option<f64>>,
    pub latency_p99: Vec<Option<f64>>,
    /// The peak at the upstream: at work or in its queue.
    pub in_flight: Vec<f64>,
    pub mean_in_flight: Vec<f64>,
    /// The peak of those that wait for the pool.
    pub upstream_queued: Vec<f64>,
    /// The upstream's pool; absent if it has no bound.
    pub pool: Vec<Option<f64>>,
    /// The peak of those that Weir holds.
    pub queued: Vec<f64>,
    pub mean_queued: Vec<f64>,
    /// Jobs that wait in the ledger; empty unless a limit has `defer`.
    pub jobs: Vec<f64>,
    /// Retries that are waiting for their time.
    pub backing_off: Vec<f64>,
    /// In the scenario's order.
    pub groups: Vec<GroupSeries>,
    pub gauges: Vec<Gauge>,
    /// In order of time; at most one for each limit in a step.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct GroupSeries {
    pub demand: Vec<f64>,
    pub offered: Vec<f64>,
    pub admitted: Vec<f64>,
    pub goodput: Vec<f64>,
    pub cost: Vec<f64>,
}

/// One budget, on the first proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Gauge {
    /// An index into the summary's limits.
    pub limit: usize,
    /// For a limit with `per`, the group whose first caller owns this budget.
    pub group: Option<usize>,
    /// For an adaptive limit, this is the limit as it moves.
    pub capacity: Vec<f64>,
    pub remaining: Vec<f64>,
}

/// An adaptive limit moved, or a breaker changed state, on the first proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Change {
    pub at: f64,
    pub limit: usize,
    /// The new limit, such as `42`, or the breaker's state: `open`, `probing` or `closed`.
    pub state: String,
    pub why: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FaultSpan {
    pub from: f64,
    pub until: f64,
    pub label: String,
}
