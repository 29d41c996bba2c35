//! The JSON Schemas behind the editors' completion and help.

use wasm_bindgen::prelude::*;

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
