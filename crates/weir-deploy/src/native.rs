//! Configuration for the native module, in place of the Wasm filter.

use serde_json::{Value, json};

use crate::deployment::Deployment;
use crate::options::OWN_LEDGER_CLUSTER;
use crate::proto::typed;

/// The file in which Envoy looks for the module [`MODULE`].
pub const MODULE_FILE: &str = "libweir.so";
pub(crate) const MODULE: &str = "weir";

impl Deployment {
    /// The `typed_config` of the filter with this name.
    pub(crate) fn module(&self, name: &str) -> Value {
        let config = json!({
            // Stats then have the same names on both hosts.
            "dynamic_module_config": { "name": MODULE, "metrics_namespace": "wasmcustom" },
            "filter_name": name,
            "filter_config": typed("google.protobuf.StringValue", json!({ "value": self.text })),
        });
        typed(
            "envoy.extensions.filters.http.dynamic_modules.v3.DynamicModuleFilter",
            config,
        )
    }

    /// What Envoy's own environment must hold, besides secrets. The Wasm filter has one of its own.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let Some(dir) = &self.options.module_dir else {
            return Vec::new();
        };
        let mut variables = vec![("ENVOY_DYNAMIC_MODULES_SEARCH_PATH", dir.clone())];
        variables.extend(self.settings().map(|(name, value)| (name, value.into())));
        variables
    }

    /// The shell command that runs this bootstrap.
    pub fn command(&self, bootstrap: &str) -> String {
        let assign = |(name, value): (_, String)| format!("{name}={} ", quoted(&value));
        let variables = String::from_iter(self.environment().into_iter().map(assign));
        format!("{variables}envoy -c {}", quoted(bootstrap))
    }

    /// A module cannot read nested metadata, so this filter copies the verified tokens to where it can.
    pub(crate) fn token_filter(&self) -> Option<Value> {
        let options = &self.options;
        let has_jwt = options.jwt.is_some() || options.filters_before.has("jwt_authn");
        options.module_dir.as_ref().filter(|_| has_jwt)?;
        let text = json!({ "inline_string": "%DYNAMIC_METADATA(envoy.filters.http.jwt_authn)%" });
        let copy = json!({
            "object_key": "weir.tokens",
            "factory_key": "envoy.string",
            "format_string": { "text_format_source": text, "omit_empty_values": true },
            "skip_if_empty": true,
        });
        let message = "envoy.extensions.filters.http.set_filter_state.v3.Config";
        let config = typed(message, json!({ "on_request_headers": [copy] }));
        Some(json!({ "name": "weir-tokens", "typed_config": config }))
    }

    /// The variables that the filter reads on either host, and that are no secret.
    pub(crate) fn settings(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let options = &self.options;
        let keys = options.log_keys.then_some(("WEIR_LOG_KEYS", "1"));
        let cluster = (options.own_ledger).then_some(("WEIR_FLEET_CLUSTER", OWN_LEDGER_CLUSTER));
        keys.into_iter().chain(cluster)
    }
}

/// Without it, Prometheus would see `envoy_wasmcustom_` before each stat's name.
pub(crate) fn runtime() -> Value {
    let flag = "envoy.reloadable_features.dynamic_modules_strip_custom_stat_prefix";
    json!({ "layers": [{ "name": "weir", "static_layer": { flag: true } }] })
}

fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-".contains(letter);
    match word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
