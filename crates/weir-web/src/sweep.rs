//! Sweeps. The page plans one, and shares its values out among workers.

use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_sim::sweep::{self, Knee, Sweep, SweepPoint};
use weir_sim::{Side, Simulation};

use crate::rehearsal::Rehearsal;

fn thrown(problem: String) -> JsError {
    JsError::new(&problem)
}

#[wasm_bindgen]
pub struct SweepPlan(Sweep);

#[wasm_bindgen]
impl SweepPlan {
    #[wasm_bindgen(constructor)]
    pub fn new(policy: &str, scenario: &str, path: &str) -> Result<Self, JsError> {
        Sweep::new(policy, scenario, path).map(Self).map_err(thrown)
    }

    /// Its two ends.
    pub fn default_range(&self) -> Vec<f64> {
        let (from, to) = self.0.default_range();
        vec![from, to]
    }

    pub fn values(&self, from: f64, to: f64) -> Result<Vec<f64>, JsError> {
        (self.0.values((from, to), sweep::DEFAULT_POINTS)).map_err(thrown)
    }

    /// The run for one value.
    pub fn rehearse(&self, value: f64, side: Ts<Side>) -> Result<Rehearsal, JsError> {
        let (policy, scenario) = self.0.load(value).map_err(thrown)?;
        let scenario = scenario.on_side(side.to_rust()?);
        let simulation = Simulation::new(&policy, &scenario, sweep::DETAIL);
        Ok(simulation.into())
    }
}

#[wasm_bindgen]
pub fn sweep_knee(points: Vec<Ts<SweepPoint>>) -> Result<Option<Ts<Knee>>, JsError> {
    let points = points.iter().map(Ts::to_rust);
    let knee = sweep::knee(&points.collect::<Result<Vec<_>, _>>()?);
    Ok(knee.as_ref().map(Knee::into_ts).transpose()?)
}
