//! Values for what is read from bodies: sizes, and the prices of a language model.

use weir_yaml::{Errors, FromYaml, Named, Node, Shape, Value, number, record};

use super::patterns::ModelName;
use super::request::{fault, read_text};
use crate::Amount;

/// A number of bytes.
#[derive(Clone, Copy)]
pub struct Size(pub u32);

impl FromYaml for Size {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        read_text(node, errors, |text| {
            let digits = text.trim_end_matches(char::is_alphabetic);
            let unit = match &text[digits.len()..] {
                "" | "B" => Some(1),
                "kB" | "KB" => Some(1_000),
                "MB" => Some(1_000_000),
                "GB" => Some(1_000_000_000),
                "KiB" => Some(1 << 10),
                "MiB" => Some(1 << 20),
                "GiB" => Some(1 << 30),
                _ => None,
            };
            let Some((count, unit)) = number(digits.trim_end()).zip(unit) else {
                return fault(
                    "is not a size",
                    "write a number and a unit, such as 64KiB or 8MiB",
                );
            };
            match count * f64::from(unit) {
                bytes @ 1.0..=1_073_741_824.0 => Ok(Self(bytes as u32)),
                _ => fault("is out of range", "a size is from 1B to 1GiB"),
            }
        })
    }

    fn shape() -> Shape {
        let bytes = Shape::Number {
            min: 1.0,
            max: 1_073_741_824.0,
            whole: true,
        };
        let with_unit = Shape::Pattern {
            regex: "^[0-9.]+ *(B|kB|KB|MB|GB|KiB|MiB|GiB)$",
            examples: &["64KiB", "8MiB"],
        };
        Shape::AnyOf(vec![with_unit, bytes])
    }
}

record! {
    /// How a language model's tokens are charged.
    pub struct LlmOptions {
        /// Prices by model: a name, a glob such as `"small-*"`, and `default` for all others.
        /// Without them, each token costs 1.
        optional prices: Named<ModelName, TokenPrices>,
        /// Whether to add `stream_options.include_usage` to a streamed chat, and keep the answer
        /// from the caller. Default true.
        optional ask_usage: bool,
    }

    /// The prices of a million tokens.
    pub struct TokenPrices {
        /// Input that is not cached.
        required input: Amount,
        /// Input that is read from the provider's cache. Default: as `input`.
        optional cached_input: Amount,
        /// Input that is written to the provider's cache. Default: as `input`.
        optional cache_write: Amount,
        /// Output, with any reasoning.
        required output: Amount,
    }
}

pub enum Llm {
    Flag(bool),
    Options(LlmOptions),
}

impl FromYaml for Llm {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match node.value {
            Value::Map(_) => LlmOptions::read(node, errors).map(Self::Options),
            _ => bool::read(node, errors).map(Self::Flag),
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Shape::Flag, LlmOptions::shape()])
    }
}
