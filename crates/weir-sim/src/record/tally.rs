//! Counts of the limiter's verdicts.

use weir_core::{Admission, Refusal, Verdict};
use weir_policy::{Policy, Span};

use crate::outcome::{LimitSummary, PeakInSpan};
use crate::recent::Recent;
use crate::scenario::Scenario;
use crate::statistics::Timings;

#[derive(Clone, Copy, Default)]
pub struct Verdicts {
    pub admitted: u64,
    pub refused: u64,
}

pub struct LimitTally {
    pub summary: LimitSummary,
    pub has_matched: bool,
}

#[derive(Default)]
pub struct Tally {
    pub groups: Vec<Verdicts>,
    pub limits: Vec<LimitTally>,
    pub held: u64,
    pub peak_queued: u64,
    /// The same, within the present step.
    pub step_queued: u64,
    pub waits: Timings,
    pub peak: Option<(PeakInSpan, Recent)>,
    /// Attempts that went wrong other than by a refusal.
    pub failed: u64,
}

impl Tally {
    pub fn new(policy: &Policy, scenario: &Scenario) -> Self {
        let limits = policy.limits.iter().map(|limit| LimitTally {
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
                    Recent::over(span),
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
        for standing in admission.limits() {
            let limit = &mut self.limits[standing.limit];
            limit.has_matched = true;
            match standing.verdict {
                Verdict::WouldRefuse => limit.summary.refused += 1,
                _ => limit.summary.admitted += 1,
            }
        }
    }

    pub fn refuse(&mut self, group: usize, refusal: &Refusal) {
        self.groups[group].refused += 1;
        for standing in refusal.limits() {
            let limit = &mut self.limits[standing.limit];
            limit.has_matched = true;
            limit.summary.refused += u64::from(standing.verdict == Verdict::Refuses);
        }
    }

    pub fn hold(&mut self, queued: usize) {
        self.held += 1;
        self.step_queued = self.step_queued.max(queued as u64);
        self.peak_queued = self.peak_queued.max(queued as u64);
    }
}
