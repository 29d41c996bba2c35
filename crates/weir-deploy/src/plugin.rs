//! The filter's own configuration, in the bootstrap or in files that Envoy watches.

use serde_json::{Value, json};

use crate::proto::typed;
use crate::{Deployment, LOG_FILTER, access_log, tls};

/// The name of the HTTP filter that limits, and of the plugin.
pub const FILTER: &str = "weir";
/// The name of the HTTP filter that serves the report, and the `root_id` that makes it do so.
pub const REPORT_FILTER: &str = "weir-report";
/// The filters that follow the policy. The log's goes first, so that the log never holds a key that a
/// new policy keeps secret.
pub const WATCHED_FILTERS: [&str; 3] = [LOG_FILTER, FILTER, REPORT_FILTER];

pub const ADMIN_TOKEN: &str = "WEIR_ADMIN_TOKEN";
pub const DIGEST_KEY: &str = "WEIR_DIGEST_KEY";
pub const LEDGER_TOKEN: &str = "WEIR_LEDGER_TOKEN";
/// The variables that the filter reads. Both are secret, so configuration holds only their names.
pub(crate) const ENVIRONMENT: [&str; 2] = [DIGEST_KEY, LEDGER_TOKEN];

const WASM: &str = "envoy.extensions.filters.http.wasm.v3.Wasm";

impl Deployment {
    /// The `typed_config` of [`FILTER`] or [`REPORT_FILTER`].
    pub fn plugin(&self, name: &str) -> Value {
        if self.options.module_dir.is_some() {
            return self.module(name);
        }
        let mut environment = json!({ "host_env_keys": ENVIRONMENT });
        // The filter cannot see `allow_on_headers_stop_iteration`, so it is told.
        environment["key_values"] = json!({ "WEIR_HOLD_HEADERS": "1" });
        for (name, value) in self.settings() {
            environment["key_values"][name] = value.into();
        }
        let config = json!({
            "name": FILTER,
            "root_id": name,
            "failure_policy": "FAIL_RELOAD",
            // Otherwise the filter cannot read a body while it keeps the headers back.
            "allow_on_headers_stop_iteration": true,
            "configuration": typed("google.protobuf.StringValue", json!({ "value": self.text })),
            "vm_config": {
                "vm_id": FILTER,
                "runtime": "envoy.wasm.runtime.v8",
                "code": { "local": { "filename": self.options.filter } },
                "environment_variables": environment,
            },
        });
        typed(WASM, json!({ "config": config }))
    }

    /// The entry of `http_filters` for one of [`WATCHED_FILTERS`].
    pub fn http_filter(&self, name: &str) -> Value {
        let config = self.filter_config(name);
        let Some(dir) = &self.options.watched_dir else {
            return json!({ "name": name, "typed_config": config });
        };
        json!({
            "name": name,
            "config_discovery": {
                "config_source": { "path_config_source": { "path": watched_path(dir, name) } },
                "type_urls": [config["@type"]],
            },
        })
    }

    /// The path and content of each file that Envoy watches, if `watched_dir` is set, starting with
    /// those of [`WATCHED_FILTERS`]. Renaming a new one into place applies it at once, also to open
    /// connections. Nothing else in the listeners depends on the policy.
    pub fn watched_files(&self) -> Vec<(String, Value)> {
        let Some(dir) = &self.options.watched_dir else {
            return Vec::new();
        };
        let file = |name| {
            let fields = json!({ "name": name, "typed_config": self.filter_config(name) });
            let resource = typed("envoy.config.core.v3.TypedExtensionConfig", fields);
            (watched_path(dir, name), json!({ "resources": [resource] }))
        };
        let filters = WATCHED_FILTERS.into_iter().map(file);
        filters
            .chain(tls::certificate_file(&self.options))
            .collect()
    }

    fn filter_config(&self, name: &str) -> Value {
        match name {
            LOG_FILTER => access_log::filter(&self.policy),
            _ => self.plugin(name),
        }
    }
}

fn watched_path(dir: &str, name: &str) -> String {
    format!("{dir}/{name}.json")
}
