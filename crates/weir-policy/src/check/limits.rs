//! A limit, with its overrides and its queue.

use std::collections::BTreeSet;

use weir_yaml::{Errors, Field, Record, quote};

use super::fields::{at_most_one, useless};
use super::matches::{Scope, add_head};
use super::names::Names;
use super::{budget, fleet};
use crate::syntax::{self, KindBlock};
use crate::{
    Amount, CostRange, Count, HeaderStyle, KeyId, Limit, Override, Price, Queue, Queueing, Span,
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
    names: &Names,
    errors: &mut Errors,
) -> Option<Limit> {
    let scope = Scope::new(names, written.r#match.items());
    let kind = only_kind(&written.kinds, errors);
    fields_fit_kind(written, &kind, policy.fleet.key.is_some(), errors);
    let fleet = fleet::of_limit(written, kind.kind.as_ref(), policy, errors);
    let matches = scope.check_matches(written.r#match.items(), errors);
    let except = scope.check_matches(written.except.items(), errors);
    let per = scope.keys(written.per.items(), errors);
    let price = price(&written.cost, names, errors).unwrap_or(Price::Fixed(Amount::ONE));
    let overrides = overrides(
        written.overrides.items(),
        &kind,
        price,
        &per,
        &scope,
        errors,
    );
    let count = written.count.get().map(|written| count(written, errors));
    let queue = written
        .queue
        .get()
        .map(|written| queue(written, &scope, errors));

    let kind = kind.kind?;
    let traits = kind.traits();
    let default_status = traits.default_status.with(&per);
    Some(Limit {
        name: written.name.get()?.0.clone(),
        matches,
        except,
        per,
        kind,
        overrides,
        price,
        cost_range: CostRange::of(price, &names.costs),
        count,
        shadow: written.shadow.or(false),
        queue: queue.or((traits.queueing == Queueing::Always).then_some(DEFAULT_QUEUE)),
        status: written
            .status
            .get()
            .map_or(default_status, |status| status.0 as u16),
        headers: written
            .headers
            .or(policy.headers.or(HeaderStyle::default())),
        spread: written.spread.or(DEFAULT_SPREAD),
        fleet,
    })
}

fn only_kind(kinds: &syntax::Kinds, errors: &mut Errors) -> KindBlock {
    let blocks = kinds.blocks(errors);
    let fields: Vec<_> = blocks.iter().map(|block| block.field).collect();
    let rule = "a limit has one kind; write two limits to apply both";
    let field = at_most_one(&fields, rule, errors);
    let first = blocks.into_iter().find(|block| block.field == field);
    first.unwrap_or_default()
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
    if traits.queueing == Queueing::Never {
        useless(limit.queue.given(), &why, errors);
    }
    let is_long = |window| !matches!(window, Window::Every(span) if span < DAY);
    if traits.window.is_some_and(is_long) && limit.scope.key.is_none() && !has_fleet {
        let error = errors.at(
            place,
            "a window of a day or more is forgotten when the proxy restarts",
        );
        error.help("add `scope: proxy` to the limit to accept that");
    }
}

fn overrides(
    written: &[syntax::Override],
    base: &KindBlock,
    base_price: Price,
    per: &[KeyId],
    scope: &Scope<'_>,
    errors: &mut Errors,
) -> Vec<Override> {
    let mut taken = BTreeSet::new();
    let check = |written: &syntax::Override| {
        let matches = written.r#match.items().iter();
        let matches: Vec<_> = matches.map(|one| scope.check_match(one, errors)).collect();
        let fresh = matches
            .iter()
            .filter(|one| taken.insert((*one).clone()))
            .count();
        if fresh == 0 && errors.is_empty() {
            let error = errors.at(written.place, "this override is never reached");
            error.help("an earlier one has the same match, and the first wins");
        }

        let own = only_kind(&written.kinds, errors);
        same_budget(&own, base, errors);
        let unlimited = written.unlimited.or(false);
        if unlimited {
            for field in [own.field, written.cost.given()] {
                useless(field, "beside `unlimited`", errors);
            }
        } else if own
            .field
            .or(written.cost.given())
            .or(written.unlimited.given())
            .is_none()
        {
            let kind = base.field.map_or("a kind".into(), |(name, _)| quote(name));
            let error = errors.at(written.place, "this override changes nothing");
            error.help(format!("add {kind}, `cost` or `unlimited: true`"));
        }
        let price = price(&written.cost, scope.names, errors);
        Override {
            matches,
            kind: own.kind,
            price,
            cost_range: CostRange::of(price.unwrap_or(base_price), &scope.names.costs),
            unlimited,
            own_budget: None,
        }
    };
    let mut overrides: Vec<_> = written.iter().map(check).collect();
    add_head(overrides.iter_mut().flat_map(|terms| &mut terms.matches));
    for terms in overrides.iter_mut().filter(|terms| terms.kind.is_some()) {
        terms.own_budget = budget::name(&terms.matches, per, &scope.names.keys);
    }
    overrides
}

fn same_budget(own: &KindBlock, base: &KindBlock, errors: &mut Errors) {
    let (Some((name, place)), Some((base_name, _))) = (own.field, base.field) else {
        return;
    };
    let window = |written: &KindBlock| written.kind?.traits().window;
    let message = match (window(own), window(base)) {
        _ if name != base_name => format!("an override of `{base_name}` cannot be `{name}`"),
        (Some(own), Some(base)) if own != base => {
            format!("this override's window is {own}, but its limit's is {base}")
        }
        _ => return,
    };
    errors
        .at(place, message)
        .help("an override keeps its limit's kind and window; for others, write another limit");
}

fn price(field: &Field<syntax::Price>, names: &Names, errors: &mut Errors) -> Option<Price> {
    let written = field.value.as_ref()?;
    match &written.value {
        syntax::Price::Fixed(amount) => Some(Price::Fixed(*amount)),
        syntax::Price::Named(name) => {
            let id = names.cost_ids.get(name).copied();
            if id.is_none() {
                errors.unknown(
                    written.place,
                    "cost",
                    name,
                    names.cost_ids.keys().map(String::as_str),
                );
            }
            id.map(Price::Named)
        }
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
