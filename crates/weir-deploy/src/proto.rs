//! Pieces of Envoy's protobuf messages, as JSON.

use serde_json::{Value, json};

use crate::Endpoint;

/// `fields` as a protobuf `Any`.
pub(crate) fn typed(message: &str, mut fields: Value) -> Value {
    fields["@type"] = format!("type.googleapis.com/{message}").into();
    fields
}

pub(crate) fn address(endpoint: &Endpoint) -> Value {
    json!({ "socket_address": { "address": endpoint.host, "port_value": endpoint.port } })
}
