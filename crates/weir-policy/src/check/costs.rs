//! Named costs.

use std::cmp::Reverse;

use weir_yaml::{Errors, Field, Name, Spanned, number};

use super::fields::{at_most_one, useless};
use crate::syntax::{self, JsonEntry};
use crate::{Amount, Cost, CostSource, JsonTerm, Llm, TextPattern, TokenPrices};

pub fn check(written: &[(Spanned<Name>, Option<syntax::Cost>)], errors: &mut Errors) -> Vec<Cost> {
    let mut costs = Vec::new();
    for (name, written) in written {
        if number(&name.0).is_some() {
            errors.at(name.place, "a cost's name cannot be a number");
        }
        let written = written.as_ref();
        let source = written.and_then(|cost| source(cost, errors));
        // A model's request says enough for an estimate of its own.
        let estimate = match source {
            Some(CostSource::Llm(_)) => Amount::ZERO,
            _ => Amount::ONE,
        };
        costs.push(Cost {
            name: name.0.clone(),
            estimate: written.map_or(estimate, |cost| cost.estimate.or(estimate)),
            learn: written.is_none_or(|cost| cost.learn.or(true)),
            request_header: written.and_then(|cost| Some(cost.request_header.get()?.0.clone())),
            request_json: written.map_or(Vec::new(), |cost| terms(cost.request_json.items())),
            trusted: written.is_some_and(|cost| cost.trusted.or(false)),
            logged_reservation: None,
            source,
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
        (cost.llm.given()).filter(|_| !matches!(cost.llm.get(), Some(syntax::Llm::Flag(false)))),
    ];
    if at_most_one(&given, "a cost is read from one part of the reply", errors).is_none() {
        for field in [cost.missing.given(), set(&cost.learn)] {
            useless(field, "on a cost that reads nothing from the reply", errors);
        }
    }
    if cost.request_header.key.or(cost.request_json.key).is_none() {
        useless(
            set(&cost.trusted),
            "without `request_header` or `request_json`",
            errors,
        );
    }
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
    .or_else(|| llm(cost.llm.get()?, errors).map(CostSource::Llm))
}

fn llm(written: &syntax::Llm, errors: &mut Errors) -> Option<Llm> {
    let mut llm = Llm {
        prices: Vec::new(),
        default: TokenPrices::ONE_EACH,
        asks_usage: true,
    };
    let options = match written {
        syntax::Llm::Flag(is_on) => return is_on.then_some(llm),
        syntax::Llm::Options(options) => options,
    };
    llm.asks_usage = options.ask_usage.or(true);
    let mut has_default = false;
    for (model, prices) in options.prices.items() {
        let prices = prices.as_ref().map_or(llm.default, token_prices);
        match &model.0 {
            TextPattern::Exact(name) if name == "default" => {
                (llm.default, has_default) = (prices, true);
            }
            pattern => llm.prices.push((pattern.clone(), prices)),
        }
    }
    if let Some(prices) = options.prices.value.as_ref().filter(|_| !has_default) {
        let error = errors.at(prices.place, "these prices have no `default`");
        error.help("add one, as high as your dearest model: the caller chooses the model's name");
    }
    // A mesh loses the order of a mapping, so the order cannot come from the text.
    tiny_sort::stable::sort_by_key(&mut llm.prices, |(pattern, _)| {
        let length = match pattern {
            TextPattern::Glob(glob) => glob.parts().map(str::len).sum(),
            _ => usize::MAX,
        };
        (Reverse(length), pattern.clone())
    });
    Some(llm)
}

fn token_prices(written: &syntax::TokenPrices) -> TokenPrices {
    let input = written.input.or(Amount::ZERO);
    TokenPrices {
        input,
        cached_input: written.cached_input.or(input),
        cache_write: written.cache_write.or(input),
        output: written.output.or(Amount::ZERO),
    }
}

fn terms(entries: &[JsonEntry]) -> Vec<JsonTerm> {
    entries.iter().map(term).collect()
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
