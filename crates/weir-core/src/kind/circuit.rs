//! One circuit: closed, open for a time, and then tried with a few probes.

use serde::{Deserialize, Serialize};
use weir_policy::Span;

use super::algorithm::Wait;
use super::control::Circuit;
use super::tally::Tally;
use crate::time::Instant;

/// How many probes must succeed before the circuit closes.
const PROBES: u8 = 3;
/// How long a circuit that is not closed is remembered without traffic.
const MEMORY: Span = Span::secs(600);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct CircuitState {
    pub circuit: Circuit,
    /// Counts changes of circuit, so that a slow reply is not taken for a probe's.
    pub epoch: u8,
    /// When the circuit last changed, or the last probe left.
    pub since: Instant,
    probes_out: u8,
    probes_passed: u8,
}

impl CircuitState {
    pub fn closed(now: Instant) -> Self {
        Self {
            since: now,
            ..Self::default()
        }
    }

    fn enter(&mut self, circuit: Circuit, now: Instant) {
        *self = Self {
            circuit,
            epoch: self.epoch.wrapping_add(1),
            ..Self::closed(now)
        };
    }

    pub fn trip(&mut self, Tally { requests, failures }: Tally, now: Instant) {
        self.enter(Circuit::Tripped { failures, requests }, now);
    }

    pub fn advance(&mut self, open_for: Span, now: Instant) {
        if now >= self.since + open_for {
            if self.circuit.is_open() {
                self.enter(Circuit::Probing, now);
            }
            // A probe that has not reported by now may never do so.
            self.probes_out = 0;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.circuit == Circuit::Closed
    }

    pub fn is_refusing(&self) -> bool {
        self.circuit.is_open() || self.probes_out.saturating_add(self.probes_passed) >= PROBES
    }

    pub fn wait(&self, open_for: Span, now: Instant) -> Wait {
        match self.is_refusing() {
            true if self.circuit.is_open() => Wait::Exact((self.since + open_for) - now),
            true => Wait::Estimate(None),
            false => Wait::None,
        }
    }

    pub fn admit(&mut self, now: Instant) {
        if self.circuit == Circuit::Probing {
            (self.probes_out, self.since) = (self.probes_out.saturating_add(1), now);
        }
    }

    /// A probe has ended, or was never sent.
    pub fn release_probe(&mut self) {
        self.probes_out = self.probes_out.saturating_sub(1);
    }

    pub fn judge_probe(&mut self, failed: bool, now: Instant) {
        if failed {
            self.enter(Circuit::ProbeFailed, now);
        } else if self.probes_passed >= PROBES - 1 {
            self.enter(Circuit::Closed, now);
        } else {
            self.probes_passed += 1;
        }
    }

    /// When a circuit that is not closed may be forgotten.
    pub fn idle_at(&self, open_for: Span) -> Instant {
        self.since + open_for + MEMORY
    }
}
