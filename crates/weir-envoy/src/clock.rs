//! Both clocks, mostly for the price of one.

use weir_core::Now;
use weir_policy::Span;

use crate::calls::Envoy;

/// How late a step of the wall clock may be noticed.
const WALL_INTERVAL: Span = Span::millis(100);

/// Unless the wall clock is adjusted, the two clocks advance together, so most readings need only the monotonic one.
#[derive(Default)]
pub struct Clock {
    /// The last time that both clocks were read.
    both_read: Option<Now>,
    /// What [`Self::now`] last returned.
    pub latest: Now,
}

impl Clock {
    pub fn now<E: Envoy>(&mut self) -> Now {
        let monotonic = E::monotonic_time();
        self.latest = match self.both_read {
            Some(then) if monotonic - then.monotonic < WALL_INTERVAL => Now {
                monotonic,
                wall: then.wall + (monotonic - then.monotonic),
            },
            // In this order, a pause between the two makes windows end late, never early.
            _ => *self.both_read.insert(Now {
                wall: E::wall_time(),
                monotonic: E::monotonic_time(),
            }),
        };
        self.latest
    }
}
