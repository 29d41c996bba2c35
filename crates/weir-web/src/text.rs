//! Reads and changes single values in a policy or a scenario, for the controls that edit the text.

use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_sim::Quantity;
use weir_sim::scenario;
use weir_yaml::edit;

use crate::js::list_to_js;

#[wasm_bindgen]
pub fn quantities(text: &str) -> Result<Vec<Ts<Quantity>>, JsError> {
    list_to_js(&Quantity::all(text))
}

#[wasm_bindgen]
pub fn read_quantity(text: &str, path: &str) -> Result<Option<Ts<Quantity>>, JsError> {
    let quantity = Quantity::read(text, path);
    Ok(quantity.as_ref().map(Quantity::into_ts).transpose()?)
}

/// Empty for a list or a mapping.
#[wasm_bindgen]
pub fn read_field(text: &str, path: &str) -> Option<String> {
    edit::get(text, path).map(|node| node.text().unwrap_or_default().to_owned())
}

/// Without a value, the field is taken out. Gives nothing if the text cannot be changed so.
#[wasm_bindgen]
pub fn write_field(text: &str, path: &str, value: Option<String>) -> Option<String> {
    match value {
        Some(value) => edit::set(text, path, &value),
        None => edit::remove(text, path),
    }
}

/// How the callers of sides A and B retry. A name is empty where each group has its own way.
#[wasm_bindgen]
pub fn read_retries(text: &str) -> Vec<String> {
    let names = scenario::read_retries(text);
    names.map(Option::unwrap_or_default).into()
}

#[wasm_bindgen]
pub fn write_retries(text: &str, a: &str, b: &str) -> Option<String> {
    scenario::write_retries(text, [a, b].map(|it| (!it.is_empty()).then_some(it)))
}
