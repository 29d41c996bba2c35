//! Counts verdicts by limit, caller and time.

use weir_core::{Admission, LimitStatus, Refusal, Settled, Verdict};
use weir_policy::{Amount, Policy, Span};

use super::callers::{Caller, Callers};
use crate::read::time;
use crate::report::{PeakUse, ReplayTimeline, ReplayedLimit};

const STEPS: u64 = 240;
const ROUND_STEPS: [u64; 15] = [
    1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 21_600,
];

/// Divides time into round steps.
#[derive(Clone, Copy)]
pub struct Steps {
    start: Span,
    step: Span,
}

impl Steps {
    pub fn over(first: Span, last: Span) -> Self {
        let least = (last - first).ceil_secs().div_ceil(STEPS);
        let round = ROUND_STEPS.into_iter().find(|step| *step >= least);
        let step = Span::secs(round.unwrap_or(least.next_multiple_of(86_400)));
        Self {
            start: Span(first.0 / step.0 * step.0),
            step,
        }
    }

    /// Retries may run on past the log's end; those far past it share the last step.
    fn count(&self, at: Span, series: &mut Vec<u64>) {
        let index = ((at - self.start).0 / self.step.0).min(2 * STEPS) as usize;
        if series.len() <= index {
            series.resize(index + 1, 0);
        }
        series[index] += 1;
    }
}

pub struct Counters {
    steps: Steps,
    timeline: ReplayTimeline,
    pub gave_up: u64,
    pub limits: Vec<LimitCounters>,
}

#[derive(Default)]
pub struct LimitCounters {
    pub callers: Callers,
    requests: u64,
    held: u64,
    /// In millionths, so that the sum is exact.
    cost: u128,
    refused: Vec<u64>,
    queues: bool,
    peak: Peak,
}

/// The fullest that any budget of a limit has been.
#[derive(Default)]
struct Peak {
    /// A breaker and a back-off have no budget to fill.
    has_budget: bool,
    fullness: f64,
    first: Option<(LimitStatus, Span, Box<str>)>,
}

impl Counters {
    /// Each limit tracks up to `capacity` callers.
    pub fn new(policy: &Policy, steps: Steps, capacity: usize) -> Self {
        let limits = policy.limits.iter().map(|limit| LimitCounters {
            callers: Callers::with_capacity(capacity),
            queues: limit.queue.is_some() && !limit.shadow,
            peak: Peak {
                has_budget: limit.kind.traits().has_capacity,
                ..Peak::default()
            },
            ..LimitCounters::default()
        });
        let timeline = ReplayTimeline {
            start_ms: steps.start.ceil_millis(),
            step_ms: steps.step.ceil_millis(),
            ..ReplayTimeline::default()
        };
        Self {
            steps,
            timeline,
            gave_up: 0,
            limits: limits.collect(),
        }
    }

    pub fn sent(&mut self, at: Span, is_first_try: bool) {
        self.steps.count(at, &mut self.timeline.attempts);
        if is_first_try {
            self.steps.count(at, &mut self.timeline.requests);
        }
    }

    pub fn admitted(&mut self, at: Span, admission: &Admission, label: impl Fn(usize) -> String) {
        self.steps.count(at, &mut self.timeline.admitted);
        for status in admission.limits() {
            let limit = &mut self.limits[status.limit];
            limit.held += u64::from(limit.queues && admission.waited() > Span::ZERO);
            limit.count(self.steps, at, &status, &label);
        }
    }

    pub fn refused(&mut self, at: Span, refusal: &Refusal, label: impl Fn(usize) -> String) {
        self.steps.count(at, &mut self.timeline.refused);
        for status in refusal.limits() {
            self.limits[status.limit].count(self.steps, at, &status, &label);
        }
    }

    pub fn settled(&mut self, at: Span, settled: &Settled) {
        for status in settled.limits() {
            let limit = &mut self.limits[status.limit];
            limit.cost += u128::from(status.cost.0);
            if let Some(caller) = limit.callers.get(status.caller) {
                caller.charge(status.cost.as_f64());
                limit.peak.observe(at, &status, caller);
            }
        }
    }

    /// With every series of one length.
    pub fn timeline(&self) -> ReplayTimeline {
        let mut timeline = self.timeline.clone();
        let ReplayTimeline {
            requests,
            attempts,
            admitted,
            refused,
            ..
        } = &mut timeline;
        for series in [requests, attempts, admitted, refused] {
            series.resize(self.length(), 0);
        }
        timeline
    }

    fn length(&self) -> usize {
        self.timeline
            .admitted
            .len()
            .max(self.timeline.refused.len())
    }

    /// Fills in the counts of the `index`th limit that was replayed.
    pub fn report(&self, index: usize, report: &mut ReplayedLimit) {
        let limit = &self.limits[index];
        (report.requests, report.held) = (limit.requests, limit.held);
        report.refused = limit.refused.iter().sum();
        report.cost = limit.cost as f64 / 1e6;
        (report.callers, report.refused_callers) = limit.callers.counts();
        report.peak = limit
            .peak
            .first
            .as_ref()
            .map(|(status, at, caller)| PeakUse {
                used: used(status).as_f64(),
                limit: status.capacity.as_f64(),
                at: time::show(*at),
                caller: caller.to_string(),
            });
        report.timeline = limit.refused.clone();
        report.timeline.resize(self.length(), 0);
        (report.most_refused, report.heaviest) =
            (limit.callers.most_refused(), limit.callers.heaviest());
    }
}

fn used(status: &LimitStatus) -> Amount {
    status.capacity - status.remaining
}

impl LimitCounters {
    fn count(
        &mut self,
        steps: Steps,
        at: Span,
        status: &LimitStatus,
        label: &impl Fn(usize) -> String,
    ) {
        let is_refused = matches!(status.verdict, Verdict::Refuses | Verdict::WouldRefuse);
        self.requests += 1;
        if is_refused {
            steps.count(at, &mut self.refused);
        }
        let caller = self
            .callers
            .count(status.caller, is_refused.then_some(at), || {
                label(status.limit)
            });
        self.peak.observe(at, status, caller);
    }
}

impl Peak {
    fn observe(&mut self, at: Span, status: &LimitStatus, caller: &mut Caller) {
        if !self.has_budget {
            return;
        }
        caller.peak = caller.peak.max(used(status));
        let fullness = used(status).0 as f64 / status.capacity.0.max(1) as f64;
        if fullness > self.fullness {
            (self.fullness, self.first) = (fullness, Some((*status, at, caller.label.clone())));
        }
    }
}
