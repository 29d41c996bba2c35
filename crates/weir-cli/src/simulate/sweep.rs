//! `weir simulate --sweep`.

use anyhow::{Error, Result};
use serde::Serialize;
use weir_sim::Scenario;
use weir_sim::sweep::{self, Knee, Sweep, SweepFigures, SweepPoint};

use crate::output;
use crate::progress::Progress;
use crate::table::{Table, number};

#[derive(Serialize)]
pub struct Report {
    path: String,
    unit: String,
    points: Vec<SweepPoint>,
    knee: Option<Knee>,
}

pub struct Request<'a> {
    pub policy: &'a str,
    pub scenario: &'a str,
    /// `NAME` or `NAME=FROM..TO`.
    pub target: &'a str,
    pub points: u32,
}

/// `adjust` applies the command's other flags to each run's scenario.
pub fn run(request: &Request, adjust: impl Fn(Scenario) -> Result<Scenario>) -> Result<Report> {
    let (name, range) = match request.target.split_once('=') {
        Some((name, range)) => (name, Some(range)),
        None => (request.target, None),
    };
    let mut sweep = Sweep::new(request.policy, request.scenario, name).map_err(Error::msg)?;
    let range = match range {
        Some(range) => sweep.read_range(range).map_err(Error::msg)?,
        None => sweep.default_range(),
    };
    let values = sweep.values(range, request.points).map_err(Error::msg)?;
    let (bar, mut points) = (Progress::new(), Vec::new());
    for &value in &values {
        let done = points.len() as f64 / values.len() as f64;
        bar.set(done, || format!("{value}{}", sweep.quantity.unit));
        let (policy, scenario) = sweep.load(value).map_err(Error::msg)?;
        let outcome = weir_sim::run(&policy, &adjust(scenario)?, sweep::DETAIL).ok();
        if let (Some(outcome), true) = (&outcome, points.len() + 1 == values.len()) {
            super::text::warn(outcome);
        }
        let figures = outcome.as_ref().map(SweepFigures::from);
        points.push(SweepPoint { value, figures });
    }
    Ok(Report {
        path: sweep.quantity.path,
        unit: sweep.quantity.unit,
        knee: sweep::knee(&points),
        points,
    })
}

impl Report {
    pub fn print(&self) -> Result<()> {
        let written = |point: &SweepPoint| format!("{}{}", point.value, self.unit);
        let mut table = Table::new(&[&self.path, "Goodput/s", "p99 (ms)", "Refused", ""]);
        for (index, point) in self.points.iter().enumerate() {
            let is_knee = self.knee.as_ref().is_some_and(|knee| knee.point == index);
            let cells = match &point.figures {
                Some(figures) => [
                    number(figures.goodput),
                    figures.p99.map_or("-".into(), number),
                    format!("{:.1}%", 100.0 * figures.refused),
                    if is_knee { "knee" } else { "" }.into(),
                ],
                None => ["-", "-", "-", "too many attempts alive"].map(String::from),
            };
            table.row([written(point)].into_iter().chain(cells));
        }
        let verdict = match &self.knee {
            Some(Knee { point, beyond }) => {
                let value = written(&self.points[*point]);
                format!("The knee is at {value}. Beyond it, {beyond}.")
            }
            None => "There is no knee in this range.".into(),
        };
        output::print(format!("{table}\n{verdict}\n"))
    }
}
