//! What a machine's clocks read at a given time into the run.

use weir_core::{Instant, Now};
use weir_policy::Span;

use crate::Dice;
use crate::distribution::micros;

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

    /// Another machine's: it booted at another time, and its wall clock is off by up to `skew`.
    pub fn of_machine(skew: Span, dice: &mut Dice) -> Self {
        let boot = Self::TRUE.boot + Span::millis(dice.below(1_000_000_000).into());
        Self {
            boot,
            wall: START + micros(2.0 * dice.unit() * skew.0 as f64) - skew,
        }
    }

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
