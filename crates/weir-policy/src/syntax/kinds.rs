//! How each kind of limit is written, and the [`Kind`] that it becomes.

use weir_yaml::{Errors, Field, OneOrMany, Place, Ratio, Whole, record};

use super::keyed::{AmountOrKey, FindKey, RateOrKey, StartsOrKey};
use super::values::{Period, Statuses};
use crate::kind::{self, Kind};
use crate::{Amount, Burst, KeyedTerms, Span, Window};

type Requests = Whole<1, 1_000_000>;

record! {
    /// The fields of a limit or an override that choose its kind.
    pub struct Kinds {
        /// A steady rate with room for a burst.
        optional token_bucket: TokenBucket,
        /// Spaces requests evenly, holding the early ones.
        optional leaky_bucket: LeakyBucket,
        /// A quota for each window of the clock or calendar.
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
        /// Refuses a caller who has failed too often, for longer each time.
        optional lockout: Lockout,
    }

    /// Admits at most `burst + rate × t` in any span `t`.
    pub struct TokenBucket {
        /// How fast the bucket refills, such as `100/s`, `5/m` or `10/30s`.
        required rate: RateOrKey,
        /// What the bucket holds. Default: one period's worth. Required if the period is over `1s`.
        optional burst: AmountOrKey,
    }

    /// Admits requests evenly spaced. It always queues.
    pub struct LeakyBucket {
        /// How fast requests leave, such as `100/s`.
        required rate: RateOrKey,
    }

    /// Admits at most `limit` in each window.
    pub struct FixedWindow {
        /// The quota. 0 refuses everything.
        required limit: AmountOrKey,
        /// A duration, or calendar months such as `1mo`.
        required window: Window,
        /// A time at which a window starts, such as a billing day. Default: windows are aligned to
        /// UTC; in an override, as the limit's are.
        optional starts: StartsOrKey,
    }

    /// Admits at most `limit` in any span of `window`.
    pub struct SlidingWindow {
        /// The quota. 0 refuses everything.
        required limit: AmountOrKey,
        /// The length of the span.
        required window: Period,
    }

    /// Admits at most `limit` in flight.
    pub struct Concurrency {
        /// The most in flight. 0 refuses everything.
        required limit: AmountOrKey,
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

    /// Refuses a caller for a while after too many failures.
    pub struct Lockout {
        /// How many failures lock the caller out.
        required after: Whole<1, { Kind::MOST_FAILURES }>,
        /// How long a failure counts.
        required window: Period,
        /// How long each lock-out lasts, such as `[1m, 15m, 1h]`. The last repeats. Default: `window`.
        optional r#for: OneOrMany<Period>,
        /// The replies that are failures: codes, or classes such as `4xx`. Default `[401, 403]`.
        optional failure: OneOrMany<Statuses>,
        /// The replies that clear the count, such as `2xx`. Default: none does.
        optional success: OneOrMany<Statuses>,
    }
}

/// The field of one kind, and its parameters if they are sound.
#[derive(Clone, Copy, Default)]
pub struct KindBlock {
    /// Its name and place, if it was given.
    pub field: Option<(&'static str, Place)>,
    pub kind: Option<Kind>,
    pub keyed: Option<KeyedTerms>,
}

impl KindBlock {
    /// An override that does not say when its windows start keeps its limit's.
    pub fn inherit_starts(&mut self, base: &Self) {
        let key = |block: &Self| block.keyed.and_then(|keyed| keyed.starts);
        if key(self).is_none()
            && let Some(Kind::FixedWindow {
                starts: starts @ None,
                ..
            }) = &mut self.kind
        {
            *starts = base.kind.and_then(|kind| kind.starts());
            if let Some(key) = key(base) {
                self.keyed.get_or_insert_default().starts = Some(key);
            }
        }
    }
}

impl Kinds {
    pub fn blocks(&self, find: FindKey<'_>, errors: &mut Errors) -> Vec<KindBlock> {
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
            lockout,
        } = self;
        vec![
            keyed_block(token_bucket, self::token_bucket, find, errors),
            keyed_block(leaky_bucket, self::leaky_bucket, find, errors),
            keyed_block(fixed_window, self::fixed_window, find, errors),
            keyed_block(sliding_window, self::sliding_window, find, errors),
            keyed_block(concurrency, self::concurrency, find, errors),
            block(adaptive, self::adaptive, errors),
            block(breaker, self::breaker, errors),
            block(upstream_backoff, self::upstream_backoff, errors),
            block(lockout, self::lockout, errors),
        ]
    }

    /// The fields `failure` and `success`, for a kind that has them.
    pub fn outcomes(&self) -> Option<[&Field<OneOrMany<Statuses>>; 2]> {
        let block = self.lockout.get()?;
        Some([&block.failure, &block.success])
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
        keyed: None,
    }
}

/// A kind with its defaults, and which of its numbers come from keys.
type Checked = Option<(Kind, KeyedTerms)>;

fn keyed_block<T>(
    field: &Field<T>,
    check: fn(&T, FindKey<'_>, &mut Errors) -> Checked,
    find: FindKey<'_>,
    errors: &mut Errors,
) -> KindBlock {
    let checked = field.get().and_then(|block| check(block, find, errors));
    KindBlock {
        field: field.given(),
        kind: checked.map(|(kind, keyed)| keyed.resolve(kind, |_| b"")),
        keyed: checked
            .map(|it| it.1)
            .filter(|keyed| keyed.keys().next().is_some()),
    }
}

fn token_bucket(bucket: &TokenBucket, find: FindKey<'_>, errors: &mut Errors) -> Checked {
    let written = bucket.rate.value.as_ref()?;
    let (rate, amount) = written.check(find, errors)?;
    let most = amount.map_or(rate.amount, |amount| amount.max);
    let closed = most == Amount::ZERO;
    let burst = match &bucket.burst.value {
        Some(written) => {
            let (burst, keyed) = written.check(find, errors)?;
            if closed != (keyed.map_or(burst, |burst| burst.max) == Amount::ZERO) {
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
                errors.at(written.place, message).help(help);
                return None;
            }
            keyed.map_or(Burst::Fixed(burst), Burst::Keyed)
        }
        None if bucket.burst.key.is_some() => return None,
        None if !closed && (rate.period > Span::SECOND || most < Amount::ONE) => {
            let error = errors.at(written.place, format!("a rate of {rate} needs a `burst`"));
            let most = rate.amount.max(Amount::ONE);
            error.help(format!(
                "say how much may be spent at once, such as `burst: {most}`"
            ));
            return None;
        }
        None if amount.is_none() => Burst::Fixed(rate.amount),
        None => Burst::OfRate,
    };
    // Resolving the keys fills in the burst.
    let kind = Kind::TokenBucket {
        rate,
        burst: Amount::ZERO,
    };
    Some((
        kind,
        KeyedTerms {
            amount,
            burst,
            starts: None,
        },
    ))
}

fn leaky_bucket(bucket: &LeakyBucket, find: FindKey<'_>, errors: &mut Errors) -> Checked {
    let (rate, amount) = bucket.rate.get()?.check(find, errors)?;
    Some((
        Kind::LeakyBucket { rate },
        KeyedTerms {
            amount,
            ..KeyedTerms::default()
        },
    ))
}

fn fixed_window(block: &FixedWindow, find: FindKey<'_>, errors: &mut Errors) -> Checked {
    let starts = block.starts.get().and_then(|it| it.check(find, errors));
    let (starts, key) = starts.unwrap_or_default();
    let (limit, amount) = block.limit.get()?.check(find, errors)?;
    let window = *block.window.get()?;
    Some((
        Kind::FixedWindow {
            limit,
            window,
            starts,
        },
        KeyedTerms {
            amount,
            starts: key,
            ..KeyedTerms::default()
        },
    ))
}

fn sliding_window(block: &SlidingWindow, find: FindKey<'_>, errors: &mut Errors) -> Checked {
    let (limit, amount) = block.limit.get()?.check(find, errors)?;
    let window = block.window.get()?.0;
    Some((
        Kind::SlidingWindow { limit, window },
        KeyedTerms {
            amount,
            ..KeyedTerms::default()
        },
    ))
}

fn concurrency(block: &Concurrency, find: FindKey<'_>, errors: &mut Errors) -> Checked {
    let (limit, amount) = block.limit.get()?.check(find, errors)?;
    Some((
        Kind::Concurrency { limit },
        KeyedTerms {
            amount,
            ..KeyedTerms::default()
        },
    ))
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

fn lockout(block: &Lockout, errors: &mut Errors) -> Option<Kind> {
    let written = Vec::from_iter(block.r#for.items().iter().map(|period| period.0));
    let place = block.r#for.key.unwrap_or(block.place);
    if written.len() > Kind::MOST_DURATIONS {
        errors.at(
            place,
            format!("`for` has at most {} durations", Kind::MOST_DURATIONS),
        );
    } else if !written.is_sorted() {
        let error = errors.at(place, "a lock-out cannot be shorter than the one before it");
        error.help("list the shortest first, as in `[1m, 15m, 1h]`");
    }
    let window = block.window.get()?.0;
    let duration = |index| *written.get(index).or(written.last()).unwrap_or(&window);
    Some(Kind::Lockout {
        after: block.after.get()?.0,
        window,
        durations: std::array::from_fn(duration),
    })
}
