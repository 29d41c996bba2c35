//! The simulator, its presets and its clients.

use serde::Serialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_sim::retry::CLIENTS;
use weir_sim::sweep::SweepFigures;
use weir_sim::{Detail, Preset, Scenario, Side, Simulation};

use crate::js::list_to_js;
use crate::problems;

#[wasm_bindgen]
pub fn presets() -> Result<Vec<Ts<Preset>>, JsError> {
    list_to_js(&weir_sim::presets())
}

#[derive(Serialize, Tsify)]
pub struct Client {
    pub name: String,
    pub about: String,
}

/// The ways of retrying that every scenario can name.
#[wasm_bindgen]
pub fn clients() -> Result<Vec<Ts<Client>>, JsError> {
    let clients = CLIENTS.iter().map(|client| Client {
        name: client.name.into(),
        about: client.about.into(),
    });
    list_to_js(&clients.collect::<Vec<_>>())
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

impl From<Simulation> for Rehearsal {
    fn from(simulation: Simulation) -> Self {
        Self(simulation)
    }
}

#[wasm_bindgen]
impl Rehearsal {
    #[wasm_bindgen(constructor)]
    pub fn new(policy: &str, scenario: &str, side: Ts<Side>) -> Result<Self, JsError> {
        let scenario = Scenario::parse(scenario).map_err(problems::thrown)?;
        Ok(Self(Simulation::new(
            &problems::policy(policy)?,
            &scenario.on_side(side.to_rust()?),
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

    /// Ends the run of one point of a sweep.
    pub fn figures(self) -> Result<Ts<SweepFigures>, JsError> {
        Ok(SweepFigures::from(&self.0.finish()).into_ts()?)
    }

    /// The outcome, packed for its trip from the worker to a [`crate::Flow`].
    pub fn finish(self) -> Result<Vec<u8>, JsError> {
        Ok(postcard::to_allocvec(&self.0.finish())?)
    }
}
