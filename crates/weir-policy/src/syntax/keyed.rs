//! Numbers that are either stated, or taken from a key.

use weir_yaml::{Errors, Field, FromYaml, Node, Shape, Spanned, Value, record};

use crate::{Amount, KeyId, KeyedAmount, Rate, Starts};

/// Finds the key of a name, or reports why not.
pub type FindKey<'a> = &'a dyn Fn(&Spanned<String>, &mut Errors) -> Option<KeyId>;

record! {
    /// An amount that each request supplies.
    pub struct AmountFromKey {
        /// The key whose value is the amount.
        required key: String,
        /// The amount if the value is absent, negative or not a number.
        required default: Amount,
        /// The most that a value can give.
        required max: Amount,
    }

    /// A rate that each request supplies.
    pub struct RateFromKey {
        /// The key whose value is a rate, or an amount for the period of `default`.
        required key: String,
        /// The rate if the value is absent or cannot be read.
        required default: Rate,
        /// The most that a value can give, with the same period as `default`.
        required max: Rate,
    }

    /// A time that each request supplies.
    pub struct StartsFromKey {
        /// The key whose value is an RFC 3339 time, a date or Unix seconds.
        required key: String,
        /// The time if the value is absent or cannot be read. Default: windows are aligned to UTC.
        optional default: Starts,
    }
}

pub enum OrKey<T, FromKey> {
    Stated(T),
    Keyed(FromKey),
}

pub type AmountOrKey = OrKey<Amount, AmountFromKey>;
pub type RateOrKey = OrKey<Rate, RateFromKey>;
pub type StartsOrKey = OrKey<Starts, StartsFromKey>;

impl<T: FromYaml, FromKey: FromYaml> FromYaml for OrKey<T, FromKey> {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match node.value {
            Value::Map(_) => FromKey::read(node, errors).map(Self::Keyed),
            _ => T::read(node, errors).map(Self::Stated),
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![T::shape(), FromKey::shape()])
    }
}

/// Each `check` gives the stated value or the default, and where a request's own comes from.
impl AmountOrKey {
    pub fn check(
        &self,
        find: FindKey<'_>,
        errors: &mut Errors,
    ) -> Option<(Amount, Option<KeyedAmount>)> {
        match self {
            Self::Stated(amount) => Some((*amount, None)),
            Self::Keyed(AmountFromKey {
                key, default, max, ..
            }) => {
                let keyed = keyed(key, default, max, |amount| *amount, find, errors)?;
                Some((keyed.default, Some(keyed)))
            }
        }
    }
}

impl RateOrKey {
    pub fn check(
        &self,
        find: FindKey<'_>,
        errors: &mut Errors,
    ) -> Option<(Rate, Option<KeyedAmount>)> {
        match self {
            Self::Stated(rate) => Some((*rate, None)),
            Self::Keyed(RateFromKey {
                key, default, max, ..
            }) => {
                if let (Some(default), Some(max)) = (default.get(), &max.value)
                    && default.period != max.period
                {
                    let error = errors.at(max.place, "`default` and `max` have different periods");
                    error.help("give both the period that the key's amounts are for");
                    return None;
                }
                let keyed = keyed(key, default, max, |rate| rate.amount, find, errors)?;
                Some((*default.get()?, Some(keyed)))
            }
        }
    }
}

impl StartsOrKey {
    pub fn check(
        &self,
        find: FindKey<'_>,
        errors: &mut Errors,
    ) -> Option<(Option<Starts>, Option<KeyId>)> {
        Some(match self {
            Self::Stated(starts) => (Some(*starts), None),
            Self::Keyed(StartsFromKey { key, default, .. }) => (
                default.get().copied(),
                Some(find(key.value.as_ref()?, errors)?),
            ),
        })
    }
}

fn keyed<T>(
    key: &Field<String>,
    default: &Field<T>,
    max: &Field<T>,
    amount: fn(&T) -> Amount,
    find: FindKey<'_>,
    errors: &mut Errors,
) -> Option<KeyedAmount> {
    let key = key.value.as_ref().and_then(|name| find(name, errors));
    let (written, max) = (default.value.as_ref()?, amount(max.get()?));
    let default = amount(written);
    if default > max {
        errors.at(
            written.place,
            format!("`default` ({default}) is above `max` ({max})"),
        );
    }
    Some(KeyedAmount {
        key: key?,
        default,
        max,
    })
}
