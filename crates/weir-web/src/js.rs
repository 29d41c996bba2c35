//! Conversions to JavaScript values.

use serde::Serialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::JsError;

pub fn list_to_js<T: Tsify + Serialize>(list: &[T]) -> Result<Vec<Ts<T>>, JsError> {
    Ok(list.iter().map(T::into_ts).collect::<Result<_, _>>()?)
}
