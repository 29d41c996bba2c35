//! Counts verdicts by limit, caller and time.

use std::ops::Range;

use weir_core::{Admission, LimitStatus, Refusal, Settled, Verdict};
use weir_policy::{Amount, Policy, Span};

use super::callers::{Caller, Callers};
use super::names::{Namer, readable};
use crate::entry::{Entry, Layout};
use crate::read::time;
use crate::report::{PeakUse, ReplayTimeline, ReplayedLimit};

const BATCH: usize = 256;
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

/// A verdict or a settlement that is yet to be counted.
struct Update {
    at: Span,
    status: LimitStatus,
    is_settlement: bool,
    entry: Range<usize>,
}

/// Callers are counted in batches, since finding one among many is mostly a wait for memory, and
/// the waits of a batch overlap.
pub struct Counters {
    batch: Vec<Update>,
    /// The entries of the batch's requests.
    entries: Vec<u8>,
    steps: Steps,
    timeline: ReplayTimeline,
    namer: Namer,
    pub gave_up: u64,
    pub limits: Vec<LimitCounters>,
}

#[derive(Default)]
pub struct LimitCounters {
    pub budgets: Callers,
    /// If callers share its budgets and the log tells them apart, those callers.
    sharers: Option<Callers>,
    capacity: usize,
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
    pub fn new(policy: &Policy, namer: Namer, steps: Steps, capacity: usize) -> Self {
        let limits = policy.limits.iter().map(|limit| LimitCounters {
            budgets: Callers::with_capacity(capacity),
            capacity,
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
            batch: Vec::new(),
            entries: Vec::new(),
            namer,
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

    #[inline]
    pub fn admitted(&mut self, at: Span, admission: &Admission, request: &Entry<'_>) {
        self.steps.count(at, &mut self.timeline.admitted);
        for status in admission.limits() {
            let limit = &mut self.limits[status.limit];
            limit.held += u64::from(limit.queues && admission.waited() > Span::ZERO);
            self.add(at, status, false, request);
        }
    }

    #[inline]
    pub fn refused(&mut self, at: Span, refusal: &Refusal, request: &Entry<'_>) {
        self.steps.count(at, &mut self.timeline.refused);
        refusal
            .limits()
            .for_each(|status| self.add(at, status, false, request));
    }

    #[inline]
    pub fn settled(&mut self, at: Span, settled: &Settled, request: &Entry<'_>) {
        settled
            .limits()
            .for_each(|status| self.add(at, status, true, request));
    }

    #[inline]
    fn add(&mut self, at: Span, status: LimitStatus, is_settlement: bool, request: &Entry<'_>) {
        let entry = self.entries.len()..self.entries.len() + request.bytes.len();
        self.entries.extend_from_slice(request.bytes);
        self.batch.push(Update {
            at,
            status,
            is_settlement,
            entry,
        });
        if self.batch.len() == BATCH {
            self.flush(request.layout);
        }
    }

    /// Must come before a report.
    pub fn flush(&mut self, layout: &Layout) {
        let verdicts = self.batch.iter().filter(|it| !it.is_settlement);
        Callers::prefetch(
            verdicts.map(|it| (&self.limits[it.status.limit].budgets, it.status.caller)),
        );
        for Update {
            at,
            status,
            is_settlement,
            entry,
        } in self.batch.drain(..)
        {
            let (limit, request) = (
                &mut self.limits[status.limit],
                Entry {
                    layout,
                    bytes: &self.entries[entry],
                },
            );
            match is_settlement {
                true => limit.settle(at, &status, &self.namer, &request),
                false => limit.count(self.steps, at, &status, &self.namer, &request),
            }
        }
        self.entries.clear();
    }

    /// The name that the report gives the request's caller under a limit.
    pub fn caller(&self, limit: usize, request: &Entry<'_>) -> String {
        self.namer.caller(limit, request)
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
        (report.callers, report.refused_callers) = limit.callers().counts();
        report.peak = limit
            .peak
            .first
            .as_ref()
            .map(|(status, at, caller)| PeakUse {
                used: used(status).as_f64(),
                limit: status.capacity.as_f64(),
                at: time::show(*at),
                caller: readable(caller),
            });
        report.timeline = limit.refused.clone();
        report.timeline.resize(self.length(), 0);
        (report.most_refused, report.heaviest) =
            (limit.callers().most_refused(), limit.callers().heaviest());
    }
}

fn used(status: &LimitStatus) -> Amount {
    status.capacity - status.remaining
}

impl LimitCounters {
    /// Those whom the report names.
    pub fn callers(&self) -> &Callers {
        self.sharers.as_ref().unwrap_or(&self.budgets)
    }

    #[inline]
    fn count(
        &mut self,
        steps: Steps,
        at: Span,
        status: &LimitStatus,
        namer: &Namer,
        request: &Entry<'_>,
    ) {
        let refused_at =
            matches!(status.verdict, Verdict::Refuses | Verdict::WouldRefuse).then_some(at);
        self.requests += 1;
        if refused_at.is_some() {
            steps.count(at, &mut self.refused);
        }
        let budget = self.budgets.count(status.caller, refused_at, || {
            namer.budget(status.limit, request)
        });
        self.peak.observe(at, status, budget);
        if let Some(digest) = namer.sharer(status.limit, request) {
            let sharers = self
                .sharers
                .get_or_insert_with(|| Callers::with_capacity(self.capacity));
            sharers.count(digest, refused_at, || namer.caller(status.limit, request));
        }
    }

    #[inline]
    fn settle(&mut self, at: Span, status: &LimitStatus, namer: &Namer, request: &Entry<'_>) {
        self.cost += u128::from(status.cost.0);
        if let Some(budget) = self.budgets.get(status.caller) {
            budget.charge(status.cost.as_f64());
            self.peak.observe(at, status, budget);
        }
        if let Some(sharers) = &mut self.sharers
            && let Some(caller) = namer
                .sharer(status.limit, request)
                .and_then(|digest| sharers.get(digest))
        {
            caller.charge(status.cost.as_f64());
        }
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
