//! Envoy's bootstrap and listeners.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::proto::{MANAGER, MANAGER_CONFIG, address, typed};
use crate::{
    DIGEST_KEY, Deployment, FILTER, Jwt, LEDGER_TOKEN, LOG_FILTER, REPORT_FILTER, access_log,
    forwarded, ledger, native, tls, upstream, yaml,
};

pub const TRAFFIC_LISTENER: &str = "traffic";
pub const REPORT_LISTENER: &str = "report";
pub const JOBS_LISTENER: &str = "jobs";

/// Envoy buffers up to two of these for a waiting HTTP/2 request.
const STREAM_WINDOW: u32 = 512 << 10;
/// Their windows together fit in the connection's, so that those that wait cannot stall the others.
const MAX_STREAMS: u32 = 1024;

impl Deployment {
    /// The whole configuration. Its listeners are traffic, then report, then any for jobs.
    pub fn bootstrap(&self) -> Value {
        let mut clusters = upstream::clusters(&self.options);
        let authorities = json!({ "filename": self.options.ledger_ca });
        let ledgers = |name| ledger::cluster(name, &self.options.ledgers, &authorities);
        clusters.extend(self.ledger_cluster().map(ledgers));
        clusters.extend(self.options.filters_before.clusters.iter().cloned());
        let mut listeners = vec![self.traffic_listener(), self.report_listener()];
        listeners.extend(self.jobs_listener());
        let mut bootstrap = json!({
            "node": { "id": "weir", "cluster": "weir" },
            "admin": { "address": address(&self.options.admin.into()) },
            "overload_manager": { "resource_monitors": [connection_ceiling()] },
            "stats_config": { "stats_tags": stats_tags() },
            "static_resources": {
                "listeners": listeners,
                "clusters": clusters,
            },
        });
        if self.options.module_dir.is_some() {
            bootstrap["layered_runtime"] = native::runtime();
        }
        bootstrap
    }

    /// The name of the ledgers' cluster, if the policy has a fleet.
    pub fn ledger_cluster(&self) -> Option<&str> {
        Some(&self.policy.fleet.as_ref()?.cluster)
    }

    /// The bootstrap as YAML, under comments that name what it lacks.
    pub fn envoy_yaml(&self) -> String {
        let (filter, flag) = match &self.options.module_dir {
            Some(dir) => (format!("{dir}/{}", native::MODULE_FILE), " --native"),
            None => (self.options.filter.clone(), ""),
        };
        let command = self.command("THIS-FILE");
        let mut notes = match &self.options.watched_dir {
            Some(_) => vec![
                format!("Envoy with Weir. Run it with `{command}`. To change the policy, export it to this directory again."),
            ],
            None => vec![
                format!("Envoy with Weir. It loads the filter from {filter:?}. To run it:"),
                format!("  weir export filter{flag} > {filter:?}"),
                format!("  {command}"),
                "A change to this policy takes a restart, which forgets usage. `weir export envoy --dir` avoids that.".to_owned(),
            ],
        };
        notes.extend(self.ledger_cluster().map(|_| {
            format!(
                "Envoy's environment needs {DIGEST_KEY}, and {LEDGER_TOKEN} if the ledger has one."
            )
        }));
        notes.extend(self.needs().iter().map(|need| format!("TO DO: {need}.")));
        yaml::document(&notes, &self.bootstrap())
    }

    fn traffic_listener(&self) -> Value {
        let options = &self.options;
        let log = access_log::has_filter(options).then(|| self.http_filter(LOG_FILTER));
        // Weir goes after authentication, so that its keys have been verified.
        let mut filters = Vec::from_iter(log);
        filters.extend(options.jwt.as_ref().map(jwt_authn));
        filters.extend(options.filters_before.filters.iter().cloned());
        filters.extend(self.token_filter());
        filters.extend([self.http_filter(FILTER), router()]);
        let mut manager = json!({
            "http_filters": filters,
            "route_config": route_config(upstream::routes(&options.upstream)),
            "access_log": [access_log::config(&self.policy, &self.options)],
            // Without these, a caller chooses its own address and has many spellings of a path.
            "use_remote_address": true,
            "xff_num_trusted_hops": self.options.trusted_hops,
            "normalize_path": true,
            "merge_slashes": true,
            "upgrade_configs": [{ "upgrade_type": "websocket" }],
            "http_protocol_options": {
                "accept_http_10": true,
                "default_host_for_http_10": options.upstream.authority(),
                "enable_trailers": true,
            },
            "http2_protocol_options": {
                "initial_stream_window_size": STREAM_WINDOW,
                "initial_connection_window_size": i32::MAX,
                "max_concurrent_streams": MAX_STREAMS,
            },
        });
        if self.options.trusted_hops > 0 {
            manager["early_header_mutation_extensions"] =
                forwarded::mutations(self.options.trusted_hops);
        }
        let mut listener = listener(TRAFFIC_LISTENER, self.options.listen, manager);
        // `/drain_listeners?inboundonly` then stops this listener and leaves the report's.
        listener["traffic_direction"] = "INBOUND".into();
        if let Some(socket) = tls::from_callers(options) {
            listener["filter_chains"][0]["transport_socket"] = socket;
        }
        listener
    }

    /// The traffic listener without its TLS. It is no way round that, since it takes no request
    /// without a ticket, and the filter takes none with a bad one.
    fn jobs_listener(&self) -> Option<Value> {
        let listen = self.ledger_cluster().and(self.options.jobs_listen)?;
        let mut listener = self.traffic_listener();
        (listener["name"], listener["address"]) = (JOBS_LISTENER.into(), address(&listen.into()));
        let chain = &mut listener["filter_chains"][0];
        chain.as_object_mut()?.remove("transport_socket");
        let has_ticket = json!({ "header": { "name": "weir-job-ticket", "present_match": true } });
        let policy = json!({ "permissions": [has_ticket], "principals": [{ "any": true }] });
        let rules = json!({ "rules": { "policies": { "jobs": policy } } });
        let config = typed("envoy.extensions.filters.http.rbac.v3.RBAC", rules);
        let filters = chain["filters"][0]["typed_config"]["http_filters"].as_array_mut()?;
        filters.insert(
            0,
            json!({ "name": "envoy.filters.http.rbac", "typed_config": config }),
        );
        Some(listener)
    }

    fn report_listener(&self) -> Value {
        let unanswered =
            json!([{ "match": { "prefix": "/" }, "direct_response": { "status": 503 } }]);
        let manager = json!({
            "http_filters": [self.http_filter(REPORT_FILTER), router()],
            "route_config": route_config(unanswered),
        });
        let mut listener = listener(REPORT_LISTENER, self.options.report, manager);
        // Otherwise a second Envoy shares the port in silence, and reports alternate between the two.
        listener["enable_reuse_port"] = false.into();
        listener
    }
}

fn listener(name: &str, listen: SocketAddr, mut manager: Value) -> Value {
    manager["stat_prefix"] = name.into();
    let filter = json!({
        "name": MANAGER,
        "typed_config": typed(MANAGER_CONFIG, manager),
    });
    json!({ "name": name, "address": address(&listen.into()), "filter_chains": [{ "filters": [filter] }] })
}

fn route_config(routes: Value) -> Value {
    json!({ "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": routes }] })
}

fn router() -> Value {
    let config = typed("envoy.extensions.filters.http.router.v3.Router", json!({}));
    json!({ "name": "envoy.filters.http.router", "typed_config": config })
}

/// A bad token gets 401. A request with none passes, and its `jwt` keys are absent.
fn jwt_authn(jwt: &Jwt) -> Value {
    // Envoy compares the scheme with its case.
    let from_headers = ["Bearer ", "bearer ", "BEARER "]
        .map(|scheme| json!({ "name": "authorization", "value_prefix": scheme }));
    let config = json!({
        "providers": {
            "weir": {
                "issuer": jwt.issuer.as_deref().unwrap_or_default(),
                "audiences": jwt.audiences,
                "local_jwks": { "filename": jwt.jwks },
                // Not the query too, as by default: the access log holds that.
                "from_headers": from_headers,
                "forward": true,
                "payload_in_metadata": "payload",
                "jwt_cache_config": {},
            },
        },
        "rules": [{
            "match": { "prefix": "/" },
            "requires": {
                "requires_any": { "requirements": [{ "provider_name": "weir" }, { "allow_missing": {} }] },
            },
        }],
    });
    let config = typed(
        "envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication",
        config,
    );
    json!({ "name": "envoy.filters.http.jwt_authn", "typed_config": config })
}

/// Turns `wasmcustom.weir.policy.P.limit.L.refused` into `weir_refused{policy="P",limit="L"}`.
fn stats_tags() -> Value {
    json!([
        { "tag_name": "policy", "regex": r"^wasmcustom\.weir\.(policy\.([^.]+)\.)" },
        { "tag_name": "limit", "regex": r"^wasmcustom\.weir\.policy\.[^.]+\.(limit\.([^.]+)\.)" },
    ])
}

/// Envoy warns at every start unless it has one.
fn connection_ceiling() -> Value {
    let message =
        "envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig";
    json!({
        "name": "envoy.resource_monitors.global_downstream_max_connections",
        "typed_config": typed(message, json!({ "max_active_downstream_connections": 100_000 })),
    })
}
