//! The clusters and routes that lead to the one upstream.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::proto::{address, typed};
use crate::{Endpoint, Options, tls};

const CLUSTER: &str = "upstream";
const GRPC_CLUSTER: &str = "upstream-grpc";
pub(crate) const ROUTES: [&str; 2] = ["grpc", "default"];

/// Envoy's own ceilings of 1,024 would refuse requests that the policy admits.
const NO_CEILING: u32 = 1_000_000;

pub(crate) fn clusters(options: &Options) -> Vec<Value> {
    let upstream = std::slice::from_ref(&options.upstream);
    let authorities = json!({ "filename": options.upstream_ca });
    vec![
        cluster(CLUSTER, upstream, &authorities, options.upstream_http2),
        cluster(GRPC_CLUSTER, upstream, &authorities, true),
    ]
}

pub(crate) fn routes(upstream: &Endpoint) -> Value {
    let [grpc, default] = ROUTES;
    let to = |cluster| {
        // Envoy's default timeout of 15 s would cut a streamed reply.
        let mut route = json!({ "cluster": cluster, "timeout": "0s" });
        // A server with TLS answers only to the names in its certificate.
        if upstream.is_tls {
            route["host_rewrite_literal"] = upstream.authority().into();
        }
        route
    };
    json!([
        { "name": grpc, "match": { "prefix": "/", "grpc": {} }, "route": to(GRPC_CLUSTER) },
        { "name": default, "match": { "prefix": "/" }, "route": to(CLUSTER) },
    ])
}

/// `authorities` is the Envoy data source that endpoints with TLS are verified against.
pub(crate) fn cluster(
    name: &str,
    endpoints: &[Endpoint],
    authorities: &Value,
    http2: bool,
) -> Value {
    // Each endpoint's certificate must have that endpoint's name, so each has a socket of its own.
    let label = |endpoint: &Endpoint| json!({ "server": endpoint.authority() });
    let member = |endpoint| {
        let mut member = json!({ "endpoint": { "address": address(endpoint) } });
        if endpoint.is_tls {
            member["metadata"]["filter_metadata"]["envoy.transport_socket_match"] = label(endpoint);
        }
        member
    };
    let socket = |endpoint: &Endpoint| {
        let socket = tls::to_server(&endpoint.host, authorities, http2);
        json!({ "name": endpoint.authority(), "match": label(endpoint), "transport_socket": socket })
    };
    let protocol = if http2 {
        json!({ "http2_protocol_options": {} })
    } else {
        json!({ "http_protocol_options": { "enable_trailers": true } })
    };
    let message = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
    let mut cluster = json!({
        "name": name,
        "connect_timeout": "5s",
        "load_assignment": {
            "cluster_name": name,
            "endpoints": [{ "lb_endpoints": Vec::from_iter(endpoints.iter().map(member)) }],
        },
        "circuit_breakers": {
            "thresholds": [{
                "max_connections": NO_CEILING,
                "max_pending_requests": NO_CEILING,
                "max_requests": NO_CEILING,
            }],
        },
        "typed_extension_protocol_options": {
            message: typed(message, json!({ "explicit_http_config": protocol })),
        },
    });
    let sockets = Vec::from_iter(endpoints.iter().filter(|it| it.is_tls).map(socket));
    if !sockets.is_empty() {
        cluster["transport_socket_matches"] = sockets.into();
    }
    if (endpoints.iter()).any(|endpoint| endpoint.host.parse::<IpAddr>().is_err()) {
        cluster["type"] = "STRICT_DNS".into();
        cluster["dns_lookup_family"] = "V4_PREFERRED".into();
    }
    cluster
}
