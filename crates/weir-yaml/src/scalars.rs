//! Text, flags and numbers.

use crate::{Errors, FromYaml, Node, Shape, quote};

/// A finite number in decimal notation.
pub fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Never empty.
impl FromYaml for String {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match errors.scalar("text", node)? {
            "" => {
                errors.at(node.place, "this text is empty");
                None
            }
            text => Some(text.to_owned()),
        }
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

/// ASCII letters, digits, `-` and `_`, at most 64 of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name(pub String);

impl FromYaml for Name {
    /// A bad name is reported but kept, so that uses of it are not errors too.
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let name = String::read(node, errors)?;
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if name.len() > 64 || !name.bytes().all(allowed) {
            let error = errors.at(node.place, format!("{} cannot be a name", quote(&name)));
            error.help("use at most 64 ASCII letters, digits, `-` and `_`");
        }
        Some(Self(name))
    }

    fn shape() -> Shape {
        Shape::Pattern {
            regex: "^[A-Za-z0-9_-]{1,64}$",
            examples: &[],
        }
    }
}

impl FromYaml for bool {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match node.text() {
            Some("true" | "True" | "TRUE") => Some(true),
            Some("false" | "False" | "FALSE") => Some(false),
            _ => {
                errors.expected("`true` or `false`", node);
                None
            }
        }
    }

    fn shape() -> Shape {
        Shape::Flag
    }
}

fn number_where(
    node: &Node,
    wanted: &str,
    errors: &mut Errors,
    allowed: impl Fn(f64) -> bool,
) -> Option<f64> {
    let number = node
        .text()
        .and_then(number)
        .filter(|number| allowed(*number));
    if number.is_none() {
        errors.expected(wanted, node);
    }
    number
}

/// Any finite number.
impl FromYaml for f64 {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        number_where(node, "a number", errors, |_| true)
    }

    fn shape() -> Shape {
        Shape::Number {
            min: f64::MIN,
            max: f64::MAX,
            whole: false,
        }
    }
}

/// A factor or a weight: from a millionth to a million.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Positive(pub f64);

impl FromYaml for Positive {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let wanted = "a number from 0.000001 to 1000000";
        number_where(node, wanted, errors, |number| {
            (1e-6..=1e6).contains(&number)
        })
        .map(Self)
    }

    fn shape() -> Shape {
        Shape::Number {
            min: 1e-6,
            max: 1e6,
            whole: false,
        }
    }
}

/// From 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio(pub f64);

impl FromYaml for Ratio {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let wanted = "a ratio from 0 to 1";
        number_where(node, wanted, errors, |number| (0.0..=1.0).contains(&number)).map(Self)
    }

    fn shape() -> Shape {
        Shape::Number {
            min: 0.0,
            max: 1.0,
            whole: false,
        }
    }
}

/// An integer in `MIN..=MAX`. `100.0` counts, since protobuf's JSON has no other kind of number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Whole<const MIN: u32, const MAX: u32>(pub u32);

impl<const MIN: u32, const MAX: u32> FromYaml for Whole<MIN, MAX> {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let wanted = format!("a whole number from {MIN} to {MAX}");
        let allowed =
            |number: f64| number.fract() == 0.0 && (MIN.into()..=MAX.into()).contains(&number);
        number_where(node, &wanted, errors, allowed).map(|number| Self(number as u32))
    }

    fn shape() -> Shape {
        Shape::Number {
            min: MIN.into(),
            max: MAX.into(),
            whole: true,
        }
    }
}
