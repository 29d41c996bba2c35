//! Reads the state of a run into its outcome.

use weir_core::LimitStatus;
use weir_policy::Span;

use super::Simulation;
use crate::outcome::{FaultSpan, GroupSummary, LimiterView, Outcome, Summary};
use crate::proxies::WorkerId;
use crate::record::{Flows, GroupFlows, Levels, warnings};

const MOST_GAUGES: usize = 64;

impl Simulation {
    /// What has run so far.
    pub fn finish(mut self) -> Outcome {
        if self.now > self.timeline.step_start {
            self.close_step();
        }
        for (job, flight) in &self.flights {
            self.journeys
                .start(flight.note, self.upstream.started_at(job));
        }
        let faults = self
            .scenario
            .faults
            .iter()
            .filter(|fault| fault.at < self.now);
        let faults = faults.map(|fault| FaultSpan {
            from: fault.at.as_secs_f64(),
            until: fault.until.min(self.now).as_secs_f64(),
            label: fault.label.clone(),
        });
        Outcome {
            duration: self.now.as_secs_f64(),
            faults: faults.collect(),
            warnings: warnings(
                &self.proxies.policy,
                &self.messages,
                &self.responses,
                &self.tally,
            ),
            summary: self.summary(),
            series: self.timeline.series,
            journeys: self.journeys.finish(),
        }
    }

    fn summary(&mut self) -> Summary {
        let groups = self
            .scenario
            .groups
            .iter()
            .enumerate()
            .map(|(index, group)| GroupSummary {
                name: group.name.clone(),
                callers: self.callers.view(index..index + 1),
                admitted: self.tally.groups[index].admitted,
                refused: self.tally.groups[index].refused,
                cost: self.upstream.costs[index].total,
                cost_per_request: self.upstream.costs[index].spread(),
            });
        let groups: Vec<_> = groups.collect();
        Summary {
            callers: self.callers.view(0..groups.len()),
            limiter: LimiterView {
                admitted: groups.iter().map(|group| group.admitted).sum(),
                refused: groups.iter().map(|group| group.refused).sum(),
                held: self.tally.held,
                peak_queued: self.tally.peak_queued,
                wait: self.tally.waits.latency(),
                peak_in_span: self.tally.peak.as_ref().map(|(peak, _)| *peak),
            },
            service: self.upstream.view(self.now),
            groups,
            limits: self
                .tally
                .limits
                .iter()
                .map(|limit| limit.summary.clone())
                .collect(),
            ledger: self
                .proxies
                .policy
                .fleet
                .is_some()
                .then(|| self.network.summary()),
        }
    }

    /// A gauge for each budget that some group's first caller falls under.
    pub(super) fn choose_gauges(&mut self) {
        for group in 0..self.scenario.groups.len() {
            for standing in self.peek(group, Span::ZERO) {
                let is_split = !self.proxies.policy.limits[standing.limit].per.is_empty();
                if self.timeline.series.gauges.len() < MOST_GAUGES {
                    self.timeline.watch(standing.limit, group, is_split);
                }
            }
        }
    }

    pub(super) fn close_step(&mut self) {
        let groups = (0..self.scenario.groups.len()).map(|group| {
            let (counts, verdicts) = (self.callers.counts(group), self.tally.groups[group]);
            GroupFlows {
                demand: counts.requests as f64,
                offered: counts.attempts as f64,
                admitted: verdicts.admitted as f64,
                refused: verdicts.refused as f64,
                goodput: counts.served as f64,
                gave_up: counts.gave_up as f64,
                cost: self.upstream.costs[group].total,
            }
        });
        let flows = Flows {
            groups: groups.collect(),
            failed: self.tally.failed as f64,
            wasted: self.upstream.counts.wasted as f64,
        };
        let (in_flight, upstream_queued) = self.upstream.take_peaks();
        let levels = Levels {
            latency: std::mem::take(&mut self.callers.recent_latency).latency(),
            in_flight,
            upstream_queued,
            pool: self.upstream.pool(),
            queued: std::mem::replace(&mut self.tally.step_queued, self.held.len() as u64),
            backing_off: self.callers.backing_off() as u64,
        };
        self.timeline.close_step(self.now, flows, levels);
        // Just before the edge, so that a window that ends with the step shows what it used.
        for group in self.timeline.watched_groups() {
            let standings = self.peek(group, self.now - Span(1));
            self.timeline.read_gauges(self.now, group, &standings);
        }
    }

    fn peek(&mut self, group: usize, time: Span) -> Vec<LimitStatus> {
        let message = &mut self.messages[group];
        message.fill_as_first();
        let limiter = self.proxies.limiter(WorkerId::default(), time);
        limiter
            .map(|(limiter, now)| limiter.peek(now, message))
            .unwrap_or_default()
    }
}
