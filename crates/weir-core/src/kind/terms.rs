//! A kind, with what is worth working out only once.

use weir_policy::{Amount, Kind, OnFailure, Rate, Span, Window};

use super::bucket::Drain;
use super::share_of;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub kind: Kind,
    /// Set for a budget that is leased from the ledger.
    pub on_failure: Option<OnFailure>,
    pub(super) drain: Drain,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            kind: Kind::Concurrency {
                limit: Amount::ZERO,
            },
            on_failure: None,
            drain: Drain::default(),
        }
    }
}

impl Terms {
    pub fn new(kind: Kind, on_failure: Option<OnFailure>) -> Self {
        let drain = match kind {
            Kind::TokenBucket { rate, .. } | Kind::LeakyBucket { rate } => Drain::of(rate),
            _ => Drain::default(),
        };
        Self {
            kind,
            on_failure,
            drain,
        }
    }

    /// Zero for the kinds that have no quota of their own.
    pub fn capacity(&self) -> Amount {
        match self.kind {
            Kind::TokenBucket { burst, .. } => burst,
            Kind::LeakyBucket { rate } => rate.amount,
            Kind::FixedWindow { limit, .. }
            | Kind::SlidingWindow { limit, .. }
            | Kind::Concurrency { limit } => limit,
            Kind::Adaptive(_) | Kind::Breaker(_) | Kind::UpstreamBackoff { .. } => Amount::ZERO,
        }
    }

    /// How long the whole capacity takes to come back; for months, the shortest.
    pub fn period(&self) -> Span {
        match self.kind {
            Kind::TokenBucket { rate, burst } => share_of(rate.period, burst, rate.amount),
            Kind::LeakyBucket { rate } => rate.period,
            Kind::FixedWindow {
                window: Window::Every(window),
                ..
            }
            | Kind::SlidingWindow { window, .. } => window,
            Kind::FixedWindow {
                window: Window::Months(months),
                ..
            } => Span::secs(28 * 86_400) * months.into(),
            _ => Span::ZERO,
        }
    }

    /// One proxy's share, to be enforced on its own.
    pub fn divided(&self, proxies: u64) -> Self {
        let part = |amount: Amount| Amount(amount.0.div_ceil(proxies));
        let slower = |rate: Rate| Rate {
            period: rate.period * proxies,
            ..rate
        };
        let kind = match self.kind {
            Kind::TokenBucket { rate, burst } => Kind::TokenBucket {
                rate: slower(rate),
                burst: part(burst),
            },
            Kind::LeakyBucket { rate } => Kind::LeakyBucket { rate: slower(rate) },
            Kind::FixedWindow { limit, window } => Kind::FixedWindow {
                limit: part(limit),
                window,
            },
            Kind::SlidingWindow { limit, window } => Kind::SlidingWindow {
                limit: part(limit),
                window,
            },
            kind => kind,
        };
        Self::new(kind, None)
    }
}
