//! Values in Envoy's metadata, as text. Single values come with no type, so that the number 42 is
//! eight raw bytes like any eight-letter word; metadata is therefore fetched whole, as typed protobuf.

use std::collections::BTreeMap;

use prost::Message;
use prost_types::value::Kind;
use prost_types::{Struct, Value};

use crate::abi;

const JWT_FILTER: &str = "envoy.filters.http.jwt_authn";

/// `envoy.config.core.v3.Metadata`.
#[derive(Message)]
pub struct Metadata {
    #[prost(btree_map = "string, message", tag = "1")]
    filter_metadata: BTreeMap<String, Struct>,
}

impl Metadata {
    pub fn fetch(path: &[&str]) -> Self {
        Self::decode(&*abi::property(path).unwrap_or_default()).unwrap_or_default()
    }

    /// `path` is a filter's name, then members.
    pub fn text(&self, path: &[&str]) -> Option<Vec<u8>> {
        let (filter, members) = path.split_first()?;
        text(descend(
            self.filter_metadata.get(*filter)?,
            members.iter().copied(),
        )?)
    }

    pub fn claim(&self, name: &str) -> Option<Vec<u8>> {
        // `payload_in_metadata` names the payload, and every deployment names it differently.
        let tokens = &self.filter_metadata.get(JWT_FILTER)?.fields;
        let mut payloads = tokens.get("payload").into_iter().chain(tokens.values());
        payloads.find_map(|payload| {
            let claims = fields(payload)?;
            let whole = claims.fields.get(name);
            text(whole.or_else(|| descend(claims, name.split('.')))?)
        })
    }
}

fn fields(value: &Value) -> Option<&Struct> {
    match &value.kind {
        Some(Kind::StructValue(fields)) => Some(fields),
        _ => None,
    }
}

fn descend<'a, 'b>(
    top: &'a Struct,
    mut members: impl Iterator<Item = &'b str>,
) -> Option<&'a Value> {
    let first = top.fields.get(members.next()?)?;
    members.try_fold(first, |value, member| fields(value)?.fields.get(member))
}

fn text(value: &Value) -> Option<Vec<u8>> {
    Some(match value.kind.as_ref()? {
        Kind::StringValue(string) => string.clone().into(),
        Kind::NumberValue(number) => number.to_string().into(),
        Kind::BoolValue(truth) => truth.to_string().into(),
        Kind::ListValue(list) => list
            .values
            .iter()
            .filter_map(text)
            .collect::<Vec<_>>()
            .join(&b','),
        Kind::NullValue(_) | Kind::StructValue(_) => return None,
    })
}
