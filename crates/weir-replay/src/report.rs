//! What a replay found. Times are RFC 3339, in UTC.

use std::fmt;

use serde::Serialize;

use crate::Format;

macro_rules! shared_with_the_page {
    ($($item:item)+) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        #[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
        $item
    )+};
}

shared_with_the_page! {
    pub struct Report {
        /// `admitted + refused`.
        pub requests: u64,
        pub admitted: u64,
        /// With retries, the requests that gave up.
        pub refused: u64,
        /// Set if the totals leave out limits that could not be replayed.
        pub caveat: Option<String>,
        /// Requests that could not be read.
        pub skipped: u64,
        /// Requests that were replayed without a value that could not be read.
        pub damaged: u64,
        /// Lines that are not requests.
        pub other_lines: u64,
        /// Requests and their retries.
        pub attempts: u64,
        pub start: String,
        pub end: String,
        pub formats: Vec<Format>,
        /// The servers whose formats were recognised.
        pub producers: Vec<String>,
        /// Which field each value came from.
        pub sources: Vec<String>,
        /// Where the replay may differ from what a proxy would do.
        pub notes: Vec<String>,
        /// The first few that were skipped or damaged.
        pub unreadable: Vec<UnreadableLine>,
        pub timeline: ReplayTimeline,
        pub limits: Vec<ReplayedLimit>,
        pub comparison: Option<Comparison>,
    }

    pub struct UnreadableLine {
        pub file: String,
        /// From 1.
        pub line: u64,
        pub reason: String,
    }

    /// Counts for each step of time. `admitted` and `refused` count attempts.
    pub struct ReplayTimeline {
        /// Since the Unix epoch.
        pub start_ms: u64,
        pub step_ms: u64,
        pub requests: Vec<u64>,
        pub attempts: Vec<u64>,
        pub admitted: Vec<u64>,
        pub refused: Vec<u64>,
    }

    /// Counts here are of attempts. For a shadow limit, `refused` is what it would refuse.
    pub struct ReplayedLimit {
        pub name: String,
        /// Its kind and numbers, in words.
        pub terms: String,
        pub shadow: bool,
        /// What it needs and the log lacks. If there is any, it was not replayed.
        pub lacks: Vec<String>,
        pub requests: u64,
        pub refused: u64,
        /// Admitted after waiting in a queue.
        pub held: u64,
        /// The final costs of admitted requests.
        pub cost: f64,
        /// If callers share its budgets, they are told apart by address or by another key.
        pub callers: u64,
        pub refused_callers: u64,
        pub peak: Option<PeakUse>,
        /// Refusals in each step of the report's timeline.
        pub timeline: Vec<u64>,
        /// Every refused caller, the most refused first.
        pub most_refused: Vec<ReplayedCaller>,
        /// The first few by cost.
        pub heaviest: Vec<ReplayedCaller>,
    }

    /// When a budget was first at its fullest.
    pub struct PeakUse {
        pub used: f64,
        pub limit: f64,
        pub at: String,
        pub caller: String,
    }

    pub struct ReplayedCaller {
        /// Its keys; a digest stands for a value that may not be shown.
        pub caller: String,
        pub requests: u64,
        pub refused: u64,
        pub cost: f64,
        pub cost_per_request: f64,
        pub cost_deviation: f64,
        /// The most of its budget that it used at once.
        pub peak: f64,
        pub first_refused: Option<String>,
        pub last_refused: Option<String>,
    }

    /// The same requests under a second policy.
    pub struct Comparison {
        pub admitted: u64,
        pub refused: u64,
        pub caveat: Option<String>,
        /// Admitted by the first policy and refused by the second.
        pub newly_refused: u64,
        pub newly_admitted: u64,
        /// All whose outcome changes, the most changed first.
        pub callers: Vec<ChangedCaller>,
        pub limits: Vec<ReplayedLimit>,
    }

    /// A caller, as named by the limit that refuses it under either policy.
    pub struct ChangedCaller {
        pub caller: String,
        pub newly_refused: u64,
        pub newly_admitted: u64,
    }
}

impl fmt::Display for UnreadableLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file, self.line, self.reason)
    }
}
