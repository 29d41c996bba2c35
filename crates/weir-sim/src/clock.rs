//! What a machine's clocks read at a given time into the run.

use weir_core::{Instant, Now};
use weir_policy::Span;

/// A run starts at midnight UTC on 1 January 2026, so every window starts with it.
const START: Span = Span::secs(1_767_225_600);
/// Hosts have been up a while before they see traffic.
const UPTIME: Span = Span::secs(3600);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    boot: Instant,
    wall: Span,
}

impl Clock {
    pub const TRUE: Self = Self {
        boot: Instant(UPTIME.0),
        wall: START,
    };

    pub fn read(&self, time: Span) -> Now {
        Now {
            monotonic: self.boot + time,
            wall: self.wall + time,
        }
    }

    /// The time into the run at which the monotonic clock reads `instant`.
    pub fn when(&self, instant: Instant) -> Span {
        instant - self.boot
    }
}
