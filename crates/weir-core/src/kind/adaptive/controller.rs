//! Chooses an adaptive limit. There is none below `max` until the [detector](super::detector) finds
//! a queue or requests fail. Then replies are gathered into rounds, and the [law](super::law) turns
//! each round into the next limit, until the limit goes unused.

use serde::{Deserialize, Serialize};
use weir_policy::{Adaptive, Span};

use super::detector::Detector;
use super::law::{self, FAILURE_SHARE, Round, Setting};
use super::moments::Point;
use crate::kind::control::Move;
use crate::time::Instant;

const FEWEST_REPLIES: f32 = 20.0;
const MOST_REPLIES: f32 = 500.0;
/// A round goes on until its latency is known to about this share.
const PRECISION: f32 = 0.08;
/// A failure that takes three times the baseline is taken for a timeout. This is its logarithm.
const TIMEOUT: f32 = 1.1;

/// What the controller notes of a request at its admission.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    /// Counting the request itself.
    pub in_flight: u32,
    pub cohort: u16,
}

/// The outcome of an admitted request.
#[derive(Clone, Copy)]
pub(super) struct Reply {
    pub stamp: Stamp,
    pub now: Instant,
    /// Zero if it is not known.
    pub latency: Span,
    pub failed: bool,
    /// Those still in flight.
    pub in_flight: u32,
}

/// A run of replies in which many have failed. It is empty while few do.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Failures {
    admitted: u32,
    replies: u32,
    failed: u32,
}

impl Failures {
    /// Returns the share that fail, once it is too high beyond doubt.
    fn count(&mut self, reply: &Reply, is_timeout: bool, fewest: f32) -> Option<f32> {
        if self.failed == 0 {
            self.admitted = reply.in_flight.saturating_add(1);
        }
        if is_timeout {
            self.admitted = 0;
        }
        self.replies = self.replies.saturating_add(1);
        self.failed = self.failed.saturating_add(reply.failed.into());
        let share = self.failed as f32 / self.replies as f32;
        // Other failures may come back much sooner than the successes that were admitted with them.
        let total = self.replies.max(self.admitted) as f32;
        let excess = self.failed as f32 - FAILURE_SHARE * total;
        let is_sure =
            self.replies as f32 >= fewest && excess > (1.5 * libm::sqrtf(total)).min(0.5 * total);
        if is_sure || share <= FAILURE_SHARE {
            *self = Self::default();
        }
        is_sure.then_some(share)
    }
}

/// A limit that is in force.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Limiting {
    setting: Setting,
    round: Round,
    /// The requests admitted under this setting. Replies to others are left out.
    cohort: u16,
    began: Instant,
    /// The first replies of a cohort are its quick ones, so they too are left out, until this many
    /// earlier ones have come. Some of those may be long polls, so that has a deadline.
    awaited: u32,
    awaited_until: Instant,
    last_reached: Instant,
    /// Of the last round.
    latency: Span,
}

impl Limiting {
    fn new(setting: Setting, last_cohort: u16, latency: Span, reply: &Reply) -> Self {
        Self {
            setting,
            round: Round::default(),
            cohort: last_cohort.wrapping_add(1),
            began: reply.now,
            awaited: reply.in_flight / 4 * 3,
            awaited_until: reply.now + latency * 2,
            last_reached: reply.now,
            latency,
        }
    }

    fn is_complete(&self, now: Instant, bounds: Adaptive) -> bool {
        let (limit, replies) = (self.setting.limit(bounds), &self.round.replies);
        let count = replies.count as f32;
        // A shorter round would hold only the quick replies.
        let long_enough = now - self.began >= span(replies.mean.latency) * 2
            && count >= 2.0 * libm::expf(replies.mean.load);
        // Under a low limit replies are scarce, and precision would take minutes.
        let clear = self.setting.error(replies) <= PRECISION
            || count >= MOST_REPLIES.min(FEWEST_REPLIES + 8.0 * limit)
            || self.setting.is_recovering(&self.round);
        count >= fewest_replies(limit)
            && (long_enough && clear || self.setting.is_alarming(&self.round))
    }

    /// When the limit is lifted, if nothing reaches it before then.
    fn expires(&self) -> Instant {
        self.last_reached
            + match self.setting.is_confirmed {
                true => (self.latency * 10).max(Span::secs(2)),
                false => self.latency * 2,
            }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Mode {
    Watching(Detector, Move),
    Limiting(Limiting),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Controller {
    mode: Mode,
    failures: Failures,
}

impl Default for Controller {
    fn default() -> Self {
        Self {
            mode: Mode::Watching(Detector::after(0), Move::Starting),
            failures: Failures::default(),
        }
    }
}

impl Controller {
    pub fn limit(&self, bounds: Adaptive) -> u32 {
        match &self.mode {
            Mode::Watching(..) => bounds.max,
            Mode::Limiting(it) => (it.setting.limit(bounds) + 0.5) as u32,
        }
    }

    pub fn reason(&self) -> Move {
        match &self.mode {
            Mode::Watching(_, reason) => *reason,
            Mode::Limiting(it) => it.setting.reason,
        }
    }

    fn baseline(&self) -> Option<f32> {
        match &self.mode {
            Mode::Watching(detector, _) => detector.usual_latency(),
            Mode::Limiting(it) => it.setting.baseline,
        }
    }

    fn last_cohort(&self) -> u16 {
        match &self.mode {
            Mode::Watching(detector, _) => detector.last_id(),
            Mode::Limiting(it) => it.cohort,
        }
    }

    /// Whether a reply would usually have come by now.
    pub fn is_overdue(&self, latency: Span) -> bool {
        let is_overdue = |baseline| law::is_overdue(log(latency.0), baseline);
        latency > Span::ZERO && self.baseline().is_none_or(is_overdue)
    }

    pub fn advance(&mut self, now: Instant, in_flight: u32, bounds: Adaptive) {
        let limit = self.limit(bounds);
        if let Mode::Limiting(it) = &mut self.mode {
            if in_flight >= limit {
                it.last_reached = now;
            } else if now >= it.expires() {
                self.lift(Move::Healthy);
            }
        }
    }

    fn lift(&mut self, reason: Move) {
        self.mode = Mode::Watching(Detector::after(self.last_cohort()), reason);
    }

    /// Whether many of the latest requests have failed.
    pub fn sees_failures(&self) -> bool {
        self.failures.failed > 1 || self.reason() == Move::Failures
    }

    pub fn is_failure_limit(&self) -> bool {
        matches!(self.reason(), Move::Failures | Move::Recovering)
    }

    /// Undoes what failures did, once they turn out to be one caller's own.
    pub fn forget_failures(&mut self) {
        self.failures = Failures::default();
        if self.is_failure_limit() {
            self.lift(Move::Healthy);
        }
    }

    /// For a request that brings the load to `in_flight`.
    pub fn admit(&mut self, now: Instant, in_flight: u32, bounds: Adaptive) -> Stamp {
        let limit = self.limit(bounds);
        if self.failures.failed > 0 {
            self.failures.admitted = self.failures.admitted.saturating_add(1);
        }
        let cohort = match &mut self.mode {
            Mode::Watching(detector, _) => detector.admit(in_flight),
            Mode::Limiting(it) => {
                if in_flight >= limit {
                    (it.round.reached_limit, it.last_reached) = (true, now);
                }
                it.cohort
            }
        };
        Stamp { in_flight, cohort }
    }

    pub fn observe(&mut self, reply: &Reply, bounds: Adaptive) {
        let is_timeout = reply.failed
            && self
                .baseline()
                .is_some_and(|it| log(reply.latency.0) > it + TIMEOUT);
        if let Mode::Limiting(it) = &mut self.mode
            && reply.stamp.cohort != it.cohort
        {
            it.awaited = it.awaited.saturating_sub(1);
            if is_timeout {
                it.setting = it.setting.after_timeout();
            }
            return;
        }
        let limit = self.limit(bounds) as f32;
        if let Some(share) = self
            .failures
            .count(reply, is_timeout, fewest_replies(limit))
        {
            let failure = Point {
                load: libm::logf((reply.stamp.in_flight.max(reply.in_flight) as f32).min(limit)),
                latency: log(reply.latency.0),
            };
            let setting = Setting::for_failures(share, failure, self.baseline());
            self.impose(setting, reply.latency, reply);
        } else if !reply.failed && (reply.latency > Span::ZERO || self.is_failure_limit()) {
            self.time(reply, bounds);
        }
    }

    fn impose(&mut self, setting: Setting, latency: Span, reply: &Reply) {
        self.mode = Mode::Limiting(Limiting::new(setting, self.last_cohort(), latency, reply));
    }

    fn time(&mut self, reply: &Reply, bounds: Adaptive) {
        let mut point = Point {
            load: log(reply.stamp.in_flight.into()),
            latency: log(reply.latency.0),
        };
        match &mut self.mode {
            Mode::Watching(detector, reason) => {
                if *reason == Move::Starting && detector.usual_latency().is_some() {
                    *reason = Move::Healthy;
                }
                if let Some(queue) = detector.observe(reply.stamp.cohort, point, reply.in_flight) {
                    let slowest = span(queue.latest.latency + 2.0 * libm::sqrtf(queue.variance));
                    self.impose(Setting::for_queue(&queue), slowest, reply);
                }
            }
            Mode::Limiting(it) if it.awaited > 0 && reply.now < it.awaited_until => {}
            Mode::Limiting(it) => {
                // A few instant replies must not pass for a fall in everyone's latency.
                let floor = it.setting.baseline.map_or(0.0, |baseline| baseline - 1.5);
                if it.setting.is_bypassed && point.latency < floor {
                    return;
                }
                point.latency = point.latency.max(floor);
                it.round.replies.add(point);
                if !it.is_complete(reply.now, bounds) {
                    return;
                }
                let Round { replies, .. } = it.round;
                let slowest = span(
                    replies.mean.latency
                        + 2.0 * libm::sqrtf(replies.variance().max(it.setting.variance)),
                );
                match it.setting.after(&it.round, bounds) {
                    // A limit that nothing reached changed nothing, so the cohort goes on.
                    Some(setting) if !it.round.reached_limit => {
                        (it.setting, it.round, it.began) = (setting, Round::default(), reply.now);
                    }
                    Some(setting) => self.impose(setting, slowest, reply),
                    None => self.lift(Move::NewBaseline),
                }
            }
        }
    }
}

fn fewest_replies(limit: f32) -> f32 {
    FEWEST_REPLIES.min(4.0 * limit)
}

fn log(value: u64) -> f32 {
    libm::logf(value.max(1) as f32)
}

fn span(log_latency: f32) -> Span {
    Span(libm::expf(log_latency) as u64)
}
