//! The control law of a limit that is in force, as pure functions that give their reason.
//!
//! Once an upstream is saturated, latency grows in step with requests in flight (Little's law). So
//! the limit that gives a target latency is the present load scaled by target ÷ measured, and the
//! target is a fixed multiple of the unloaded latency, the baseline. Each cut is also a test: if
//! latency does not follow the load down, no queue was its cause. Latencies here are logarithms.

use serde::{Deserialize, Serialize};
use weir_policy::Adaptive;

use super::detector::Queue;
use super::moments::{Moments, Point};
use crate::kind::control::Move;

/// The target: ln 1.22. Enough queueing to keep the upstream busy, little enough to go unnoticed.
const TOLERANCE: f32 = 0.2;
/// Below this share of failures, cutting the limit would turn away more work than it saves.
pub(super) const FAILURE_SHARE: f32 = 1.0 / 3.0;
/// The smallest share of the load that one cut leaves.
const DEEPEST_CUT: f32 = 0.125;
/// How many rounds of shedding pass between checks of the baseline.
const ROUNDS_PER_CHECK: u16 = 25;

/// The replies to requests admitted under one limit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Round {
    pub replies: Moments,
    pub reached_limit: bool,
}

/// A limit, and what the law remembers of how it came to it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Setting {
    limit: f32,
    pub reason: Move,
    pub baseline: Option<f32>,
    /// Where a run of cuts began, to tell whether they help.
    first_cut: Option<Point>,
    /// Whether latency has followed the load down, or requests have failed.
    pub is_confirmed: bool,
    /// Of latency in recent rounds. A short round may by chance hold only one kind of request.
    pub variance: f32,
    /// Whether some requests skip the queue, so that the quickest replies are left out.
    pub is_bypassed: bool,
    /// How many have been near the target.
    rounds: u16,
}

impl Setting {
    pub fn for_queue(queue: &Queue) -> Self {
        let Point { load, latency } = queue.latest;
        Self {
            limit: libm::expf(
                load + (queue.baseline + tolerance(queue.variance) - latency).clamp(-2.0, -0.5),
            ),
            reason: Move::LatencyRose,
            baseline: Some(queue.baseline),
            first_cut: Some(queue.latest),
            is_confirmed: false,
            variance: queue.variance,
            is_bypassed: queue.is_bypassed,
            rounds: 0,
        }
    }

    pub fn for_failures(share: f32, failure: Point, baseline: Option<f32>) -> Self {
        let kept = ((1.0 - share) / (1.0 - FAILURE_SHARE)).max(0.5);
        // Failures that come late are timeouts, and tell how long the queue is.
        let scale = baseline.map_or(1.0, |it| libm::expf(it + TOLERANCE - failure.latency));
        Self {
            limit: libm::expf(failure.load) * kept.min(scale.max(DEEPEST_CUT)),
            reason: Move::Failures,
            baseline,
            first_cut: None,
            is_confirmed: true,
            variance: 0.0,
            is_bypassed: false,
            rounds: 0,
        }
    }

    pub fn limit(&self, bounds: Adaptive) -> f32 {
        self.limit.min(bounds.max as f32).max(bounds.min as f32)
    }

    /// After a request has timed out. The upstream may still be working on it, so there is more
    /// load than can be seen, and a cut may be slow to help.
    pub fn after_timeout(self) -> Self {
        Self {
            first_cut: None,
            is_confirmed: true,
            ..self
        }
    }

    /// The standard error of a round's latency.
    pub fn error(&self, replies: &Moments) -> f32 {
        libm::sqrtf(replies.variance().max(self.variance) / replies.count as f32)
    }

    /// Whether the round is slow beyond doubt, however few its replies.
    pub fn is_alarming(&self, round: &Round) -> bool {
        let at_least = round.replies.mean.latency - 4.0 * self.error(&round.replies);
        self.baseline
            .is_some_and(|it| at_least > it + tolerance(self.variance))
    }

    /// Whether failures have stopped and the limit that they left is plainly too low.
    pub fn is_recovering(&self, round: &Round) -> bool {
        let at_least = round.replies.mean.latency - 2.0 * self.error(&round.replies);
        matches!(self.reason, Move::Failures | Move::Recovering)
            && round.reached_limit
            && self
                .baseline
                .is_none_or(|it| at_least < it + TOLERANCE / 2.0)
    }

    /// The next setting, or `None` if there should be no limit.
    pub fn after(mut self, round: &Round, bounds: Adaptive) -> Option<Self> {
        let (limit, replies) = (self.limit(bounds), &round.replies);
        self.variance += 0.3 * (replies.variance() - self.variance);
        let at_most = replies.mean.latency + 2.0 * self.error(replies);
        if self.is_recovering(round) {
            self.baseline.get_or_insert(at_most);
            return Some(self.moved(2.0 * limit, Move::Recovering));
        }

        let first_cut = self.first_cut.take();
        let helped = first_cut.and_then(|first| followed(first, replies));
        if !self.is_confirmed && helped == Some(false) {
            return None;
        }
        self.is_confirmed |= helped == Some(true);

        let mut baseline = self.baseline.unwrap_or(at_most);
        let was_checking = self.reason == Move::CheckingBaseline;
        let fell = baseline - at_most;
        if fell > 0.0 && (was_checking || !round.reached_limit) {
            baseline = at_most;
        } else if was_checking {
            baseline += 0.5 * (replies.mean.latency - baseline).max(0.0);
        }
        self.baseline = Some(baseline);
        if !round.reached_limit {
            return Some(self.moved(limit, Move::Healthy));
        }
        if was_checking && fell > 0.1 {
            // It was learned under load, and may be lower still.
            return Some(self.moved(limit * 0.7, Move::CheckingBaseline));
        }

        let rise = replies.mean.latency - baseline;
        let tolerance = tolerance(self.variance);
        // Behind uneven work, a little more load delays the quick requests many times over.
        let scale = libm::expf((tolerance - rise) / (1.0 + 0.5 * self.variance.min(3.0)));
        // Only while latency is near its target and callers are being refused anyway.
        let is_near = rise > tolerance / 2.0 && rise < tolerance + 2.0 * self.error(replies);
        if is_near && self.is_confirmed {
            self.rounds = self.rounds.wrapping_add(1);
            // More often at first, since the baseline was measured in a hurry.
            if matches!(self.rounds, 1 | 4 | 10) || self.rounds.is_multiple_of(ROUNDS_PER_CHECK) {
                return Some(self.moved(limit * 0.65, Move::CheckingBaseline));
            }
        }
        if rise > tolerance {
            return Some(self.cut(replies, first_cut, scale, bounds));
        }
        Some(self.moved(limit * scale.min(2.0), Move::RoomToGrow))
    }

    fn cut(
        mut self,
        replies: &Moments,
        first: Option<Point>,
        scale: f32,
        bounds: Adaptive,
    ) -> Self {
        let (limit, here) = (self.limit(bounds), replies.mean);
        // If latency has risen since, the upstream is still changing and the test starts again.
        let first =
            first.filter(|first| here.latency < first.latency + 0.1 + 2.0 * replies.error());
        let helped = first.and_then(|first| followed(first, replies));
        if helped == Some(false) || limit <= bounds.min as f32 {
            (self.baseline, self.is_bypassed) = (Some(here.latency), false);
            let restored = first.map_or(limit, |first| libm::expf(first.load).max(limit));
            return self.moved(2.0 * restored, Move::NewBaseline);
        }
        self.first_cut = first.filter(|_| helped.is_none()).or(Some(here));
        let load = libm::expf(here.load).min(limit);
        self.moved(load * scale.max(DEEPEST_CUT), Move::LatencyRose)
    }

    fn moved(self, limit: f32, reason: Move) -> Self {
        Self {
            limit,
            reason,
            ..self
        }
    }
}

/// Work of uneven length needs a longer queue to keep the upstream busy.
fn tolerance(variance: f32) -> f32 {
    TOLERANCE + 0.25 * libm::sqrtf(variance).min(1.5)
}

pub(super) fn is_overdue(latency: f32, baseline: f32) -> bool {
    latency > baseline + TOLERANCE
}

/// Whether latency has followed the load down, once that has fallen enough to tell.
fn followed(from: Point, replies: &Moments) -> Option<bool> {
    let load_fell = from.load - replies.mean.load;
    let latency_fell = from.latency - replies.mean.latency;
    (load_fell > 0.35 + 2.0 * replies.error()).then_some(latency_fell >= 0.3 * load_fell)
}
