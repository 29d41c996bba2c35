//! Reads the state of a run into its outcome.

use weir_core::LimitStatus;
use weir_policy::Span;

use super::Simulation;
use crate::outcome::{FaultSpan, GroupSummary, LimiterView, Outcome, Summary};
use crate::record::{Flows, GroupFlows, Levels, warnings};

const MAX_GAUGES: usize = 64;

impl Simulation {
    /// What has run so far.
    pub fn finish(mut self) -> Outcome {
        if self.now > self.timeline.step_start {
            self.close_step();
        }
        for (job, (sent, _)) in &self.at_upstream {
            self.journeys
                .start(sent.journey, self.upstream.started_at(job));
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
                &self.counters,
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
                admitted: self.counters.groups[index].admitted,
                refused: self.counters.groups[index].refused,
                cost: self.upstream.costs[index].total,
                cost_per_request: self.upstream.costs[index].spread(),
            });
        let groups: Vec<_> = groups.collect();
        Summary {
            callers: self.callers.view(0..groups.len()),
            limiter: LimiterView {
                admitted: groups.iter().map(|group| group.admitted).sum(),
                refused: groups.iter().map(|group| group.refused).sum(),
                held: self.counters.held,
                peak_queued: self.counters.peak_queued,
                wait: self.counters.waits.latency(),
                peak_in_span: self.counters.peak.as_ref().map(|(peak, _)| *peak),
            },
            service: self.upstream.view(self.now),
            groups,
            limits: self
                .counters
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
            jobs: self.proxies.policy.defers().then_some(self.jobs.summary),
        }
    }

    /// A gauge for each budget that some group's first caller falls under.
    pub(super) fn choose_gauges(&mut self) {
        for group in 0..self.scenario.groups.len() {
            for status in self.peek(group, Span::ZERO) {
                let is_split = !self.proxies.policy.limits[status.limit].per.is_empty();
                if self.timeline.series.gauges.len() < MAX_GAUGES {
                    self.timeline.watch(status.limit, group, is_split);
                }
            }
        }
    }

    pub(super) fn close_step(&mut self) {
        let groups = (0..self.scenario.groups.len()).map(|group| {
            let (counts, verdicts) = (self.callers.counts(group), self.counters.groups[group]);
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
            failed: self.counters.failed as f64,
            wasted: self.upstream.counts.wasted as f64,
            in_flight: self.upstream.in_flight_until(self.now),
            queued: self.counters.held_until(self.now, self.held),
        };
        let (in_flight, upstream_queued) = self.upstream.take_peaks();
        let levels = Levels {
            latency: std::mem::take(&mut self.callers.recent_latency).latency(),
            in_flight,
            upstream_queued,
            pool: self.upstream.pool(),
            queued: std::mem::replace(&mut self.counters.step_queued, self.held as u64),
            backing_off: self.callers.backing_off() as u64,
        };
        self.timeline.close_step(self.now, flows, levels);
        if self.proxies.policy.defers() {
            self.timeline.series.jobs.push(self.jobs.waiting as f64);
        }
        // Read just before the step ends, so that a window that ends with the step shows what it used.
        for group in self.timeline.watched_groups() {
            let statuses = self.peek(group, self.now - Span(1));
            self.timeline.read_gauges(self.now, group, &statuses);
        }
    }

    fn peek(&mut self, group: usize, time: Span) -> Vec<LimitStatus> {
        let message = &mut self.messages[group];
        message.fill_as_first();
        let proxy = self.proxies.get(0);
        proxy
            .map(|proxy| proxy.peek(time, 0, message))
            .unwrap_or_default()
    }
}
