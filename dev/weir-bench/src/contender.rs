//! What stands between the load and the upstream: Envoy as Weir configures it, with Weir or a peer in its place.

use serde_json::{Value, json};
use weir_deploy::{FILTER, Options};
use weir_e2e::{Plan, Proxy};

#[derive(Clone)]
pub enum Contender {
    Bare,
    /// The filter of `weir-floor`.
    Floor,
    /// An entry of `http_filters`.
    BuiltIn(Value),
    /// A policy.
    Weir(Value),
    /// A policy whose keys are digested for the access log, as under `weir run`.
    WeirLoggingKeys(Value),
    /// One of those two as the native module. Otherwise `WEIR_HOST` chooses.
    Native(Box<Self>),
}

impl Contender {
    pub fn native(self) -> Self {
        Self::Native(self.into())
    }

    /// Envoy's token bucket for each value of `x-key`, with its rate-limit headers and `Retry-After`.
    pub fn local_ratelimit(burst: u32, per_period: u32, period: &str) -> Self {
        Self::local_ratelimits(1, burst, per_period, period)
    }

    /// As many such buckets for each value, in one filter.
    pub fn local_ratelimits(count: usize, burst: u32, per_period: u32, period: &str) -> Self {
        let bucket =
            json!({ "max_tokens": burst, "tokens_per_fill": per_period, "fill_interval": period });
        let always = json!({ "default_value": { "numerator": 100 } });
        let names = (0..count).map(|n| format!("key{n}"));
        let action = |name| json!({ "actions": [{ "request_headers": { "header_name": "x-key", "descriptor_key": name } }] });
        let descriptor = |name| json!({ "entries": [{ "key": name }], "token_bucket": bucket });
        Self::built_in(
            "local_ratelimit.v3.LocalRateLimit",
            json!({
                "stat_prefix": "peer",
                "filter_enabled": always,
                "filter_enforced": always,
                "token_bucket": bucket,
                "always_consume_default_token_bucket": false,
                "rate_limits": Vec::from_iter(names.clone().map(action)),
                "descriptors": Vec::from_iter(names.map(descriptor)),
                "max_dynamic_descriptors": 1_000_000,
                "enable_x_ratelimit_headers": "DRAFT_VERSION_03",
                "response_headers_to_add": [{ "header": { "key": "retry-after", "value": "1" } }],
            }),
        )
    }

    /// With the settings of the example in Envoy's documentation.
    pub fn adaptive_concurrency() -> Self {
        let controller = json!({
            "sample_aggregate_percentile": { "value": 90 },
            "concurrency_limit_params": { "concurrency_update_interval": "0.1s" },
            "min_rtt_calc_params": { "jitter": { "value": 10 }, "interval": "60s", "request_count": 50 },
        });
        Self::built_in(
            "adaptive_concurrency.v3.AdaptiveConcurrency",
            json!({ "gradient_controller_config": controller }),
        )
    }

    /// Asks the service in the cluster `limitador` about each request.
    pub fn ratelimit() -> Self {
        Self::built_in(
            "ratelimit.v3.RateLimit",
            json!({
                "domain": "bench",
                "timeout": "2s",
                "failure_mode_deny": true,
                "rate_limit_service": {
                    "grpc_service": { "envoy_grpc": { "cluster_name": "limitador" } },
                    "transport_api_version": "V3",
                },
            }),
        )
    }

    fn built_in(message: &str, mut config: Value) -> Self {
        config["@type"] =
            format!("type.googleapis.com/envoy.extensions.filters.http.{message}").into();
        Self::BuiltIn(json!({ "name": "peer", "typed_config": config }))
    }

    pub async fn start(&self, workers: usize, adjust: impl FnOnce(&mut Options)) -> Proxy {
        self.plan(workers, adjust).await.start().await
    }

    pub async fn plan(&self, workers: usize, adjust: impl FnOnce(&mut Options)) -> Plan {
        let contender = match self {
            Self::Native(inner) => inner,
            _ => self,
        };
        let policy = match contender {
            Self::Weir(policy) | Self::WeirLoggingKeys(policy) => policy,
            _ => &json!({ "limits": [] }),
        };
        let adjust = |options: &mut Options| {
            options.log_keys = matches!(contender, Self::WeirLoggingKeys(_));
            adjust(options);
        };
        let plan = Plan::with(&policy.to_string(), adjust).await;
        self.adapt(plan, workers)
    }

    /// A peer takes the place of the plan's own policy.
    pub fn adapt(&self, mut plan: Plan, workers: usize) -> Plan {
        if let Self::Native(_) = self {
            plan.use_module();
        }
        plan.launch.workers = workers;
        plan.upstream.stop_recording();
        // A line for each request would cost every contender the same, and so flatter the ratios.
        plan.manager()["access_log"] = json!([]);
        let filters = plan.manager()["http_filters"].as_array_mut();
        (filters.expect("HTTP filters")).retain(|filter| filter["name"] != weir_deploy::LOG_FILTER);
        let peer = match self {
            Self::Weir(_) | Self::WeirLoggingKeys(_) | Self::Native(_) => return plan,
            Self::Bare => None,
            Self::BuiltIn(filter) => Some(filter.clone()),
            Self::Floor => {
                let mut floor = plan.deployment.clone();
                floor.options.module_dir = None;
                floor.options.filter = std::env::var("WEIR_FLOOR").expect("WEIR_FLOOR, from xtask");
                Some(json!({ "name": "floor", "typed_config": floor.plugin(FILTER) }))
            }
        };
        remove_weir(&mut plan);
        if let Some(peer) = peer {
            plan.add_filter_after_weir(peer);
        }
        plan
    }
}

fn remove_weir(plan: &mut Plan) {
    let listeners = plan.bootstrap["static_resources"]["listeners"].as_array_mut();
    for listener in listeners.expect("listeners") {
        let filters =
            &mut listener["filter_chains"][0]["filters"][0]["typed_config"]["http_filters"];
        let filters = filters.as_array_mut().expect("HTTP filters");
        filters.retain(|filter| filter.get("config_discovery").is_none());
    }
}
