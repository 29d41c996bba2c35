//! Numbers of a kind that each request supplies through a key, such as a quota in its token.

use weir_yaml::number;

use crate::{Amount, KeyId, Kind, Rate, Starts};

/// Which numbers come from keys. The [`Kind`] beside it holds their defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyedTerms {
    /// The `limit`, or the amount in the `rate`'s period.
    pub amount: Option<KeyedAmount>,
    pub burst: Burst,
    pub starts: Option<KeyId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyedAmount {
    pub key: KeyId,
    pub default: Amount,
    pub max: Amount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Burst {
    /// What the rate gives in one period, and at least 1.
    #[default]
    OfRate,
    Fixed(Amount),
    Keyed(KeyedAmount),
}

impl KeyedAmount {
    fn amount(&self, value: &str) -> Amount {
        let read = || match number(value)? {
            units if units >= self.max.as_f64() => Some(self.max),
            units => value.parse().ok().or(Amount::from_f64(units)),
        };
        read().unwrap_or(self.default)
    }

    /// The value may be a whole rate, or only an amount for the period of `default`.
    fn rate(&self, value: &str, default: Rate) -> Rate {
        let of = |amount| Rate { amount, ..default };
        match value.contains('/').then(|| value.parse::<Rate>()) {
            Some(Ok(rate)) if rate.per_second() <= of(self.max).per_second() => rate,
            Some(Ok(_)) => of(self.max),
            _ => of(self.amount(value)),
        }
    }
}

impl KeyedTerms {
    pub fn keys(&self) -> impl Iterator<Item = KeyId> + use<> {
        let burst = match self.burst {
            Burst::Keyed(burst) => Some(burst.key),
            Burst::OfRate | Burst::Fixed(_) => None,
        };
        let amount = self.amount.map(|amount| amount.key);
        [amount, burst, self.starts].into_iter().flatten()
    }

    /// `defaults` with the numbers that the keys' values give.
    pub fn resolve<'a>(&self, defaults: Kind, value: impl Fn(KeyId) -> &'a [u8]) -> Kind {
        let text = |key| str::from_utf8(value(key).trim_ascii()).unwrap_or_default();
        let own_limit = |limit| self.amount.map_or(limit, |it| it.amount(text(it.key)));
        let own_rate = |rate| self.amount.map_or(rate, |it| it.rate(text(it.key), rate));
        match defaults {
            Kind::TokenBucket { rate: default, .. } => {
                let rate = own_rate(default);
                let burst = match self.burst {
                    _ if rate.amount == Amount::ZERO => Amount::ZERO,
                    Burst::Fixed(burst) => burst,
                    Burst::Keyed(burst) => burst.amount(text(burst.key)),
                    Burst::OfRate => {
                        Amount::from_f64(rate.per_second() * default.period.as_secs_f64())
                            .unwrap_or_default()
                            .max(Amount::ONE)
                    }
                };
                Kind::TokenBucket { rate, burst }
            }
            Kind::LeakyBucket { rate } => Kind::LeakyBucket {
                rate: own_rate(rate),
            },
            Kind::FixedWindow {
                limit,
                window,
                starts,
            } => Kind::FixedWindow {
                limit: own_limit(limit),
                window,
                starts: self
                    .starts
                    .and_then(|key| Starts::read(text(key)))
                    .or(starts),
            },
            Kind::SlidingWindow { limit, window } => Kind::SlidingWindow {
                limit: own_limit(limit),
                window,
            },
            Kind::Concurrency { limit } => Kind::Concurrency {
                limit: own_limit(limit),
            },
            // No other kind takes a number from a key.
            _ => defaults,
        }
    }
}
