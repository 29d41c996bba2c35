//! A limit, with its queue.

use weir_yaml::{Errors, Record, quote};

use super::fields::{at_most_one, useless};
use super::fleet::{self, Ledger};
use super::matches::Scope;
use super::names::Names;
use super::terms::{only_kind, price};
use super::{outcomes, overrides, replies};
use crate::syntax::{self, KindBlock};
use crate::{
    Amount, CostRange, Count, HeaderStyle, Limit, Price, Queue, Queueing, RefusalFormat, Span,
    Window,
};

const DEFAULT_SPREAD: Span = Span::secs(30);
const DAY: Span = Span::secs(86_400);
const DEFAULT_QUEUE: Queue = Queue {
    wait: Span::SECOND,
    size: 1000,
    fair: None,
    weights: Vec::new(),
    priority: Vec::new(),
};

pub fn check(
    written: &syntax::Limit,
    policy: &syntax::Policy,
    refusal: &RefusalFormat,
    ledger: Ledger<'_>,
    names: &Names,
    errors: &mut Errors,
) -> Option<Limit> {
    let scope = Scope::new(names, written.r#match.items());
    let kind = only_kind(&written.kinds, &scope, errors);
    fields_fit_kind(written, &kind, ledger.is_present(), errors);
    let fleet = fleet::of_limit(written, kind.kind.as_ref(), ledger, errors);
    let notify = fleet::notify(written, kind.kind.as_ref(), ledger, errors);
    let matches = scope.check_matches(written.r#match.items(), errors);
    let except = scope.check_matches(written.except.items(), errors);
    let per = scope.keys(written.per.items(), errors);
    let price = price(&written.cost, names, errors).unwrap_or(Price::Fixed(Amount::ONE));
    let overrides = overrides::check(
        written.overrides.items(),
        &kind,
        price,
        &per,
        &scope,
        errors,
    );
    let count = written.count.get().map(|written| count(written, errors));
    let outcomes = outcomes::check(written, errors);
    let refusal = replies::refusal(&written.refusal, refusal, errors);
    let queue = written
        .queue
        .get()
        .map(|written| queue(written, &scope, errors));
    let defer = super::defer::check(written, queue.as_ref(), ledger, &scope, errors);

    let (keyed, kind) = (kind.keyed, kind.kind?);
    let traits = kind.traits();
    let default_status = traits.default_status.with(&per);
    let shadow = written.shadow.or(false);
    let status = written
        .status
        .get()
        .map_or(default_status, |status| status.0 as u16);
    // One budget for everyone that says that the service is full is no caller's own.
    let is_callers = !per.is_empty() || status == 429;
    // A guesser is not told how many tries are left, unless the limit itself says so.
    let headers = written.headers.get().copied();
    let headers = headers.or(outcomes.is_some().then_some(HeaderStyle::None));
    let is_hidden = shadow || headers == Some(HeaderStyle::None);
    Some(Limit {
        name: written.name.get()?.0.clone(),
        matches,
        except,
        per,
        kind,
        keyed,
        overrides,
        price,
        cost_range: CostRange::of(price, &names.costs),
        count,
        outcomes,
        shadow,
        queue: queue.or((traits.queueing == Queueing::Always).then_some(DEFAULT_QUEUE)),
        defer,
        status,
        headers: headers.unwrap_or(policy.headers.or(HeaderStyle::default())),
        refusal,
        spread: written.spread.or(DEFAULT_SPREAD),
        fleet,
        shows_usage: is_callers && !is_hidden,
        forward: written.forward.or(false),
        notify,
    })
}

fn fields_fit_kind(
    limit: &syntax::Limit,
    written: &KindBlock,
    has_fleet: bool,
    errors: &mut Errors,
) {
    let Some((name, place)) = written.field else {
        let names: Vec<_> = syntax::Kinds::names().into_iter().map(quote).collect();
        let error = errors.at(limit.place, "this limit has no kind");
        error.help(format!("add one of {}", names.join(", ")));
        return;
    };
    let Some(traits) = written.kind.map(|kind| kind.traits()) else {
        return;
    };
    let why = format!("on `{name}`");
    if !traits.takes_cost {
        useless(limit.cost.given(), &why, errors);
        for written in limit.overrides.items() {
            useless(written.cost.given(), &why, errors);
        }
    }
    if !traits.takes_count {
        useless(limit.count.given(), &why, errors);
    }
    if !traits.has_capacity {
        useless(limit.forward.given(), &why, errors);
    }
    if !traits.takes_defer {
        useless(limit.defer.given(), &why, errors);
    }
    if traits.queueing == Queueing::Never {
        useless(limit.queue.given(), &why, errors);
    }
    let is_long = |window| !matches!(window, Window::Every(span) if span < DAY);
    if traits.window.is_some_and(is_long) && limit.scope.key.is_none() && !has_fleet {
        let error = errors.at(
            place,
            "a window of a day or more is forgotten when the proxy restarts",
        );
        error.help("keep it with `weir run --store FILE` or a `fleet` block, or add `scope: proxy` to the limit to accept that");
    }
}

fn count(written: &syntax::Count, errors: &mut Errors) -> Count {
    let given = [written.status.given(), written.except_status.given()];
    if at_most_one(
        &given,
        "list the replies that count, or those that do not",
        errors,
    )
    .is_none()
    {
        errors.at(written.place, "`count` needs `status` or `except_status`");
    }
    let statuses = written
        .status
        .items()
        .iter()
        .chain(written.except_status.items());
    Count {
        statuses: statuses.map(|statuses| statuses.0.clone()).collect(),
        except: written.except_status.key.is_some(),
    }
}

fn queue(written: &syntax::Queue, scope: &Scope<'_>, errors: &mut Errors) -> Queue {
    if written.fair.key.is_none() {
        useless(written.weights.given(), "without `fair`", errors);
    }
    let fair = written
        .fair
        .value
        .as_ref()
        .and_then(|name| scope.key(name, errors));
    let weights = written.weights.items().iter();
    Queue {
        wait: written.wait.get().map_or(DEFAULT_QUEUE.wait, |wait| wait.0),
        size: written.size.get().map_or(DEFAULT_QUEUE.size, |size| size.0),
        fair,
        weights: weights
            .filter_map(|(value, weight)| Some((scope.canonical(fair?, value), (*weight)?.0)))
            .collect(),
        priority: scope.check_matches(written.priority.items(), errors),
    }
}
