//! Values that only cases have.

use std::fmt;

use weir_policy::Span;
use weir_yaml::{Errors, FromYaml, Node, Shape, Value, Whole, to_json};

pub const MOST_TIMES: u32 = 1_000_000;

/// It may be empty.
pub struct Text(pub String);

impl FromYaml for Text {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        Some(Self(errors.scalar("text", node)?.into()))
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

/// Text, or a mapping or list that is sent as JSON.
pub struct Body(pub String);

impl FromYaml for Body {
    fn read(node: &Node, _: &mut Errors) -> Option<Self> {
        Some(Self(match &node.value {
            Value::Null => String::new(),
            Value::Scalar { text, .. } => text.to_string(),
            Value::List(_) | Value::Map(_) => to_json(node, |_| false),
        }))
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Shape::Text, Shape::Collection])
    }
}

/// How many of a step's requests. `true` is all of them, and `false` none.
#[derive(Clone, Copy)]
pub enum Count {
    All,
    Exactly(u32),
}

impl FromYaml for Count {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match node.text() {
            Some("true") => Some(Self::All),
            Some("false") => Some(Self::Exactly(0)),
            _ => Some(Self::Exactly(Whole::<0, MOST_TIMES>::read(node, errors)?.0)),
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Whole::<0, MOST_TIMES>::shape(), Shape::Flag])
    }
}

/// A duration, a range such as `1s..3s`, or `never`.
#[derive(Clone, Copy)]
pub enum Time {
    Between(Span, Span),
    Never,
}

impl Time {
    /// As in a header, a time is rounded up: to seconds if it is expected in whole ones.
    pub fn covers(self, actual: Option<Span>) -> bool {
        let (Self::Between(least, most), Some(actual)) = (self, actual) else {
            return matches!((self, actual), (Self::Never, None));
        };
        let rounded = match [least, most].iter().all(|it| it.0 % Span::SECOND.0 == 0) {
            true => Span::secs(actual.ceil_secs()),
            false => Span::millis(actual.ceil_millis()),
        };
        (least..=most).contains(&rounded)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Between(least, most) if least == most => least.fmt(f),
            Self::Between(least, most) => write!(f, "{least}..{most}"),
            Self::Never => f.write_str("never"),
        }
    }
}

impl FromYaml for Time {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let text = errors.scalar("a duration", node)?;
        if text == "never" {
            return Some(Self::Never);
        }
        let (least, most) = text.split_once("..").unwrap_or((text, text));
        match [least, most].map(|end| end.trim().parse()) {
            [Ok(least), Ok(most)] if least <= most => Some(Self::Between(least, most)),
            _ => {
                errors.expected("a duration, a range such as `1s..3s`, or `never`", node);
                None
            }
        }
    }

    fn shape() -> Shape {
        Shape::Pattern {
            regex: r"^(never|[0-9.]+ *(ms|s|m|h|d)( *\.\. *[0-9.]+ *(ms|s|m|h|d))?)$",
            examples: &["1m", "1s..3s", "never"],
        }
    }
}
