//! The simulator, its presets and their sliders.

use serde::Serialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_sim::{Detail, Preset, Scenario, Simulation, Slider};

use crate::js::list_to_js;
use crate::problems;

#[wasm_bindgen]
pub fn presets() -> Result<Vec<Ts<Preset>>, JsError> {
    list_to_js(&weir_sim::presets())
}

/// The number in `text` that the slider stands for.
#[wasm_bindgen]
pub fn read_slider(slider: Ts<Slider>, text: &str) -> Result<Option<f64>, JsError> {
    Ok(slider.to_rust()?.read(text))
}

/// `text` with the slider's number changed, if it has one.
#[wasm_bindgen]
pub fn write_slider(slider: Ts<Slider>, text: &str, value: f64) -> Result<Option<String>, JsError> {
    Ok(slider.to_rust()?.write(text, value))
}

#[derive(Serialize, Tsify)]
pub struct Step {
    pub fraction: f64,
    pub done: bool,
    /// Why the run cannot go on. What has run so far still has an outcome.
    pub overrun: Option<String>,
}

/// A simulation that runs in slices, so that its worker can be told to stop.
#[wasm_bindgen]
pub struct Rehearsal(Simulation);

#[wasm_bindgen]
impl Rehearsal {
    /// With `retry`, every group of callers retries in the way of that name.
    #[wasm_bindgen(constructor)]
    pub fn new(policy: &str, scenario: &str, retry: Option<String>) -> Result<Self, JsError> {
        let mut scenario = Scenario::parse(scenario).map_err(problems::thrown)?;
        if let Some(retry) = retry {
            scenario = scenario
                .with_retry(&retry)
                .map_err(|error| JsError::new(&error.to_string()))?;
        }
        Ok(Self(Simulation::new(
            &problems::policy(policy)?,
            &scenario,
            Detail::default(),
        )))
    }

    pub fn advance(&mut self, events: u32) -> Result<Ts<Step>, JsError> {
        let step = match self.0.advance(events) {
            Ok(progress) => Step {
                fraction: progress.fraction,
                done: progress.done,
                overrun: None,
            },
            Err(overrun) => Step {
                fraction: 1.0,
                done: true,
                overrun: Some(overrun.to_string()),
            },
        };
        Ok(step.into_ts()?)
    }

    /// The outcome, packed for its trip from the worker to a [`crate::Flow`].
    pub fn finish(self) -> Result<Vec<u8>, JsError> {
        Ok(postcard::to_allocvec(&self.0.finish())?)
    }
}
