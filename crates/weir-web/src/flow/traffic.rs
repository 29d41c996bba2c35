//! A run's time series, smoothed and interpolated for the animation.
//!
//! Requests take no time to travel in the simulation. The picture gives each leg of the trip a fixed
//! share of the run, placed so that an attempt meets the gate at the instant it was really decided.

use weir_sim::outcome::Outcome;

use super::geometry::Layout;

const LEGS_IN_A_RUN: f64 = 26.0;

/// The flows of one lane, smoothed so that a band does not flicker.
pub struct Lane {
    pub offered: Vec<f64>,
    pub admitted: Vec<f64>,
}

pub struct Traffic {
    pub outcome: Outcome,
    /// One for each group, or one for all.
    pub lanes: Vec<Lane>,
    pub refused: Vec<f64>,
    /// Whether the sample shows more than one proxy. Budgets are read on the first.
    pub has_replicas: bool,
    /// The simulated time that one leg takes.
    pub leg: f64,
}

impl Traffic {
    pub fn new(outcome: Outcome, by_group: bool) -> Self {
        let series = &outcome.series;
        let leg = outcome.duration / LEGS_IN_A_RUN;
        let reach = (leg / series.step / 2.0) as usize;
        let lane = |offered, admitted| Lane {
            offered: smooth(offered, reach),
            admitted: smooth(admitted, reach),
        };
        let by_group = by_group || series.gauges.iter().any(|gauge| gauge.group.is_some());
        let lanes = if by_group && (2..=Layout::MAX_LANES).contains(&series.groups.len()) {
            series
                .groups
                .iter()
                .map(|group| lane(&group.offered, &group.admitted))
                .collect()
        } else {
            vec![lane(&series.offered, &series.admitted)]
        };
        let mut attempts = outcome
            .journeys
            .iter()
            .flat_map(|journey| &journey.attempts);
        let first_proxy = attempts.next().map(|attempt| attempt.proxy);
        Self {
            has_replicas: attempts.any(|attempt| Some(attempt.proxy) != first_proxy),
            lanes,
            refused: smooth(&series.refused, reach),
            leg,
            outcome,
        }
    }

    pub fn lane_of(&self, group: usize) -> usize {
        group.min(self.lanes.len() - 1)
    }

    /// The value of the step that holds `time`.
    pub fn value<T: Copy + Default>(&self, column: &[T], time: f64) -> T {
        let step = (time / self.outcome.series.step) as usize;
        column
            .get(step)
            .or(column.last())
            .copied()
            .unwrap_or_default()
    }

    /// As [`Self::value`], but moving evenly from one step to the next.
    pub fn level(&self, column: &[f64], time: f64) -> f64 {
        let step = self.outcome.series.step;
        let (before, after) = (self.value(column, time - step), self.value(column, time));
        before + (after - before) * (time / step).rem_euclid(1.0)
    }

    /// As [`Self::level`], centred on each step, and fading in at the start of the run.
    pub fn flow(&self, column: &[f64], time: f64) -> f64 {
        let started = (1.0 + 4.0 * time / self.leg).clamp(0.0, 1.0);
        started * self.level(column, time + self.outcome.series.step / 2.0)
    }

    pub fn peak_flow(&self) -> f64 {
        let flows = self
            .lanes
            .iter()
            .flat_map(|lane| lane.offered.iter().chain(&lane.admitted));
        flows.copied().fold(0.0, f64::max)
    }
}

/// A moving average with triangular weights.
fn smooth(column: &[f64], reach: usize) -> Vec<f64> {
    let average = |centre: usize| {
        let near = centre.saturating_sub(reach)..column.len().min(centre + reach + 1);
        let (sum, weights) = near.fold((0.0, 0.0), |(sum, weights), index| {
            let weight = (reach + 1 - centre.abs_diff(index)) as f64;
            (sum + weight * column[index], weights + weight)
        });
        sum / weights
    };
    (0..column.len()).map(average).collect()
}
