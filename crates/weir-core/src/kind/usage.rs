//! Every kind, and the algorithm that enforces it.

use weir_policy::{Amount, Kind, Span};

use super::adaptive::Adaptive;
use super::algorithm::{Algorithm, Demand, Env, Observation, Receipt, Traits, Wait, any_of};
use super::backoff::Backoff;
use super::breaker::Breaker;
use super::bucket::{Bucket, BucketTerms};
use super::control::Control;
use super::fixed::Fixed;
use super::lockout::{Lockout, LockoutTerms};
use super::permits::Permits;
use super::sliding::Sliding;
use crate::time::Instant;

any_of! {
    /// The ledger stores those that a fleet can share, so their places and fields are part of its format.
    Usage, Terms {
        Bucket(Bucket) = Bucket,
        Fixed(Fixed) = Fixed,
        Sliding(Sliding) = Sliding,
        Permits(Permits) = Permits,
        Adaptive(Box<Adaptive>) = Adaptive,
        Breaker(Box<Breaker>) = Breaker,
        Backoff(Backoff) = Backoff,
        Lockout(Box<Lockout>) = Lockout,
    }
}

impl Usage {
    /// Tells a fixed window from the next: the end on the wall clock that it opened with. 0 for other kinds.
    pub fn window(&self) -> u64 {
        match self {
            Self::Fixed(fixed) => fixed.mark(),
            _ => 0,
        }
    }

    /// When it really ends, which is later if `starts` has changed.
    pub fn window_end(&self) -> Span {
        match self {
            Self::Fixed(fixed) => fixed.end(),
            _ => Span::ZERO,
        }
    }
}

impl From<Kind> for Terms {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::TokenBucket { rate, burst } => Self::Bucket(BucketTerms::token(rate, burst)),
            Kind::LeakyBucket { rate } => Self::Bucket(BucketTerms::leaky(rate)),
            Kind::FixedWindow {
                limit,
                window,
                starts,
            } => Self::Fixed((limit, window, starts)),
            Kind::SlidingWindow { limit, window } => Self::Sliding((limit, window)),
            Kind::Concurrency { limit } => Self::Permits(limit),
            Kind::Adaptive(bounds) => Self::Adaptive(bounds),
            Kind::Breaker(settings) => Self::Breaker(settings),
            Kind::UpstreamBackoff { max } => Self::Backoff(max),
            Kind::Lockout {
                after,
                window,
                durations,
            } => Self::Lockout(LockoutTerms {
                after,
                window,
                durations,
            }),
        }
    }
}
