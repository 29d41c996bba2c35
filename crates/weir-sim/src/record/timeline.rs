//! Builds the time series, one step at a time, from running totals.

use weir_core::{Circuit, Control, LimitStatus};
use weir_policy::Span;

use crate::outcome::{Change, Gauge, GroupSeries, Latency, Series};
use crate::scenario::Scenario;

/// Totals since the start of the run.
#[derive(Default)]
pub struct Flows {
    pub groups: Vec<GroupFlows>,
    pub failed: f64,
    pub wasted: f64,
    /// These two are levels, integrated over microseconds.
    pub in_flight: f64,
    pub queued: f64,
}

#[derive(Clone, Copy, Default)]
pub struct GroupFlows {
    pub demand: f64,
    pub offered: f64,
    pub admitted: f64,
    pub refused: f64,
    pub goodput: f64,
    pub gave_up: f64,
    pub cost: f64,
}

pub struct Levels {
    pub latency: Option<Latency>,
    pub in_flight: u32,
    pub upstream_queued: u32,
    pub pool: Option<u32>,
    pub queued: u64,
    pub backing_off: u64,
}

pub struct Timeline {
    pub series: Series,
    pub step_start: Span,
    pub step_end: Span,
    step: Span,
    duration: Span,
    before: Flows,
    /// For each gauge, the group whose request finds it.
    probes: Vec<usize>,
    /// For each gauge that reports its limit's changes, the state last seen.
    states: Vec<Option<String>>,
}

impl Timeline {
    pub fn new(scenario: &Scenario, points: u32) -> Self {
        let (duration, groups) = (scenario.duration, scenario.groups.len());
        let finest = Span(duration.0.div_ceil(points.max(1).into()));
        let step = if scenario.step >= finest {
            scenario.step
        } else {
            round_up(finest)
        };
        Self {
            series: Series {
                step: step.as_secs_f64(),
                groups: vec![GroupSeries::default(); groups],
                ..Series::default()
            },
            step_start: Span::ZERO,
            step_end: step.min(duration),
            step,
            duration,
            before: Flows {
                groups: vec![GroupFlows::default(); groups],
                ..Flows::default()
            },
            probes: Vec::new(),
            states: Vec::new(),
        }
    }

    /// Call it for one group after another.
    pub fn watch(&mut self, limit: usize, group: usize, is_split: bool) {
        let is_first = self.series.gauges.iter().all(|gauge| gauge.limit != limit);
        if is_split || is_first {
            self.states.push(is_first.then(String::new));
            self.series.gauges.push(Gauge {
                limit,
                group: is_split.then_some(group),
                ..Gauge::default()
            });
            self.probes.push(group);
        }
    }

    pub fn watched_groups(&self) -> Vec<usize> {
        let mut groups = self.probes.clone();
        groups.dedup();
        groups
    }

    pub fn close_step(&mut self, now: Span, flows: Flows, levels: Levels) {
        let length = (now - self.step_start).0 as f64;
        let per_second = |count: f64| count * 1e6 / length;
        let (series, before) = (&mut self.series, &self.before);
        let of_group = |index: usize, flow: fn(&GroupFlows) -> f64| {
            per_second(flow(&flows.groups[index]) - flow(&before.groups[index]))
        };
        for (index, group) in series.groups.iter_mut().enumerate() {
            group.demand.push(of_group(index, |flows| flows.demand));
            group.offered.push(of_group(index, |flows| flows.offered));
            group.admitted.push(of_group(index, |flows| flows.admitted));
            group.goodput.push(of_group(index, |flows| flows.goodput));
            group.cost.push(of_group(index, |flows| flows.cost));
        }
        let of_all = |flow| {
            (0..flows.groups.len())
                .map(|index| of_group(index, flow))
                .sum()
        };
        series.demand.push(of_all(|flows| flows.demand));
        series.offered.push(of_all(|flows| flows.offered));
        series.admitted.push(of_all(|flows| flows.admitted));
        series.refused.push(of_all(|flows| flows.refused));
        series.goodput.push(of_all(|flows| flows.goodput));
        series.gave_up.push(of_all(|flows| flows.gave_up));
        series.cost.push(of_all(|flows| flows.cost));
        series.failed.push(per_second(flows.failed - before.failed));
        series.wasted.push(per_second(flows.wasted - before.wasted));

        series
            .latency_p50
            .push(levels.latency.as_ref().map(|latency| latency.p50));
        series
            .latency_p99
            .push(levels.latency.as_ref().map(|latency| latency.p99));
        let mean = |total: f64, before: f64| (total - before) / length;
        (series.mean_in_flight).push(mean(flows.in_flight, before.in_flight));
        series.mean_queued.push(mean(flows.queued, before.queued));
        series.in_flight.push(levels.in_flight.into());
        series.upstream_queued.push(levels.upstream_queued.into());
        series.pool.push(levels.pool.map(f64::from));
        series.queued.push(levels.queued as f64);
        series.backing_off.push(levels.backing_off as f64);

        self.before = flows;
        self.step_start = now;
        self.step_end = (now + self.step).min(self.duration);
    }

    /// A budget that is not among the statuses, as on a proxy that is down, reads as zero.
    pub fn read_gauges(&mut self, now: Span, group: usize, statuses: &[LimitStatus]) {
        let gauges = self.series.gauges.iter_mut().enumerate();
        for (index, gauge) in gauges.filter(|(index, _)| self.probes[*index] == group) {
            let found = statuses.iter().find(|status| status.limit == gauge.limit);
            let status = found.copied().unwrap_or_default();
            gauge.capacity.push(status.capacity.as_f64());
            gauge.remaining.push(status.remaining.as_f64());

            if let Some(last) = &mut self.states[index]
                && let Some((state, why)) = describe(&status)
                && *last != state
            {
                last.clone_from(&state);
                let change = Change {
                    at: now.as_secs_f64(),
                    limit: gauge.limit,
                    state,
                    why,
                };
                self.series.changes.push(change);
            }
        }
    }
}

fn describe(status: &LimitStatus) -> Option<(String, String)> {
    Some(match status.control? {
        Control::Adaptive(why) => (status.capacity.whole_units().to_string(), why.to_string()),
        Control::Breaker(circuit) => {
            let state = match circuit {
                Circuit::Probing => "probing",
                _ if circuit.is_open() => "open",
                _ => "closed",
            };
            (state.to_owned(), circuit.to_string())
        }
    })
}

/// The next length that a person would choose, so that steps line up with windows.
fn round_up(span: Span) -> Span {
    let millis = [1, 2, 5, 10, 20, 50, 100, 200, 500].map(Span::millis);
    let seconds = [1, 2, 5, 10, 15, 30].map(Span::secs);
    let minutes = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map(|count| Span::secs(60 * count));
    let day = Span::secs(86_400);
    let mut round = millis.into_iter().chain(seconds).chain(minutes);
    round
        .find(|round| *round >= span)
        .unwrap_or(day * span.0.div_ceil(day.0))
}
