//! The clocks of the simulated machines.

use weir_core::Instant;
use weir_core::host::Clock;
use weir_policy::Span;

use crate::distribution::micros;
use crate::rng::Rng;

/// A run starts at midnight UTC on 1 January 2026, so every window starts with it.
const START: Span = Span::secs(1_767_225_600);
/// Hosts have been up a while before they see traffic.
const UPTIME: Span = Span::secs(3600);

/// The clock of the ledger and the upstream.
pub(crate) const TRUE_CLOCK: Clock = Clock {
    monotonic: Instant(UPTIME.0),
    wall: START,
};

/// A proxy's clock: it booted at a random time, and its wall clock is off by up to `skew`.
pub(crate) fn skewed_clock(skew: Span, rng: &mut Rng) -> Clock {
    Clock {
        monotonic: TRUE_CLOCK.monotonic + Span::millis(rng.below(1_000_000_000).into()),
        wall: START + micros(2.0 * rng.unit() * skew.0 as f64) - skew,
    }
}
