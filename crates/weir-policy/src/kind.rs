//! The algorithms that a limit can use, with their parameters and what each supports.

use serde::{Deserialize, Serialize};

use crate::{Amount, KeyId, Rate, Span, Starts, Window};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    TokenBucket {
        rate: Rate,
        burst: Amount,
    },
    LeakyBucket {
        rate: Rate,
    },
    /// Without `starts`, windows are aligned to the Unix epoch, and months to January in UTC.
    FixedWindow {
        limit: Amount,
        window: Window,
        starts: Option<Starts>,
    },
    SlidingWindow {
        limit: Amount,
        window: Span,
    },
    Concurrency {
        limit: Amount,
    },
    Adaptive(Adaptive),
    Breaker(Breaker),
    UpstreamBackoff {
        max: Span,
    },
    /// Which replies are failures is in [`Limit::outcomes`](crate::Limit::outcomes).
    Lockout {
        after: u32,
        window: Span,
        /// Of the first, the second and so on. The last one that was written fills the rest.
        durations: [Span; Kind::MOST_DURATIONS],
    },
}

/// What a kind supports. Code elsewhere reads these rather than naming kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// The field that selects it in a policy.
    pub name: &'static str,
    /// Whether a limit of this kind may have `cost`.
    pub takes_cost: bool,
    /// Whether it may have `count`.
    pub takes_count: bool,
    /// Whether it may have `defer`.
    pub takes_defer: bool,
    pub queueing: Queueing,
    /// Whether a fleet can share it.
    pub can_be_leased: bool,
    /// Whether a request holds its part of the budget until it ends.
    pub holds_permits: bool,
    /// Whether the status of the upstream's replies decides what it admits.
    pub follows_upstream: bool,
    /// Whether the time that the upstream takes decides what it admits.
    pub reads_latency: bool,
    /// Whether the upstream's `Retry-After` does.
    pub reads_retry_after: bool,
    /// Whether there is an amount to use up, rather than only a state of open or closed.
    pub has_capacity: bool,
    pub default_status: DefaultStatus,
    /// What its usage is counted over. An override cannot change it.
    pub window: Option<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queueing {
    Never,
    Optional,
    Always,
}

/// The status of a refusal, unless the limit states one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultStatus {
    TooManyRequests,
    Unavailable,
    /// One budget for everyone means that the service is full; one for each caller does not.
    UnavailableWithoutPer,
}

impl DefaultStatus {
    pub fn with(self, per: &[KeyId]) -> u16 {
        match self {
            Self::Unavailable => 503,
            Self::UnavailableWithoutPer if per.is_empty() => 503,
            Self::UnavailableWithoutPer | Self::TooManyRequests => 429,
        }
    }
}

impl Kind {
    pub const DEFAULT_MAX_BACKOFF: Span = Span::secs(60);
    pub const MOST_DURATIONS: usize = 8;
    pub const MOST_FAILURES: u32 = 1000;

    /// Each kind states every trait, so that a new kind or trait cannot take a default by mistake.
    #[inline]
    pub fn traits(&self) -> Traits {
        match *self {
            Self::TokenBucket { .. } => Traits {
                name: "token_bucket",
                takes_cost: true,
                takes_count: true,
                takes_defer: true,
                queueing: Queueing::Optional,
                can_be_leased: true,
                holds_permits: false,
                follows_upstream: false,
                reads_latency: false,
                reads_retry_after: false,
                has_capacity: true,
                default_status: DefaultStatus::TooManyRequests,
                window: None,
            },
            Self::LeakyBucket { .. } => Traits {
                name: "leaky_bucket",
                takes_cost: true,
                takes_count: true,
                takes_defer: true,
                queueing: Queueing::Always,
                can_be_leased: true,
                holds_permits: false,
                follows_upstream: false,
                reads_latency: false,
                reads_retry_after: false,
                has_capacity: true,
                default_status: DefaultStatus::TooManyRequests,
                window: None,
            },
            Self::FixedWindow { window, .. } => Traits {
                name: "fixed_window",
                takes_cost: true,
                takes_count: true,
                takes_defer: true,
                queueing: Queueing::Optional,
                can_be_leased: true,
                holds_permits: false,
                follows_upstream: false,
                reads_latency: false,
                reads_retry_after: false,
                has_capacity: true,
                default_status: DefaultStatus::TooManyRequests,
                window: Some(window),
            },
            Self::SlidingWindow { window, .. } => Traits {
                name: "sliding_window",
                takes_cost: true,
                takes_count: true,
                takes_defer: true,
                queueing: Queueing::Optional,
                can_be_leased: true,
                holds_permits: false,
                follows_upstream: false,
                reads_latency: false,
                reads_retry_after: false,
                has_capacity: true,
                default_status: DefaultStatus::TooManyRequests,
                window: Some(Window::Every(window)),
            },
            Self::Concurrency { .. } => Traits {
                name: "concurrency",
                takes_cost: true,
                takes_count: false,
                takes_defer: true,
                queueing: Queueing::Optional,
                can_be_leased: true,
                holds_permits: true,
                follows_upstream: false,
                reads_latency: false,
                reads_retry_after: false,
                has_capacity: true,
                default_status: DefaultStatus::UnavailableWithoutPer,
                window: None,
            },
            Self::Adaptive(_) => Traits {
                name: "adaptive",
                takes_cost: false,
                takes_count: false,
                takes_defer: true,
                queueing: Queueing::Optional,
                can_be_leased: false,
                holds_permits: true,
                follows_upstream: true,
                reads_latency: true,
                reads_retry_after: false,
                has_capacity: true,
                default_status: DefaultStatus::Unavailable,
                window: None,
            },
            Self::Breaker(Breaker { window, slow, .. }) => Traits {
                name: "breaker",
                takes_cost: false,
                takes_count: false,
                takes_defer: true,
                queueing: Queueing::Never,
                can_be_leased: false,
                holds_permits: false,
                follows_upstream: true,
                reads_latency: slow.is_some(),
                reads_retry_after: false,
                has_capacity: false,
                default_status: DefaultStatus::Unavailable,
                window: Some(Window::Every(window)),
            },
            Self::UpstreamBackoff { .. } => Traits {
                name: "upstream_backoff",
                takes_cost: false,
                takes_count: false,
                takes_defer: true,
                queueing: Queueing::Optional,
                can_be_leased: false,
                holds_permits: false,
                follows_upstream: true,
                reads_latency: false,
                reads_retry_after: true,
                has_capacity: false,
                default_status: DefaultStatus::TooManyRequests,
                window: None,
            },
            Self::Lockout { window, .. } => Traits {
                name: "lockout",
                takes_cost: false,
                takes_count: false,
                takes_defer: false,
                queueing: Queueing::Optional,
                can_be_leased: true,
                holds_permits: false,
                follows_upstream: true,
                reads_latency: false,
                reads_retry_after: false,
                has_capacity: true,
                default_status: DefaultStatus::TooManyRequests,
                window: Some(Window::Every(window)),
            },
        }
    }

    /// The field that selects this kind in a policy.
    pub fn name(&self) -> &'static str {
        self.traits().name
    }

    /// What its fixed windows are aligned to, if that was stated.
    pub fn starts(&self) -> Option<Starts> {
        match self {
            Self::FixedWindow { starts, .. } => *starts,
            _ => None,
        }
    }

    pub fn with_starts(mut self, other: Option<Starts>) -> Self {
        if let Self::FixedWindow { starts, .. } = &mut self {
            *starts = other;
        }
        self
    }

    /// One proxy's share, to be enforced on its own.
    pub fn divided(mut self, proxies: u64) -> Self {
        let divide = |amount: &mut Amount| amount.0 = amount.0.div_ceil(proxies);
        let slow = |rate: &mut Rate| rate.period = rate.period * proxies;
        match &mut self {
            Self::TokenBucket { rate, burst } => {
                slow(rate);
                divide(burst);
            }
            Self::LeakyBucket { rate } => slow(rate),
            Self::FixedWindow { limit, .. } | Self::SlidingWindow { limit, .. } => divide(limit),
            Self::Lockout { after, .. } => *after = u64::from(*after).div_ceil(proxies) as u32,
            _ => {}
        }
        self
    }

    /// Its numbers, each signed so that a greater one admits more.
    pub(crate) fn allowances(&self) -> Vec<f64> {
        match *self {
            Self::TokenBucket { rate, burst } => vec![rate.per_second(), burst.as_f64()],
            Self::LeakyBucket { rate } => vec![rate.per_second()],
            Self::FixedWindow { limit, .. }
            | Self::SlidingWindow { limit, .. }
            | Self::Concurrency { limit } => vec![limit.as_f64()],
            Self::Adaptive(bounds) => vec![bounds.min.into(), bounds.max.into()],
            Self::Breaker(breaker) => vec![
                breaker.failure_ratio,
                breaker.min_requests.into(),
                -breaker.open_for.as_secs_f64(),
                breaker.slow.map_or(f64::INFINITY, Span::as_secs_f64),
            ],
            Self::UpstreamBackoff { max } => vec![-max.as_secs_f64()],
            Self::Lockout {
                after, durations, ..
            } => {
                let durations = durations.map(|duration| -duration.as_secs_f64());
                [after.into()].into_iter().chain(durations).collect()
            }
        }
    }

    /// Its name and numbers for a report. `unit`, such as ` tokens`, follows an amount.
    pub fn summary(&self, unit: &str) -> String {
        let name = self.name();
        match self {
            Self::TokenBucket { rate, burst } => format!("{name} {rate}, burst {burst}{unit}"),
            Self::LeakyBucket { rate } => format!("{name} {rate}{unit}"),
            Self::FixedWindow { limit, window, .. } => format!("{name} {limit}{unit} in {window}"),
            Self::SlidingWindow { limit, window } => format!("{name} {limit}{unit} in {window}"),
            Self::Concurrency { limit } => format!("{name} {limit}{unit}"),
            Self::Lockout { after, window, .. } => format!("{name} after {after} in {window}"),
            Self::Adaptive(_) | Self::Breaker(_) | Self::UpstreamBackoff { .. } => name.to_owned(),
        }
    }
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
