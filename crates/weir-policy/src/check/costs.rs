//! Named costs.

use weir_yaml::{Errors, Field, Name, Spanned, number};

use super::fields::{at_most_one, useless};
use crate::syntax::{self, JsonEntry};
use crate::{Amount, Cost, CostSource, JsonTerm};

pub fn check(written: &[(Spanned<Name>, Option<syntax::Cost>)], errors: &mut Errors) -> Vec<Cost> {
    let mut costs = Vec::new();
    for (name, written) in written {
        if number(&name.0).is_some() {
            errors.at(name.place, "a cost's name cannot be a number");
        }
        let written = written.as_ref();
        costs.push(Cost {
            name: name.0.clone(),
            estimate: written.map_or(Amount::ONE, |cost| cost.estimate.or(Amount::ONE)),
            learn: written.is_none_or(|cost| cost.learn.or(true)),
            request_header: written.and_then(|cost| Some(cost.request_header.get()?.0.clone())),
            trusted: written.is_some_and(|cost| cost.trusted.or(false)),
            source: written.and_then(|cost| source(cost, errors)),
            missing: written.and_then(|cost| cost.missing.get().copied()),
        });
    }
    costs
}

fn source(cost: &syntax::Cost, errors: &mut Errors) -> Option<CostSource> {
    let set = |flag: &Field<bool>| flag.given().filter(|_| flag.or(true));
    let given = [
        cost.response_header.given(),
        cost.response_json.given(),
        set(&cost.response_bytes),
        set(&cost.duration),
    ];
    if at_most_one(&given, "a cost is read from one part of the reply", errors).is_none() {
        for field in [cost.missing.given(), set(&cost.learn)] {
            useless(field, "on a cost that reads nothing from the reply", errors);
        }
    }
    if cost.request_header.key.is_none() {
        useless(set(&cost.trusted), "without `request_header`", errors);
    }
    let terms = |entries: &[JsonEntry]| entries.iter().map(term).collect();
    (cost
        .response_header
        .get()
        .map(|name| CostSource::ResponseHeader(name.0.clone())))
    .or_else(|| {
        cost.response_json
            .get()
            .map(|json| CostSource::ResponseJson(terms(&json.0)))
    })
    .or_else(|| {
        cost.response_bytes
            .or(false)
            .then_some(CostSource::ResponseBytes)
    })
    .or_else(|| cost.duration.or(false).then_some(CostSource::Duration))
}

fn term(entry: &JsonEntry) -> JsonTerm {
    match entry {
        JsonEntry::Path(path) => JsonTerm {
            any: vec![path.0.clone()],
            times: 1.0,
        },
        JsonEntry::Term(term) => JsonTerm {
            any: term.any.items().iter().map(|path| path.0.clone()).collect(),
            times: term.times.get().map_or(1.0, |times| times.0),
        },
    }
}
