//! From a scenario as written to a checked one. Whatever was bad has been reported, and has a
//! stand-in here.

use weir_policy::{Amount, Kind, Span, Window};
use weir_yaml::{Errors, Field, quote};

use super::fields::{nonzero, period, ratio};
use super::{
    Effect, Fault, Health, Link, Proxies, Scenario, Upstream, UpstreamLimit, check_callers,
    check_retry, syntax,
};
use crate::retry::Retry;

const LONGEST_RUN: Span = Span::secs(400 * 86_400);
const MAX_GROUPS: usize = 100;
const MAX_FAULTS: usize = 1000;
const MAX_WORKERS: u32 = 4000;

pub fn scenario(written: syntax::Scenario, errors: &mut Errors) -> Scenario {
    let duration = nonzero(&written.duration, errors).unwrap_or(LONGEST_RUN);
    if let Some(given) = written
        .duration
        .value
        .as_ref()
        .filter(|given| ***given > LONGEST_RUN)
    {
        errors.at(given.place, "a scenario lasts at most 400 days");
    }
    let mut retries = Vec::new();
    for (name, retry) in written.retries.items() {
        if Retry::named(&name.0).is_some() {
            let error = errors.at(name.place, format!("{} is built in", quote(&name.0)));
            error.help(format!(
                "choose another name, and start from `client: {}`",
                name.0
            ));
        }
        let retry = retry
            .as_ref()
            .map(|retry| check_retry::retry(retry, errors));
        retries.push((name.0.clone(), retry.unwrap_or(Retry::NONE)));
    }

    let proxies = proxies(written.proxies.get(), errors);
    let groups = at_most(MAX_GROUPS, &written.callers, errors);
    if let Some(list) = written
        .callers
        .value
        .as_ref()
        .filter(|_| groups.is_empty() && errors.is_empty())
    {
        errors.at(list.place, "a scenario needs at least one group of callers");
    }
    let context = check_callers::Context {
        duration,
        proxies: proxies.count,
        retries: &retries,
    };
    Scenario {
        seed: written.seed.get().map_or(1, |seed| seed.0.into()),
        duration,
        step: written.step.or(Span::ZERO),
        peak_over: nonzero(&written.peak_over, errors),
        groups: check_callers::groups(groups, &context, errors),
        ledger: link(written.ledger.get()),
        upstream: upstream(written.upstream.get(), errors),
        faults: (at_most(MAX_FAULTS, &written.faults, errors).iter())
            .map(|written| fault(written, duration, proxies.count, errors))
            .collect(),
        side_retries: [&written.side_a, &written.side_b]
            .map(|side| check_retry::chosen_retry(&side.get()?.retry, &retries, errors)),
        retries,
        proxies,
    }
}

fn at_most<'a, T>(most: usize, list: &'a Field<Vec<T>>, errors: &mut Errors) -> &'a [T] {
    let items = list.items();
    if let Some((name, place)) = list.given().filter(|_| items.len() > most) {
        errors.at(place, format!("`{name}` has at most {most} entries"));
    }
    &items[..items.len().min(most)]
}

fn proxies(written: Option<&syntax::Proxies>, errors: &mut Errors) -> Proxies {
    let Some(written) = written else {
        return Proxies {
            count: 1,
            workers: 1,
            timeout: None,
            clock_skew: Span::ZERO,
        };
    };
    let count = written.count.get().map_or(1, |count| count.0);
    let workers = written.workers.get().map_or(1, |workers| workers.0);
    if count * workers > MAX_WORKERS {
        errors.at(
            written.place,
            format!("the proxies have at most {MAX_WORKERS} workers in all"),
        );
    }
    Proxies {
        count,
        workers,
        timeout: nonzero(&written.timeout, errors),
        clock_skew: written.clock_skew.or(Span::ZERO),
    }
}

fn link(written: Option<&syntax::Link>) -> Link {
    Link {
        delay: (written.and_then(|written| written.delay.get()))
            .map_or(Span(500).into(), |delay| delay.0.clone()),
        loss: written
            .and_then(|written| ratio(&written.loss))
            .unwrap_or(0.0),
        repeat: written
            .and_then(|written| ratio(&written.repeat))
            .unwrap_or(0.0),
    }
}

fn upstream(written: Option<&syntax::Upstream>, errors: &mut Errors) -> Upstream {
    let cache = written.and_then(|written| written.cache.get());
    if let Some(written) = written.filter(|written| written.pool.key.is_none())
        && let Some(place) = written.queue.key
    {
        errors.at(place, "`queue` has no effect without `pool`");
    }
    Upstream {
        service: (written.and_then(|written| written.service.get()))
            .map_or(Span::millis(10).into(), |service| service.0.clone()),
        per_cost: written.map_or(Span::ZERO, |written| written.per_cost.or(Span::ZERO)),
        cache_service: (cache.and_then(|cache| cache.service.get()))
            .map_or(Span::millis(1).into(), |service| service.0.clone()),
        queue: written
            .and_then(|written| written.queue.get())
            .map(|queue| queue.0),
        cancels: written.is_some_and(|written| written.cancels.or(false)),
        limit: written.and_then(|written| upstream_limit(written.limit.get()?)),
        health: Health {
            pool: written
                .and_then(|written| written.pool.get())
                .map(|pool| pool.0),
            slowdown: 1.0,
            failure_ratio: written
                .and_then(|written| ratio(&written.failure_ratio))
                .unwrap_or(0.0),
            hit_ratio: cache
                .and_then(|cache| ratio(&cache.hit_ratio))
                .unwrap_or(0.0),
        },
    }
}

/// The upstream's limit is one more policy, so that no algorithm is written twice.
fn upstream_limit(written: &syntax::UpstreamLimit) -> Option<UpstreamLimit> {
    let rate = *written.rate.get()?;
    let outline = "limits: [{ name: upstream, token_bucket: { rate: 1/s }, spread: 0s }]";
    let mut policy = weir_policy::parse(outline).expect("the outline is a valid policy");
    policy.limits[0].kind = match written.burst.get() {
        Some(burst) => Kind::TokenBucket {
            rate,
            burst: Amount::units(burst.0.into()),
        },
        None => Kind::FixedWindow {
            limit: rate.amount,
            window: Window::Every(rate.period),
            starts: None,
        },
    };
    Some(UpstreamLimit {
        policy,
        retry_after: written.retry_after.or(true),
    })
}

fn fault(written: &syntax::Fault, duration: Span, proxies: u32, errors: &mut Errors) -> Fault {
    let (at, until) = period(&written.at, &written.until, duration, errors);
    let mut effects = Vec::new();
    effects.extend(written.pool.get().map(|pool| Effect::Pool(pool.0)));
    effects.extend(
        written
            .slowdown
            .get()
            .map(|factor| Effect::Slowdown(factor.0)),
    );
    effects.extend(ratio(&written.failure_ratio).map(Effect::FailureRatio));
    effects.extend(ratio(&written.hit_ratio).map(Effect::HitRatio));
    effects.extend(chosen(&written.crash, proxies, errors).map(Effect::Crash));
    effects.extend(chosen(&written.cut_off, proxies, errors).map(Effect::CutOff));
    if let Some(link) = written.ledger.get() {
        effects.extend(
            link.delay
                .get()
                .map(|delay| Effect::LedgerDelay(delay.0.clone())),
        );
        effects.extend(ratio(&link.loss).map(Effect::LedgerLoss));
        effects.extend(ratio(&link.repeat).map(Effect::LedgerRepeat));
    }
    // After another error, the effect may be there but misspelt.
    if effects.is_empty() && errors.is_empty() {
        let error = errors.at(written.place, "this fault does nothing");
        error.help(
            "add `pool`, `slowdown`, `failure_ratio`, `hit_ratio`, `crash`, `cut_off` or `ledger`",
        );
    }
    let described = || {
        effects
            .iter()
            .map(Effect::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let label = written.label.get().cloned().unwrap_or_else(described);
    Fault {
        at,
        until,
        label,
        effects,
    }
}

/// The proxies that a field names, counted from 0.
fn chosen(
    field: &Field<syntax::ProxyNumbers>,
    proxies: u32,
    errors: &mut Errors,
) -> impl Iterator<Item = u32> {
    for proxy in field.items().iter().filter(|proxy| proxy.0 > proxies) {
        errors.at(
            proxy.place,
            format!("there is no proxy {}; the last is {proxies}", proxy.0),
        );
    }
    field.items().iter().map(|proxy| proxy.0 - 1)
}
