//! The thresholds that a caller has reached. A notice is committed with the spending that caused it,
//! and stays in the record until it is delivered and its window has ended.

use serde::{Deserialize, Serialize};
use weir_core::Instant;
use weir_core::wire::Notify;
use weir_policy::{Amount, Span};

/// A ledger that has claimed a notice has this long to post it before another may.
pub const CLAIM: Span = Span::secs(10);
const LONGEST_PAUSE: Span = Span::secs(3600);
const GIVE_UP_AFTER: Span = Span::secs(3 * 86_400);
const MAX_NOTICES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub policy: String,
    pub limit: String,
    pub threshold: f64,
    /// The window's name, and its end since the Unix epoch.
    pub window: u64,
    pub resets: Span,
    pub used: Amount,
    pub allowance: Amount,
    /// Since the Unix epoch.
    pub at: Instant,
    attempts: u32,
    /// When it may next be posted; `None` once it has been delivered.
    due: Option<Instant>,
}

/// How a fixed window stands after a report.
pub(crate) struct Level {
    pub window: u64,
    pub resets: Span,
    pub used: Amount,
    pub allowance: Amount,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Notices(Vec<Notice>);

impl Notices {
    /// Says whether a threshold has been reached for the first time in the window.
    pub fn raise(&mut self, notify: &Notify, level: &Level, now: Instant) -> bool {
        let before = self.0.len();
        for &threshold in &notify.thresholds {
            let is_reached = level.used.0 as f64 >= (threshold * level.allowance.0 as f64).round();
            let is_same = |it: &Notice| it.window == level.window && it.threshold == threshold;
            if is_reached && self.0.len() < MAX_NOTICES && !self.0.iter().any(is_same) {
                self.0.push(Notice {
                    policy: notify.policy.clone(),
                    limit: notify.limit.clone(),
                    threshold,
                    window: level.window,
                    resets: level.resets,
                    used: level.used,
                    allowance: level.allowance,
                    at: now,
                    attempts: 0,
                    due: Some(now),
                });
            }
        }
        self.0.len() > before
    }

    /// They are posted in order, so that 100% never arrives before 80%.
    fn first_pending(&mut self) -> Option<&mut Notice> {
        self.0.iter_mut().find(|notice| notice.due.is_some())
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0.iter().find_map(|notice| notice.due)
    }

    pub fn claim(&mut self, now: Instant) -> Option<Notice> {
        let notice = self.first_pending().filter(|it| it.due <= Some(now))?;
        (notice.due, notice.attempts) = (Some(now + CLAIM), notice.attempts + 1);
        Some(notice.clone())
    }

    pub fn record_attempt(&mut self, posted: &Notice, was_delivered: bool, now: Instant) {
        let is_posted =
            |it: &&mut Notice| (it.window, it.threshold) == (posted.window, posted.threshold);
        if let Some(notice) = self.first_pending().filter(is_posted) {
            let pause = (Span::SECOND * (1 << notice.attempts.min(20).saturating_sub(1)))
                .min(LONGEST_PAUSE);
            notice.due = (!was_delivered).then_some(now + pause);
        }
    }

    pub fn prune(&mut self, window: u64, now: Instant) {
        for notice in self.0.iter_mut().filter(|it| it.at + GIVE_UP_AFTER <= now) {
            notice.due = None;
        }
        self.0.retain(|it| it.due.is_some() || it.window == window);
    }

    pub fn expires(&self) -> Instant {
        let last = self.0.iter().rfind(|notice| notice.due.is_some());
        last.map(|it| it.at + GIVE_UP_AFTER).unwrap_or_default()
    }
}
