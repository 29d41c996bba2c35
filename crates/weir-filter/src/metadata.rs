//! Envoy's metadata. Single values come with no type, so that the number 42 is eight raw bytes like
//! any eight-letter word; metadata is therefore fetched whole, as typed protobuf.

use std::collections::BTreeMap;

use prost::Message;
use weir_envoy::metadata::{Leaf, Tree};

use crate::abi;

/// `envoy.config.core.v3.Metadata`.
#[derive(Message)]
struct Metadata {
    #[prost(btree_map = "string, message", tag = "1")]
    filter_metadata: BTreeMap<String, Struct>,
}

/// `google.protobuf.Value`, less null.
#[derive(Clone, PartialEq, Message)]
pub struct Value {
    #[prost(double, optional, tag = "2")]
    number: Option<f64>,
    #[prost(string, optional, tag = "3")]
    text: Option<String>,
    #[prost(bool, optional, tag = "4")]
    truth: Option<bool>,
    #[prost(message, optional, tag = "5")]
    object: Option<Struct>,
    #[prost(message, optional, tag = "6")]
    list: Option<List>,
}

#[derive(Clone, PartialEq, Message)]
struct Struct {
    #[prost(btree_map = "string, message", tag = "1")]
    fields: BTreeMap<String, Value>,
}

#[derive(Clone, PartialEq, Message)]
struct List {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

/// An object with a member for each filter.
pub fn fetch(path: &[&str]) -> Value {
    let metadata = Metadata::decode(&*abi::property(path).unwrap_or_default()).unwrap_or_default();
    let object = |object| Value {
        object: Some(object),
        ..Value::default()
    };
    let filters = metadata.filter_metadata.into_iter();
    let fields = filters.map(|(name, it)| (name, object(it))).collect();
    object(Struct { fields })
}

impl Tree for Value {
    fn member(&self, name: &str) -> Option<&Self> {
        self.object.as_ref()?.fields.get(name)
    }

    fn members(&self) -> impl Iterator<Item = &Self> {
        self.object.iter().flat_map(|it| it.fields.values())
    }

    fn leaf(&self) -> Option<Leaf<'_, Self>> {
        (self.text.as_deref().map(Leaf::Text))
            .or(self.number.map(Leaf::Number))
            .or(self.truth.map(Leaf::Truth))
            .or(self.list.as_ref().map(|list| Leaf::List(&list.values)))
    }
}
