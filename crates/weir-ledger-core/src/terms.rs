//! A limit as the ledger enforces it.

use weir_core::Instant;
use weir_core::kind::{Algorithm, Demand, Env, Follows, Quota, Terms, Usage};
use weir_policy::{Amount, Kind, Span};

/// How much of its rate a leaky bucket may have out, which bounds how unevenly a fleet sends.
const LEAK_SLACK: Span = Span::millis(100);

pub(crate) struct RecordTerms {
    pub kind: Kind,
    pub algorithm: Terms,
    pub quota: Quota,
}

impl RecordTerms {
    /// The ledger meters a leaky bucket's volume; each proxy spaces its own requests, of cost `unit`.
    pub fn new(kind: Kind, unit: Amount) -> Self {
        let kind = match kind {
            Kind::LeakyBucket { rate } => {
                let slack = rate.amount.0 as f64 * LEAK_SLACK.0 as f64 / rate.period.0 as f64;
                Kind::TokenBucket {
                    rate,
                    burst: unit + Amount(slack as u64),
                }
            }
            kind => kind,
        };
        let algorithm = kind.into();
        Self {
            kind,
            algorithm,
            quota: Usage::traits(&algorithm).quota.unwrap_or_default(),
        }
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.kind, Kind::FixedWindow { .. })
    }

    pub fn is_bucket(&self) -> bool {
        matches!(self.kind, Kind::TokenBucket { .. })
    }

    pub fn counts_failures(&self) -> bool {
        Usage::traits(&self.algorithm).follows == Follows::Outcome
    }

    /// The age at which a credit frees the most.
    pub fn earliest_credit(&self) -> Span {
        match self.kind {
            Kind::SlidingWindow { window, .. } => window - Span(1),
            _ => Span::ZERO,
        }
    }

    /// Brings the usage up to `at`, and adds the cost to it. Attempts are only ever lent.
    pub fn charge<'a>(
        &self,
        usage: &'a mut Option<Usage>,
        cost: Amount,
        at: Instant,
    ) -> &'a mut Usage {
        let usage = usage.get_or_insert_with(|| Usage::unused(&self.algorithm));
        usage.advance(&self.algorithm, &Env::at(at));
        if cost > Amount::ZERO && !self.counts_failures() {
            usage.spend(&self.algorithm, &Env::at(at), &Demand::of(cost));
        }
        usage
    }
}
