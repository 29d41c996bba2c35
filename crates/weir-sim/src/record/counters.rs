//! Counts of the limiter's verdicts.

use weir_core::{Admission, Refusal, Verdict};
use weir_policy::{Policy, Span};

use crate::outcome::{LimitSummary, PeakInSpan};
use crate::rolling_sum::RollingSum;
use crate::scenario::Scenario;
use crate::statistics::Timings;

#[derive(Clone, Copy, Default)]
pub struct Verdicts {
    pub admitted: u64,
    pub refused: u64,
}

pub struct LimitCounters {
    pub summary: LimitSummary,
    pub has_matched: bool,
}

#[derive(Default)]
pub struct Counters {
    pub groups: Vec<Verdicts>,
    pub limits: Vec<LimitCounters>,
    pub held: u64,
    pub peak_queued: u64,
    /// The most held at once in the current step.
    pub step_queued: u64,
    /// The number held, integrated over microseconds up to this time.
    queued: (f64, Span),
    pub waits: Timings,
    pub peak: Option<(PeakInSpan, RollingSum)>,
    /// Attempts that went wrong other than by a refusal.
    pub failed: u64,
}

impl Counters {
    pub fn new(policy: &Policy, scenario: &Scenario) -> Self {
        let limits = policy.limits.iter().map(|limit| LimitCounters {
            summary: LimitSummary {
                name: limit.name.clone(),
                kind: limit.kind.name().to_owned(),
                shadow: limit.shadow,
                ..LimitSummary::default()
            },
            has_matched: false,
        });
        let groups = vec![Verdicts::default(); scenario.groups.len()];
        Self {
            groups,
            limits: limits.collect(),
            peak: scenario.peak_over.map(|span| {
                (
                    PeakInSpan {
                        seconds: span.as_secs_f64(),
                        admitted: 0,
                    },
                    RollingSum::over(span),
                )
            }),
            ..Self::default()
        }
    }

    pub fn admit(&mut self, now: Span, group: usize, admission: &Admission) {
        if let Some((peak, recent)) = &mut self.peak {
            recent.add(now, 1.0);
            peak.admitted = peak.admitted.max(recent.total(now) as u64);
        }
        self.groups[group].admitted += 1;
        for status in admission.limits() {
            let limit = &mut self.limits[status.limit];
            limit.has_matched = true;
            match status.verdict {
                Verdict::WouldRefuse => limit.summary.refused += 1,
                _ => limit.summary.admitted += 1,
            }
        }
    }

    pub fn refuse(&mut self, group: usize, refusal: &Refusal) {
        self.groups[group].refused += 1;
        for status in refusal.limits() {
            let limit = &mut self.limits[status.limit];
            limit.has_matched = true;
            limit.summary.refused += u64::from(status.verdict == Verdict::Refuses);
        }
    }

    /// `held` attempts have been waiting since the last call. Gives the integral so far.
    pub fn held_until(&mut self, now: Span, held: usize) -> f64 {
        let (total, since) = self.queued;
        self.queued = (total + (now - since).0 as f64 * held as f64, now);
        self.queued.0
    }

    pub fn hold(&mut self, queued: usize) {
        self.held += 1;
        self.step_queued = self.step_queued.max(queued as u64);
        self.peak_queued = self.peak_queued.max(queued as u64);
    }
}
