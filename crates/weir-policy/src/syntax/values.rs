//! Values that only a policy has.

use std::ops::RangeInclusive;

use weir_yaml::{
    Errors, FromYaml, Name, Node, OneOrMany, Shape, Value, Whole, choice, number, record,
};

use super::request::{JsonPath, fault, read_text};
use crate::{Amount, HeaderStyle, OnFailure, Span};

choice!(HeaderStyle, "header style", {
    "draft-10" => HeaderStyle::Draft10, "`RateLimit` and `RateLimit-Policy`.";
    "x-ratelimit" => HeaderStyle::XRateLimit, "`X-RateLimit-Limit`, `-Remaining` and `-Reset`.";
    "none" => HeaderStyle::None, "No rate-limit headers. A refusal still has `Retry-After`.";
});

/// A duration of at least a millisecond, the finest that Envoy's timers go.
#[derive(Clone, Copy)]
pub struct Period(pub Span);

impl FromYaml for Period {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let span = Span::read(node, errors)?;
        if span < Span::millis(1) {
            errors.expected("a duration of at least 1ms", node);
            return None;
        }
        Some(Self(span))
    }

    fn shape() -> Shape {
        Span::shape()
    }
}

pub enum Price {
    Fixed(Amount),
    Named(String),
}

impl FromYaml for Price {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match node.text() {
            Some(text) if number(text).is_some() => Amount::read(node, errors).map(Self::Fixed),
            Some(name) => Some(Self::Named(name.to_owned())),
            None => {
                errors.expected("a number, or a name from `costs`", node);
                None
            }
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Amount::shape(), Name::shape()])
    }
}

record! {
    /// The greatest number seen at any of some paths.
    pub struct JsonTerm {
        /// Member names joined by dots, such as `usage.total_tokens`. `*` adds up the elements of an array.
        required any: OneOrMany<JsonPath>,
        /// Multiplies the number. Default 1.
        optional times: Factor,
    }
}

/// Small enough for the price of one token.
pub struct Factor(pub f64);

impl FromYaml for Factor {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let factor = node.text().and_then(number);
        let factor = factor.filter(|factor| (1e-12..=1e6).contains(factor));
        if factor.is_none() {
            errors.expected("a number from 0.000000000001 to 1000000", node);
        }
        factor.map(Self)
    }

    fn shape() -> Shape {
        Shape::Number {
            min: 1e-12,
            max: 1e6,
            whole: false,
        }
    }
}

pub enum JsonEntry {
    Path(JsonPath),
    Term(JsonTerm),
}

impl FromYaml for JsonEntry {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match node.value {
            Value::Map(_) => JsonTerm::read(node, errors).map(Self::Term),
            _ => JsonPath::read(node, errors).map(Self::Path),
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![JsonPath::shape(), JsonTerm::shape()])
    }
}

/// A status code, or a class such as `2xx`.
pub struct Statuses(pub RangeInclusive<u16>);

impl FromYaml for Statuses {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        read_text(node, errors, |text| {
            match (text.to_ascii_lowercase().as_bytes(), number(text)) {
                (&[class @ b'1'..=b'5', b'x', b'x'], _) => {
                    let first = u16::from(class - b'0') * 100;
                    Ok(Self(first..=first + 99))
                }
                (_, Some(code @ 100.0..=599.0)) if code.fract() == 0.0 => {
                    Ok(Self(code as u16..=code as u16))
                }
                _ => fault(
                    "is not a status",
                    "write a code from 100 to 599, or a class such as `4xx`",
                ),
            }
        })
    }

    fn shape() -> Shape {
        let class = Shape::Pattern {
            regex: "^[1-5](xx|XX)$",
            examples: &["2xx", "4xx", "5xx"],
        };
        Shape::AnyOf(vec![Whole::<100, 599>::shape(), class])
    }
}

#[derive(Clone, Copy)]
pub enum Scope {
    Proxy,
    Fleet,
}

choice!(Scope, "scope", {
    "proxy" => Scope::Proxy, "Each proxy counts on its own, and forgets on a restart.";
    "fleet" => Scope::Fleet, "All proxies share the budget, through the ledger.";
});

choice!(OnFailure, "failure mode", {
    "share" => OnFailure::Share, "Each proxy goes on with its share of the limit.";
    "open" => OnFailure::Open, "Requests pass.";
    "closed" => OnFailure::Closed, "Requests are refused.";
});
