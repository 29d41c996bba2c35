//! Pieces of Envoy's protobuf messages, as JSON.

use serde_json::{Value, json};

use crate::Endpoint;

/// The name of the HTTP connection manager, and the message that configures it.
pub(crate) const MANAGER: &str = "envoy.filters.network.http_connection_manager";
pub(crate) const MANAGER_CONFIG: &str =
    "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager";

/// `fields` as a protobuf `Any`.
pub(crate) fn typed(message: &str, mut fields: Value) -> Value {
    fields["@type"] = format!("type.googleapis.com/{message}").into();
    fields
}

pub(crate) fn address(endpoint: &Endpoint) -> Value {
    json!({ "socket_address": { "address": endpoint.host, "port_value": endpoint.port } })
}
