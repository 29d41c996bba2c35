//! The values that pass between the page and the live proxy.

use serde::{Deserialize, Serialize};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_core::{PlainRequest, PlainResponse};
use weir_sim::outcome::{Check, Reply};

/// A request, and how the service answers if it gets there.
#[derive(Clone, Default, Serialize, Deserialize, Tsify)]
pub struct Call {
    // The core is also built into the filter, so it cannot derive anything from wasm-bindgen.
    #[tsify(type = "Record<string, string | [string, string][] | undefined>")]
    pub request: PlainRequest,
    #[tsify(type = "{ status: number; headers: [string, string][] }")]
    pub response: PlainResponse,
    pub body: String,
    /// In seconds.
    pub takes: f64,
}

/// Throws if the call cannot be read, such as for an address that is not one.
#[wasm_bindgen]
pub fn check_call(call: Ts<Call>) -> Result<(), JsValue> {
    serde_wasm_bindgen::from_value::<Call>(call.into())?;
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Held,
    InFlight,
    Answered,
    Refused,
}

/// A request as far as it has got. Times are in seconds.
#[derive(Clone, Debug, Serialize, Deserialize, Tsify)]
pub struct Exchange {
    /// From 1.
    pub id: u32,
    pub sent_at: f64,
    /// Such as `GET /search`.
    pub request: String,
    pub phase: Phase,
    pub waited: f64,
    pub why: String,
    pub checks: Vec<Check>,
    /// The names of the limits in force when it was sent; `checks` index into them.
    pub limits: Vec<String>,
    pub reply: Option<Reply>,
}

#[derive(Default, Serialize, Deserialize, Tsify)]
pub struct Updates {
    /// Each change to an exchange since the last update, in order.
    pub changed: Vec<Exchange>,
    /// Since the proxy started.
    pub admitted: u32,
    pub refused: u32,
}

#[derive(Serialize, Deserialize, Tsify)]
pub struct Budget {
    pub name: String,
    /// As a policy spells it.
    pub kind: String,
    pub shadow: bool,
    pub capacity: f64,
    pub remaining: f64,
}
