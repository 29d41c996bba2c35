//! What a proxy admits on its own while the ledger is unreachable.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, OnFailure, Rate, Span};

use super::terms::LeaseTerms;
use crate::kind::{Algorithm, Demand, Env, Terms, Usage, Wait};
use crate::time::Instant;

const MINUTE: Span = Span::secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fallback {
    /// This proxy's part of what the fleet had left.
    share: Usage,
    /// Slows a long limit further, if the proxy did not know what was left.
    trickle: Option<Usage>,
    /// What it has admitted, and the ledger has not been told of.
    pub unreported: Amount,
}

/// How many proxies the limit is divided among.
fn sharers(terms: &LeaseTerms, env: &Env<'_>) -> u64 {
    match terms.on_failure {
        OnFailure::Open => 1,
        OnFailure::Share | OnFailure::Closed => u64::from(env.ledger.other_proxies) + 1,
    }
}

fn share_terms(terms: &LeaseTerms, env: &Env<'_>) -> Terms {
    terms.divided(sharers(terms, env))
}

/// 1% of the limit a minute, or the limit's own pace if that is more.
fn trickle_terms(terms: &LeaseTerms) -> Terms {
    let rate = Rate {
        amount: terms.quota.amount,
        period: terms.quota.period.min(MINUTE * 100),
    };
    let burst = Amount((rate.amount.0 as f64 * MINUTE.0 as f64 / rate.period.0 as f64) as u64);
    Kind::TokenBucket {
        rate,
        burst: burst.max(Amount(1)),
    }
    .into()
}

fn start(terms: &Terms, env: &Env<'_>) -> Usage {
    let mut usage = Usage::unused(terms);
    usage.advance(terms, env);
    usage
}

impl Fallback {
    /// The fleet has at most `free` left. `is_fresh` says that it had about that much a moment ago.
    pub fn new(terms: &LeaseTerms, env: &Env<'_>, free: Amount, is_fresh: bool) -> Self {
        let own = share_terms(terms, env);
        let mut share = start(&own, env);
        let gone = share.capacity(&own) - Amount(free.0.div_ceil(sharers(terms, env)));
        if gone > Amount::ZERO && terms.on_failure != OnFailure::Open {
            share.spend(&own, env, &Demand::of(gone));
        }
        let trickle = (terms.is_long() && !is_fresh).then(|| start(&trickle_terms(terms), env));
        Self {
            share,
            trickle,
            unreported: Amount::ZERO,
        }
    }

    fn parts(
        &mut self,
        terms: &LeaseTerms,
        env: &Env<'_>,
    ) -> impl Iterator<Item = (&mut Usage, Terms)> {
        let trickle = self
            .trickle
            .as_mut()
            .map(|trickle| (trickle, trickle_terms(terms)));
        [(&mut self.share, share_terms(terms, env))]
            .into_iter()
            .chain(trickle)
    }

    pub fn advance(&mut self, terms: &LeaseTerms, env: &Env<'_>) {
        self.parts(terms, env)
            .for_each(|(usage, terms)| usage.advance(&terms, env));
        // What the algorithm has forgotten by now is not worth reporting. A fixed window's spending
        // is reported to that window, however late.
        if !terms.is_fixed() {
            self.unreported = self
                .unreported
                .min(self.share.used(&share_terms(terms, env), env));
        }
    }

    /// The fixed window that it is in, by this proxy's own clock, and the time to its end.
    pub fn window(&self, terms: &LeaseTerms, env: &Env<'_>) -> (u64, Span) {
        (
            self.share.window(),
            self.share.refill(&share_terms(terms, env), env),
        )
    }

    pub fn wait(mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) -> Wait {
        let waits = self.parts(terms, env).map(|(usage, terms)| {
            // A request that costs more than a share may have a whole one.
            let cost = demand.cost.min(usage.capacity(&terms));
            usage.wait(&terms, env, &Demand { cost, ..*demand })
        });
        waits
            .max_by_key(|wait| (*wait == Wait::Never, wait.span()))
            .unwrap_or_default()
    }

    pub fn spend(&mut self, terms: &LeaseTerms, env: &Env<'_>, demand: &Demand) {
        for (usage, terms) in self.parts(terms, env) {
            usage.spend(&terms, env, demand);
        }
        self.unreported += demand.cost;
    }

    /// Returns the part of the refund that the ledger need never hear of.
    pub fn refund(
        &mut self,
        terms: &LeaseTerms,
        env: &Env<'_>,
        amount: Amount,
        age: Span,
    ) -> Amount {
        self.parts(terms, env)
            .for_each(|(usage, terms)| usage.credit(&terms, env, amount, age));
        let taken_back = amount.min(self.unreported);
        self.unreported = self.unreported - taken_back;
        taken_back
    }

    pub fn idle_at(&self, terms: &LeaseTerms, env: &Env<'_>) -> Instant {
        self.share.idle_at(&share_terms(terms, env), env)
    }
}
