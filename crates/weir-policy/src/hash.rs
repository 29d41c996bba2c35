//! A short name for one version of a policy.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;
use weir_yaml::{Errors, FromYaml, Node, Shape, Value, number};

/// A value, and 12 digits that stand for what its text says.
pub(crate) struct Hashed<T>(pub T, pub String);

impl<T: FromYaml> FromYaml for Hashed<T> {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        Some(Self(
            T::read(node, errors)?,
            format!("{:012x}", hash(node) >> 16),
        ))
    }

    fn shape() -> Shape {
        T::shape()
    }
}

/// A mesh passes a policy through protobuf, which reorders fields and respells numbers. Neither
/// changes the hash.
fn hash(node: &Node) -> u64 {
    let keyed = |domain| SipHasher13::new_with_keys(domain, 0);
    let join = |domain, parts: &mut dyn Iterator<Item = u64>| {
        let mut hasher = keyed(domain);
        parts.for_each(|part| hasher.write(&part.to_le_bytes()));
        hasher.finish()
    };
    match &node.value {
        Value::Null => 0,
        Value::Scalar { text, .. } => match number(text).filter(|it| it.abs() < 1e15) {
            Some(number) => keyed(1).hash(&number.to_le_bytes()),
            None => keyed(2).hash(text.as_bytes()),
        },
        Value::List(items) => join(3, &mut items.iter().map(hash)),
        Value::Map(entries) => {
            let entry = |(name, value): &_| join(4, &mut [name, value].into_iter().map(hash));
            entries.iter().map(entry).fold(5, u64::wrapping_add)
        }
    }
}
