//! Tokens, and what they cost.

use weir_policy::{Amount, TokenPrices};

use super::endpoints::Work;
use crate::fine::FineAmount;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// Without the two kinds that follow.
    pub input: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Usage {
    pub fn tokens(self) -> u64 {
        self.all_input().saturating_add(self.output)
    }

    pub fn all_input(self) -> u64 {
        (self.input.saturating_add(self.cached_input)).saturating_add(self.cache_write)
    }

    /// A price is in millionths, for a million tokens, so the product needs no rounding.
    pub fn cost(self, prices: &TokenPrices) -> FineAmount {
        let parts = [
            (self.input, prices.input),
            (self.cached_input, prices.cached_input),
            (self.cache_write, prices.cache_write),
            (self.output, prices.output),
        ];
        let costs = parts.map(|(tokens, price)| u128::from(tokens) * u128::from(price.0));
        FineAmount(costs.into_iter().fold(0, u128::saturating_add))
    }
}

/// What is known of one request's cost before its reply.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quote {
    pub work: Work,
    pub prices: TokenPrices,
    /// An estimate, in tokens.
    pub input: u64,
    /// The most tokens that the request lets the model write.
    pub max_output: Option<u64>,
    pub is_stream: bool,
    /// Whether the model goes on after its caller has left.
    pub is_background: bool,
    /// Whether Weir has asked for usage that the caller is not to see.
    pub hides_usage: bool,
}

/// The output that is reserved for a request that states no maximum.
const LIKELY_OUTPUT: u64 = 1_000;

impl Quote {
    /// The least that a budget must have, what to reserve, and whether the budget's mean cost may raise
    /// that. The policy's `estimate` and `learns` are only for a request that states no maximum.
    pub fn reservation(&self, estimate: Amount, learns: bool) -> (Amount, Amount, bool) {
        let cost = |input, output| {
            let usage = Usage {
                input,
                output,
                ..Usage::default()
            };
            usage.cost(&self.prices).rounded()
        };
        // A request that reserved nothing would not keep others from being admitted beside it.
        let least = cost(1, 0).max(Amount(1));
        let most = cost(self.input, self.max_output.unwrap_or(LIKELY_OUTPUT)).max(least);
        match self.max_output {
            Some(_) => (least, most, false),
            None => (least, most.max(estimate), learns),
        }
    }
}
