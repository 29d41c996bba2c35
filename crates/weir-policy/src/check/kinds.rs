//! The kind of a limit or an override.

use weir_yaml::{Errors, Field};

use super::{Given, at_most_one};
use crate::{Adaptive, Amount, Breaker, Kind, Span, Window, syntax};

/// The kind that was written, and its parameters if they are sound.
pub struct Written {
    pub field: Given,
    pub kind: Option<Kind>,
}

/// Limits and overrides have the same fields for kinds.
macro_rules! kind_of {
    ($function:ident, $holder:ty) => {
        pub fn $function(holder: &$holder, errors: &mut Errors) -> Written {
            let blocks = [
                block(&holder.token_bucket, token_bucket, errors),
                block(&holder.leaky_bucket, leaky_bucket, errors),
                block(&holder.fixed_window, fixed_window, errors),
                block(&holder.sliding_window, sliding_window, errors),
                block(&holder.concurrency, concurrency, errors),
                block(&holder.adaptive, adaptive, errors),
                block(&holder.breaker, breaker, errors),
                block(&holder.upstream_backoff, upstream_backoff, errors),
            ];
            only(blocks, errors)
        }
    };
}

kind_of!(of_limit, syntax::Limit);
kind_of!(of_override, syntax::Override);

fn block<T>(
    field: &Field<T>,
    check: fn(&T, &mut Errors) -> Option<Kind>,
    errors: &mut Errors,
) -> Written {
    Written {
        field: field.given(),
        kind: field.get().and_then(|block| check(block, errors)),
    }
}

fn only(blocks: [Written; 8], errors: &mut Errors) -> Written {
    let rule = "a limit has one kind; write two limits to apply both";
    let field = at_most_one(&blocks.each_ref().map(|block| block.field), rule, errors);
    let kind = blocks
        .iter()
        .find(|block| block.field == field)
        .and_then(|block| block.kind);
    Written { field, kind }
}

/// The window that is part of a budget's identity.
pub fn window(kind: &Kind) -> Option<Window> {
    match *kind {
        Kind::FixedWindow { window, .. } => Some(window),
        Kind::SlidingWindow { window, .. } | Kind::Breaker(Breaker { window, .. }) => {
            Some(Window::Every(window))
        }
        _ => None,
    }
}

fn token_bucket(bucket: &syntax::TokenBucket, errors: &mut Errors) -> Option<Kind> {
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

fn leaky_bucket(bucket: &syntax::LeakyBucket, _: &mut Errors) -> Option<Kind> {
    Some(Kind::LeakyBucket {
        rate: *bucket.rate.get()?,
    })
}

fn fixed_window(block: &syntax::FixedWindow, _: &mut Errors) -> Option<Kind> {
    Some(Kind::FixedWindow {
        limit: *block.limit.get()?,
        window: *block.window.get()?,
    })
}

fn sliding_window(block: &syntax::SlidingWindow, _: &mut Errors) -> Option<Kind> {
    Some(Kind::SlidingWindow {
        limit: *block.limit.get()?,
        window: block.window.get()?.0,
    })
}

fn concurrency(block: &syntax::Concurrency, _: &mut Errors) -> Option<Kind> {
    Some(Kind::Concurrency {
        limit: *block.limit.get()?,
    })
}

fn adaptive(block: &syntax::Adaptive, errors: &mut Errors) -> Option<Kind> {
    let default = Adaptive::default();
    let min = block.min.get().map_or(default.min, |min| min.0);
    let max = block.max.get().map_or(default.max.max(min), |max| max.0);
    if min > max {
        errors.at(block.place, format!("`min` ({min}) is above `max` ({max})"));
    }
    Some(Kind::Adaptive(Adaptive { min, max }))
}

fn breaker(block: &syntax::Breaker, errors: &mut Errors) -> Option<Kind> {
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
    let default = Breaker::default();
    Some(Kind::Breaker(Breaker {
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

fn upstream_backoff(block: &syntax::UpstreamBackoff, _: &mut Errors) -> Option<Kind> {
    Some(Kind::UpstreamBackoff {
        max: block
            .max
            .get()
            .map_or(Kind::DEFAULT_MAX_BACKOFF, |max| max.0),
    })
}
