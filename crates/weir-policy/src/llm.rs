//! What a language model's tokens cost.

use crate::{Amount, TextPattern};

#[derive(Clone, Debug, PartialEq)]
pub struct Llm {
    /// The first that fits a model's name applies: whole names, then globs, longest first.
    pub prices: Vec<(TextPattern, TokenPrices)>,
    /// For any other model.
    pub default: TokenPrices,
    /// Whether to ask for the usage of a stream whose caller has not.
    pub asks_usage: bool,
}

/// Each is for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenPrices {
    pub input: Amount,
    pub cached_input: Amount,
    pub cache_write: Amount,
    pub output: Amount,
}

impl TokenPrices {
    /// Makes the cost a count of tokens.
    pub const ONE_EACH: Self = {
        let price = Amount::units(1_000_000);
        Self {
            input: price,
            cached_input: price,
            cache_write: price,
            output: price,
        }
    };
}
