//! The simulator, tested through its public API. All time here is virtual.

mod callers;
mod determinism;
mod diagnostics;
mod fleet;
mod jobs;
mod presets;
mod proxies;
mod retries;
mod sweeps;
mod upstream;

use weir_sim::outcome::Outcome;
use weir_sim::{Detail, Scenario};

const NO_LIMITS: &str = "limits: []";

#[track_caller]
fn simulate(policy: &str, scenario: &str) -> Outcome {
    run(policy, &Scenario::parse(scenario).unwrap())
}

#[track_caller]
fn run(policy: &str, scenario: &Scenario) -> Outcome {
    weir_sim::run(
        &weir_policy::parse_to_rehearse(policy).unwrap(),
        scenario,
        Detail::default(),
    )
    .unwrap()
}

/// The mean of a column between two times, in seconds.
fn mean(outcome: &Outcome, column: &[f64], from: f64, until: f64) -> f64 {
    let index = |time: f64| (time / outcome.series.step).round() as usize;
    let values = &column[index(from)..index(until)];
    values.iter().sum::<f64>() / values.len() as f64
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    let is_near = (actual - expected).abs() <= tolerance * expected;
    assert!(
        is_near,
        "{actual} is not within {}% of {expected}",
        tolerance * 100.0
    );
}
