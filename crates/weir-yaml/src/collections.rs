//! Lists and mappings of other values. A bad entry is reported and left out.

use std::ops::Deref;

use crate::{Errors, FromYaml, Node, Place, Shape, Value};

/// A value and where it stands, for a later check to point at.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: FromYaml> FromYaml for Spanned<T> {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        T::read(node, errors).map(|value| Self {
            value,
            place: node.place,
        })
    }

    fn shape() -> Shape {
        T::shape()
    }
}

impl<T: FromYaml> FromYaml for Vec<T> {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let Value::List(items) = &node.value else {
            errors
                .expected("a list", node)
                .help("start each entry with `- `, or write `[]` for none");
            return None;
        };
        Some(
            items
                .iter()
                .filter_map(|item| T::read(item, errors))
                .collect(),
        )
    }

    fn shape() -> Shape {
        Shape::List(Box::new(T::shape()))
    }
}

/// One value or a list. The list may be empty only if `EMPTY` says so.
#[derive(Clone, Debug)]
pub struct OneOrMany<T, const EMPTY: bool = false>(pub Vec<T>);

impl<T, const EMPTY: bool> AsRef<[T]> for OneOrMany<T, EMPTY> {
    fn as_ref(&self) -> &[T] {
        &self.0
    }
}

impl<T: FromYaml, const EMPTY: bool> FromYaml for OneOrMany<T, EMPTY> {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match &node.value {
            Value::List(items) if items.is_empty() && !EMPTY => {
                errors
                    .at(node.place, "this list is empty")
                    .help("add an entry, or remove the field");
                None
            }
            Value::List(_) => Vec::read(node, errors).map(Self),
            _ => T::read(node, errors).map(|one| Self(vec![one])),
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![T::shape(), Vec::<T>::shape()])
    }
}

/// A mapping whose keys the writer chooses, in the order of the text. A bad value is kept as
/// `None`, so that uses of its name are not errors too.
#[derive(Clone, Debug)]
pub struct Named<K, T>(pub Vec<(Spanned<K>, Option<T>)>);

impl<K, T> AsRef<[(Spanned<K>, Option<T>)]> for Named<K, T> {
    fn as_ref(&self) -> &[(Spanned<K>, Option<T>)] {
        &self.0
    }
}

impl<K: FromYaml, T: FromYaml> FromYaml for Named<K, T> {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let Value::Map(entries) = &node.value else {
            errors
                .expected("a mapping", node)
                .help("write `name: value` for each entry");
            return None;
        };
        let entries = entries.iter().filter_map(|(key, value)| {
            let (key, value) = (Spanned::read(key, errors), T::read(value, errors));
            Some((key?, value))
        });
        Some(Self(entries.collect()))
    }

    fn shape() -> Shape {
        Shape::Named(Box::new(T::shape()))
    }
}
