//! Runs a scenario again and again, with one number of the policy or the scenario changed each time.

mod knee;
mod target;

use serde::{Deserialize, Serialize};
use weir_policy::{Diagnostic, Policy};

use crate::outcome::Outcome;
use crate::quantity::{File, Quantity};
use crate::scenario::Scenario;
use crate::simulation::Detail;
pub use knee::{Knee, knee};

pub const DEFAULT_POINTS: u32 = 20;
pub const MAX_POINTS: u32 = 200;
/// A point needs only a run's totals.
pub const DETAIL: Detail = Detail {
    points: 1,
    journeys: 0,
};

pub struct Sweep {
    pub file: File,
    pub quantity: Quantity,
    policy: String,
    scenario: String,
}

/// What one value led to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SweepPoint {
    pub value: f64,
    /// Absent if the run had to stop early, with too many attempts alive at once.
    pub figures: Option<SweepFigures>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SweepFigures {
    /// Requests served a second.
    pub goodput: f64,
    /// The callers' latency in milliseconds; absent if nobody was served.
    pub p99: Option<f64>,
    /// The share of attempts that Weir refused.
    pub refused: f64,
}

impl From<&Outcome> for SweepFigures {
    fn from(outcome: &Outcome) -> Self {
        let (callers, limiter) = (&outcome.summary.callers, &outcome.summary.limiter);
        Self {
            goodput: callers.served as f64 / outcome.duration,
            p99: callers.latency.as_ref().map(|latency| latency.p99),
            refused: limiter.refused as f64 / callers.attempts.max(1) as f64,
        }
    }
}

impl Sweep {
    /// `name` is a number's path, or enough of its end to tell it from the others.
    pub fn new(policy: &str, scenario: &str, name: &str) -> Result<Self, String> {
        let (file, quantity) = target::find(policy, scenario, name)?;
        Ok(Self {
            file,
            quantity,
            policy: policy.to_owned(),
            scenario: scenario.to_owned(),
        })
    }

    /// From a quarter of the written value to twice it, as far as the field allows.
    pub fn default_range(&self) -> (f64, f64) {
        let value = self.quantity.value;
        let first_valid = |candidates: &[f64]| {
            let mut candidates = candidates.iter().copied();
            candidates
                .find(|candidate| self.load(*candidate).is_ok())
                .unwrap_or(value)
        };
        let quarter = value / 4.0;
        let whole_quarter = if value >= 4.0 {
            quarter.ceil()
        } else {
            quarter
        };
        let double = if value > 0.0 { value * 2.0 } else { 100.0 };
        (
            first_valid(&[whole_quarter, quarter.ceil()]),
            first_valid(&[double, value.max(1.0)]),
        )
    }

    /// Reads `FROM..TO`. A unit after the numbers replaces the one in the text.
    pub fn read_range(&mut self, range: &str) -> Result<(f64, f64), String> {
        let end = |written: &str| Quantity::parse(String::new(), written.trim());
        let (from, to) = (range.split_once(".."))
            .and_then(|(from, to)| end(from).zip(end(to)))
            .ok_or_else(|| format!("`{range}` is not a range; write it as `100..500`"))?;
        match (from.unit.as_str(), to.unit.as_str()) {
            ("", "") => {}
            (first, second) if first.is_empty() || first == second => self.quantity.unit = to.unit,
            _ => return Err(format!("write both ends of `{range}` in one unit")),
        }
        Ok((from.value, to.value))
    }

    /// Evenly spaced and rounded. A field that takes only whole numbers may give fewer than `points`.
    pub fn values(&self, (from, to): (f64, f64), points: u32) -> Result<Vec<f64>, String> {
        if from >= to {
            return Err(format!("a sweep must go up, and {from} to {to} does not"));
        }
        self.load(from).and(self.load(to))?;
        let gaps = points.clamp(2, MAX_POINTS) - 1;
        let step = (to - from) / f64::from(gaps);
        let spaced = |scale: f64| {
            let between = (1..gaps).map(|gap| ((from + step * f64::from(gap)) * scale).round());
            let between = between.map(|scaled| (scaled / scale).clamp(from, to));
            let mut values: Vec<_> = [from].into_iter().chain(between).chain([to]).collect();
            values.dedup();
            values
        };
        let mut scale = 1.0;
        while step * scale < 2.0 {
            scale *= 10.0;
        }
        let check = |values: Vec<f64>| {
            let loaded = values.iter().try_for_each(|it| self.load(*it).map(drop));
            loaded.map(|()| values)
        };
        check(spaced(scale)).or_else(|_| check(spaced(1.0)))
    }

    /// The two files with the number set to `value`.
    pub fn load(&self, value: f64) -> Result<(Policy, Scenario), String> {
        let Quantity { path, unit, .. } = &self.quantity;
        let text = |file, text: &str| match file == self.file {
            true => (self.quantity.write(text, value))
                .ok_or_else(|| format!("`{path}` cannot be changed where it is written")),
            false => Ok(text.to_owned()),
        };
        let invalid = |errors: Vec<Diagnostic>| {
            format!("`{path}` cannot be {value}{unit}: {}", errors[0].message)
        };
        Ok((
            weir_policy::parse_to_rehearse(&text(File::Policy, &self.policy)?).map_err(invalid)?,
            Scenario::parse(&text(File::Scenario, &self.scenario)?).map_err(invalid)?,
        ))
    }
}
