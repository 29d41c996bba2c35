//! The Envoy export. Like a log, it is wanted too seldom to be in the page's first module.

use wasm_bindgen::prelude::*;
use weir_deploy::{Deployment, Options};

/// What `weir export envoy` prints without flags.
#[wasm_bindgen]
pub fn envoy_configuration(policy: &str) -> Result<String, JsError> {
    let deployment = Deployment::new(policy, Options::default())
        .map_err(|errors| JsError::new(&errors[0].to_string()))?;
    Ok(deployment.envoy_yaml())
}
