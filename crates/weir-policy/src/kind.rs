//! The algorithms that a limit can use, with their parameters.

use serde::{Deserialize, Serialize};

use crate::{Amount, Rate, Span};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    TokenBucket { rate: Rate, burst: Amount },
    LeakyBucket { rate: Rate },
    FixedWindow { limit: Amount, window: Window },
    SlidingWindow { limit: Amount, window: Span },
    Concurrency { limit: Amount },
    Adaptive(Adaptive),
    Breaker(Breaker),
    UpstreamBackoff { max: Span },
}

impl Kind {
    pub const DEFAULT_MAX_BACKOFF: Span = Span::secs(60);

    /// Whether a fleet can share it. The others follow what one proxy sees of the upstream.
    pub fn can_be_leased(&self) -> bool {
        !matches!(
            self,
            Self::Adaptive(_) | Self::Breaker(_) | Self::UpstreamBackoff { .. }
        )
    }

    /// The field that selects this kind in a policy.
    pub fn name(&self) -> &'static str {
        match self {
            Self::TokenBucket { .. } => "token_bucket",
            Self::LeakyBucket { .. } => "leaky_bucket",
            Self::FixedWindow { .. } => "fixed_window",
            Self::SlidingWindow { .. } => "sliding_window",
            Self::Concurrency { .. } => "concurrency",
            Self::Adaptive(_) => "adaptive",
            Self::Breaker(_) => "breaker",
            Self::UpstreamBackoff { .. } => "upstream_backoff",
        }
    }
}

/// The length of a fixed window. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Window {
    Every(Span),
    /// Calendar months in UTC.
    Months(u32),
}

/// Bounds on requests in flight: `1 <= min <= max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adaptive {
    pub min: u32,
    pub max: u32,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self { min: 1, max: 1000 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breaker {
    pub failure_ratio: f64,
    pub window: Span,
    pub min_requests: u32,
    pub open_for: Span,
    pub slow: Option<Span>,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            failure_ratio: 0.5,
            window: Span::secs(10),
            min_requests: 20,
            open_for: Span::secs(5),
            slow: None,
        }
    }
}
