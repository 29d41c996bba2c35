//! What a run found. Its size does not depend on how many attempts were simulated.
//!
//! A *request* is something that a caller wants done; an *attempt* is one try at it. Times are in
//! seconds from the start of the run, and latencies in milliseconds.

mod explain;
mod journey;
mod series;
mod summary;

use serde::{Deserialize, Serialize};

pub use explain::{settle_checks, why_admitted, why_refused};
pub use journey::{Attempt, Check, Ending, Journey, LimitVerdict, Reply, Verdict};
pub use series::{Change, FaultSpan, Gauge, GroupSeries, Series};
pub use summary::{
    CallerView, CostSpread, GroupSummary, JobSummary, Latency, LedgerSummary, LimitSummary,
    LimiterView, PeakInSpan, ServiceView, Summary,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Outcome {
    /// The time simulated.
    pub duration: f64,
    pub summary: Summary,
    pub series: Series,
    pub faults: Vec<FaultSpan>,
    /// A uniform sample of the requests, in order of arrival. Unless callers wait for each reply,
    /// it holds the same requests under every policy.
    pub journeys: Vec<Journey>,
    /// Ways in which the policy and the scenario do not fit, such as a limit that nothing matched.
    pub warnings: Vec<String>,
}
