//! How each kind of limit is written, and the [`Kind`] that it becomes.

use weir_yaml::{Errors, Field, Place, Ratio, Whole, record};

use super::values::Period;
use crate::kind::{self, Kind};
use crate::{Amount, Rate, Span, Window};

type Requests = Whole<1, 1_000_000>;

record! {
    /// The fields of a limit or an override that choose its kind.
    pub struct Kinds {
        /// A steady rate with room for a burst.
        optional token_bucket: TokenBucket,
        /// Spaces requests evenly, holding the early ones.
        optional leaky_bucket: LeakyBucket,
        /// A quota for each window of the UTC clock or calendar.
        optional fixed_window: FixedWindow,
        /// A quota for any span of a given length.
        optional sliding_window: SlidingWindow,
        /// A bound on requests in flight.
        optional concurrency: Concurrency,
        /// A bound on requests in flight that follows the upstream's latency and failures.
        optional adaptive: Adaptive,
        /// Refuses while too many requests fail.
        optional breaker: Breaker,
        /// Refuses for as long as the upstream's own 429 or 503 asked.
        optional upstream_backoff: UpstreamBackoff,
    }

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

/// The field of one kind, and its parameters if they are sound.
#[derive(Clone, Copy, Default)]
pub struct KindBlock {
    /// Its name and place, if it was given.
    pub field: Option<(&'static str, Place)>,
    pub kind: Option<Kind>,
}

impl Kinds {
    pub fn blocks(&self, errors: &mut Errors) -> Vec<KindBlock> {
        // With no `..`, a new kind cannot be left out.
        let Self {
            place: _,
            token_bucket,
            leaky_bucket,
            fixed_window,
            sliding_window,
            concurrency,
            adaptive,
            breaker,
            upstream_backoff,
        } = self;
        vec![
            block(token_bucket, self::token_bucket, errors),
            block(leaky_bucket, self::leaky_bucket, errors),
            block(fixed_window, self::fixed_window, errors),
            block(sliding_window, self::sliding_window, errors),
            block(concurrency, self::concurrency, errors),
            block(adaptive, self::adaptive, errors),
            block(breaker, self::breaker, errors),
            block(upstream_backoff, self::upstream_backoff, errors),
        ]
    }
}

fn block<T>(
    field: &Field<T>,
    check: fn(&T, &mut Errors) -> Option<Kind>,
    errors: &mut Errors,
) -> KindBlock {
    KindBlock {
        field: field.given(),
        kind: field.get().and_then(|block| check(block, errors)),
    }
}

fn token_bucket(bucket: &TokenBucket, errors: &mut Errors) -> Option<Kind> {
    let rate = bucket.rate.value.as_ref()?;
    let closed = rate.amount == Amount::ZERO;
    let burst = match &bucket.burst.value {
        Some(burst) if closed != (**burst == Amount::ZERO) => {
            let (message, help) = if closed {
                (
                    "a zero rate refuses everything, so it has no burst",
                    "remove `burst`",
                )
            } else {
                (
                    "a burst of 0 admits nothing",
                    "write `burst: 1` for no burst, or a zero rate to refuse everything",
                )
            };
            errors.at(burst.place, message).help(help);
            return None;
        }
        Some(burst) => **burst,
        None if bucket.burst.key.is_some() => return None,
        None if !closed && (rate.period > Span::SECOND || rate.amount < Amount::ONE) => {
            let error = errors.at(rate.place, format!("a rate of {} needs a `burst`", **rate));
            let most = rate.amount.max(Amount::ONE);
            error.help(format!(
                "say how much may be spent at once, such as `burst: {most}`"
            ));
            return None;
        }
        None => rate.amount,
    };
    Some(Kind::TokenBucket {
        rate: **rate,
        burst,
    })
}

fn leaky_bucket(bucket: &LeakyBucket, _: &mut Errors) -> Option<Kind> {
    Some(Kind::LeakyBucket {
        rate: *bucket.rate.get()?,
    })
}

fn fixed_window(block: &FixedWindow, _: &mut Errors) -> Option<Kind> {
    Some(Kind::FixedWindow {
        limit: *block.limit.get()?,
        window: *block.window.get()?,
    })
}

fn sliding_window(block: &SlidingWindow, _: &mut Errors) -> Option<Kind> {
    Some(Kind::SlidingWindow {
        limit: *block.limit.get()?,
        window: block.window.get()?.0,
    })
}

fn concurrency(block: &Concurrency, _: &mut Errors) -> Option<Kind> {
    Some(Kind::Concurrency {
        limit: *block.limit.get()?,
    })
}

fn adaptive(block: &Adaptive, errors: &mut Errors) -> Option<Kind> {
    let default = kind::Adaptive::default();
    let min = block.min.get().map_or(default.min, |min| min.0);
    let max = block.max.get().map_or(default.max.max(min), |max| max.0);
    if min > max {
        errors.at(block.place, format!("`min` ({min}) is above `max` ({max})"));
    }
    Some(Kind::Adaptive(kind::Adaptive { min, max }))
}

fn breaker(block: &Breaker, errors: &mut Errors) -> Option<Kind> {
    if let Some(ratio) = block
        .failure_ratio
        .value
        .as_ref()
        .filter(|ratio| ratio.0 == 0.0)
    {
        errors.at(
            ratio.place,
            "a `failure_ratio` of 0 would open the breaker with no failure",
        );
    }
    let default = kind::Breaker::default();
    Some(Kind::Breaker(kind::Breaker {
        failure_ratio: block
            .failure_ratio
            .get()
            .map_or(default.failure_ratio, |ratio| ratio.0),
        window: block.window.get().map_or(default.window, |window| window.0),
        min_requests: block
            .min_requests
            .get()
            .map_or(default.min_requests, |least| least.0),
        open_for: block
            .open_for
            .get()
            .map_or(default.open_for, |open_for| open_for.0),
        slow: block.slow.get().map(|slow| slow.0),
    }))
}

fn upstream_backoff(block: &UpstreamBackoff, _: &mut Errors) -> Option<Kind> {
    Some(Kind::UpstreamBackoff {
        max: block
            .max
            .get()
            .map_or(Kind::DEFAULT_MAX_BACKOFF, |max| max.0),
    })
}
