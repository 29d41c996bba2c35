//! The clusters and routes that lead to the one upstream.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::proto::{address, typed};
use crate::{Endpoint, Options};

const CLUSTER: &str = "upstream";
const GRPC_CLUSTER: &str = "upstream-grpc";
pub(crate) const ROUTES: [&str; 2] = ["grpc", "default"];

/// Envoy's own ceilings of 1,024 would refuse requests that the policy admits.
const NO_CEILING: u32 = 1_000_000;

pub(crate) fn clusters(options: &Options) -> Vec<Value> {
    let upstream = std::slice::from_ref(&options.upstream);
    vec![
        cluster(CLUSTER, upstream, options.upstream_http2),
        cluster(GRPC_CLUSTER, upstream, true),
    ]
}

pub(crate) fn routes() -> Value {
    let [grpc, default] = ROUTES;
    // Envoy's default timeout of 15 s would cut a streamed reply.
    let to = |cluster| json!({ "cluster": cluster, "timeout": "0s" });
    json!([
        { "name": grpc, "match": { "prefix": "/", "grpc": {} }, "route": to(GRPC_CLUSTER) },
        { "name": default, "match": { "prefix": "/" }, "route": to(CLUSTER) },
    ])
}

pub(crate) fn cluster(name: &str, endpoints: &[Endpoint], http2: bool) -> Value {
    let member = |endpoint| json!({ "endpoint": { "address": address(endpoint) } });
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
    if (endpoints.iter()).any(|endpoint| endpoint.host.parse::<IpAddr>().is_err()) {
        cluster["type"] = "STRICT_DNS".into();
        cluster["dns_lookup_family"] = "V4_PREFERRED".into();
    }
    cluster
}
