//! Files that the page hands to other tools.

use wasm_bindgen::prelude::*;
use weir_deploy::{Deployment, Options};

use crate::problems;

/// What `weir export envoy` prints without flags.
#[wasm_bindgen]
pub fn envoy_configuration(policy: &str) -> Result<String, JsError> {
    Ok(Deployment::new(policy, Options::default())
        .map_err(problems::thrown)?
        .envoy_yaml())
}

/// As JSON.
#[wasm_bindgen]
pub fn policy_schema() -> String {
    weir_policy::schema().to_string()
}

/// As JSON.
#[wasm_bindgen]
pub fn scenario_schema() -> String {
    weir_sim::scenario::schema().to_string()
}
