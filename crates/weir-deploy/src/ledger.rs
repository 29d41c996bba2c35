//! The cluster through which the filter reaches its ledgers.

use serde_json::{Value, json};

use crate::{Endpoint, upstream};

/// The filter retries a refused connection at once. Health checks drop a ledger that hangs, or
/// whose store fails, within about two seconds.
pub(crate) fn cluster(name: &str, ledgers: &[Endpoint], authorities: &Value) -> Value {
    let mut cluster = upstream::cluster(name, ledgers, authorities, false);
    cluster["connect_timeout"] = "1s".into();
    cluster["health_checks"] = json!([{
        "http_health_check": { "path": "/healthz", "host": "weir-ledger" },
        "timeout": "1s",
        "interval": "1s",
        "no_traffic_interval": "1s",
        "unhealthy_threshold": 1,
        "healthy_threshold": 1,
    }]);
    // Use the healthy ones however few they are, and try them all when none is.
    cluster["common_lb_config"] = json!({ "healthy_panic_threshold": { "value": 1 } });
    // Envoy's default is three retries at a time, for all workers together.
    cluster["circuit_breakers"]["thresholds"][0]["max_retries"] = 1024.into();
    cluster
}
