//! The block of each kind of limit.

use weir_yaml::{Ratio, Whole, record};

use super::Period;
use crate::{Amount, Rate, Window};

type Requests = Whole<1, 1_000_000>;

record! {
    /// Admits at most `burst + rate × t` in any span `t`.
    pub struct TokenBucket {
        /// How fast the bucket refills, such as `100/s`, `5/m` or `10/30s`.
        required rate: Rate,
        /// What the bucket holds. Default: one period's worth. Required if the period is over `1s`.
        optional burst: Amount,
    }

    /// Admits requests evenly spaced. It always queues.
    pub struct LeakyBucket {
        /// How fast requests leave, such as `100/s`.
        required rate: Rate,
    }

    /// Admits at most `limit` in each window, aligned to UTC.
    pub struct FixedWindow {
        /// The quota. 0 refuses everything.
        required limit: Amount,
        /// A duration, or calendar months such as `1mo`.
        required window: Window,
    }

    /// Admits at most `limit` in any span of `window`.
    pub struct SlidingWindow {
        /// The quota. 0 refuses everything.
        required limit: Amount,
        /// The length of the span.
        required window: Period,
    }

    /// Admits at most `limit` in flight.
    pub struct Concurrency {
        /// The most in flight. 0 refuses everything.
        required limit: Amount,
    }

    /// A concurrency limit that finds its own level.
    pub struct Adaptive {
        /// The lowest that the limit goes. Default 1.
        optional min: Requests,
        /// The highest that the limit goes. Default 1000.
        optional max: Requests,
    }

    /// Opens on the share of failures, and probes before it closes.
    pub struct Breaker {
        /// The share of failures that opens it. Default 0.5.
        optional failure_ratio: Ratio,
        /// How far back it looks. Default `10s`.
        optional window: Period,
        /// It stays closed with fewer requests than this in the window. Default 20.
        optional min_requests: Requests,
        /// How long it refuses before it probes. Default `5s`.
        optional open_for: Period,
        /// A reply slower than this is a failure.
        optional slow: Period,
    }

    /// Obeys the upstream's `Retry-After` on behalf of its callers.
    pub struct UpstreamBackoff {
        /// The longest wait that it obeys. Default `1m`.
        optional max: Period,
    }
}
