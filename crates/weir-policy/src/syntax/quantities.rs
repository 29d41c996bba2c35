//! Amounts, durations, windows, rates and times as values in a file.

use std::str::FromStr;

use weir_yaml::{Errors, FromYaml, Node, Shape};

use crate::{Amount, NotationError, Rate, Span, Starts, Window};

fn quantity<T: FromStr<Err = NotationError>>(
    node: &Node,
    wanted: &str,
    errors: &mut Errors,
) -> Option<T> {
    let parsed = errors.scalar(wanted, node)?.parse();
    parsed
        .map_err(|error: NotationError| errors.at(node.place, error.message).help(error.help))
        .ok()
}

impl FromYaml for Amount {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        quantity(node, "a number", errors)
    }

    fn shape() -> Shape {
        Shape::Number {
            min: 0.0,
            max: Amount::MAX.as_f64(),
            whole: false,
        }
    }
}

/// May be zero.
impl FromYaml for Span {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        quantity(node, "a duration", errors)
    }

    fn shape() -> Shape {
        Shape::Pattern {
            regex: "^[0-9.]+ *(ms|s|m|h|d)$",
            examples: &["250ms", "2s", "1m", "1h"],
        }
    }
}

impl FromYaml for Window {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        quantity(node, "a duration", errors)
    }

    fn shape() -> Shape {
        Shape::Pattern {
            regex: "^[0-9.]+ *(ms|s|m|h|d|mo)$",
            examples: &["1m", "1h", "1d", "1mo"],
        }
    }
}

impl FromYaml for Rate {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        quantity(node, "a rate", errors)
    }

    fn shape() -> Shape {
        let regex = "^[0-9.]+ */ *[0-9.]* *(ms|s|m|h|d)$";
        Shape::Pattern {
            regex,
            examples: &["100/s", "5/m", "10/30s"],
        }
    }
}

impl FromYaml for Starts {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        quantity(node, "a time", errors)
    }

    fn shape() -> Shape {
        Shape::Text
    }
}
