//! A limit's overrides.

use std::collections::BTreeSet;

use weir_yaml::{Errors, quote};

use super::budget;
use super::fields::useless;
use super::matches::{Scope, add_head};
use super::terms::{only_kind, price};
use crate::syntax::{self, KindBlock};
use crate::{CostRange, Key, KeyId, KeySource, Match, Override, Price};

pub fn check(
    written: &[syntax::Override],
    base: &KindBlock,
    base_price: Price,
    per: &[KeyId],
    scope: &Scope<'_>,
    errors: &mut Errors,
) -> Vec<Override> {
    let mut taken = Taken::default();
    let check = |written: &syntax::Override| {
        let matches = written.r#match.items().iter();
        let matches: Vec<_> = matches.map(|one| scope.check_match(one, errors)).collect();
        let mut own = only_kind(&written.kinds, scope, errors);
        same_budget(&own, base, errors);
        own.inherit_starts(base);
        let unlimited = written.unlimited.or(false);
        let sets_numbers = own.field.or(written.unlimited.given()).is_some();
        if unlimited {
            for field in [own.field, written.cost.given()] {
                useless(field, "beside `unlimited`", errors);
            }
        } else if !sets_numbers && written.cost.key.is_none() {
            let kind = base.field.map_or("a kind".into(), |(name, _)| quote(name));
            let error = errors.at(written.place, "this override changes nothing");
            error.help(format!("add {kind}, `cost` or `unlimited: true`"));
        }
        let price = price(&written.cost, scope.names, errors);
        let checked = Override {
            picks_callers: matches
                .iter()
                .all(|one| picks_callers(one, per, &scope.names.keys)),
            matches,
            kind: own.kind,
            keyed: own.keyed,
            price,
            cost_range: CostRange::of(price.unwrap_or(base_price), &scope.names.costs),
            unlimited,
            sets_numbers,
            own_budget: None,
        };
        if !taken.add(&checked) && errors.is_empty() {
            let error = errors.at(written.place, "this override is never reached");
            error.help("an earlier one has the same match and sets the same, and the first wins");
        }
        checked
    };
    let mut overrides: Vec<_> = written.iter().map(check).collect();
    add_head(overrides.iter_mut().flat_map(|terms| &mut terms.matches));
    for terms in overrides.iter_mut().filter(|terms| terms.kind.is_some()) {
        terms.own_budget = budget::name(&terms.matches, per, &scope.names.keys);
    }
    overrides
}

/// A named key beside those of `per`, such as a plan beside an account, is taken to describe the caller.
fn picks_callers(one: &Match, per: &[KeyId], keys: &[Key]) -> bool {
    let is_named = |id: &KeyId| {
        let source = &keys[id.0].source;
        !source.is_built_in() && !matches!(source, KeySource::PathParam(_))
    };
    let describes_caller =
        |id: KeyId| per.contains(&id) || is_named(&id) && per.iter().any(is_named);
    one.keys_read(keys).all(describes_caller)
}

/// The matches for which an override has set the numbers, and the cost.
#[derive(Default)]
struct Taken {
    numbers: BTreeSet<Match>,
    cost: BTreeSet<Match>,
}

impl Taken {
    /// Says whether it sets anything for a match that no earlier one does.
    fn add(&mut self, terms: &Override) -> bool {
        let mut is_new = false;
        for one in &terms.matches {
            is_new |= terms.sets_numbers && self.numbers.insert(one.clone());
            is_new |= terms.price.is_some() && self.cost.insert(one.clone());
        }
        is_new
    }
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
