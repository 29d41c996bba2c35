//! A circuit breaker: stops calling an upstream that is failing, then tries it with a few probes.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span};

use super::algorithm::{Algorithm, Demand, Env, Follows, Observation, Receipt, Traits, Wait};
use super::backoff::BLIND_GAP;
use super::control::{Circuit, Control};
use crate::response::Health;
use crate::time::Instant;

type Settings = weir_policy::Breaker;

const SLICES: usize = 8;
/// How many probes must succeed before the circuit closes.
const PROBES: u8 = 3;
/// How long a circuit that is not closed is remembered without traffic.
const MEMORY: Span = Span::secs(600);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Slice {
    requests: u32,
    failures: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Breaker {
    circuit: Circuit,
    /// Counts changes of circuit, so that a slow reply is not taken for a probe's.
    epoch: u64,
    /// When the circuit opened, or the last probe left.
    since: Instant,
    probes_sent: u8,
    probes_passed: u8,
    /// Newest first.
    slices: [Slice; SLICES],
    newest_slice: Instant,
}

impl Breaker {
    fn enter(&mut self, circuit: Circuit, now: Instant) {
        *self = Self {
            circuit,
            epoch: self.epoch.wrapping_add(1),
            since: now,
            newest_slice: now,
            ..Self::default()
        };
    }

    fn count(&mut self, settings: &Settings, requests: u32, failures: u32, now: Instant) {
        let [newest, ..] = &mut self.slices;
        newest.requests = newest.requests.saturating_add(requests);
        newest.failures = newest.failures.saturating_add(failures);
        let total =
            |part: fn(&Slice) -> u32| self.slices.iter().map(part).fold(0, u32::saturating_add);
        let (requests, failures) = (total(|slice| slice.requests), total(|slice| slice.failures));
        if failures > 0
            && requests >= settings.min_requests
            && f64::from(failures) / f64::from(requests) >= settings.failure_ratio
        {
            self.enter(Circuit::Tripped { failures, requests }, now);
        }
    }

    fn is_refusing(&self) -> bool {
        self.circuit.is_open() || self.probes_sent >= PROBES
    }
}

impl Algorithm for Breaker {
    type Terms = Settings;

    fn traits(_: &Settings) -> Traits {
        Traits {
            follows: Follows::Health,
            ..Traits::default()
        }
    }

    fn unused(_: &Settings) -> Self {
        Self::default()
    }

    fn advance(&mut self, settings: &Settings, env: &Env<'_>) {
        let now = env.now;
        let width = (settings.window.0 / SLICES as u64).max(1);
        let passed = (now - self.newest_slice).0 / width;
        self.newest_slice = self.newest_slice + Span(passed * width);
        let expired = passed.min(SLICES as u64) as usize;
        self.slices.rotate_right(expired);
        self.slices
            .iter_mut()
            .take(expired)
            .for_each(|slice| *slice = Slice::default());

        if now >= self.since + settings.open_for {
            if self.circuit.is_open() {
                self.enter(Circuit::Probing, now);
            }
            // A probe that has not reported by now may never do so.
            self.probes_sent = self.probes_passed;
        }
    }

    fn capacity(&self, _: &Settings) -> Amount {
        Amount::ONE
    }

    fn used(&self, _: &Settings, _: &Env<'_>) -> Amount {
        Amount::units(self.is_refusing().into())
    }

    fn wait(&self, settings: &Settings, env: &Env<'_>, _: &Demand) -> Wait {
        match self.is_refusing() {
            true if self.circuit.is_open() => {
                Wait::Exact((self.since + settings.open_for) - env.now)
            }
            true => Wait::Estimate(None),
            false => Wait::None,
        }
    }

    fn spend(&mut self, _: &Settings, env: &Env<'_>, _: &Demand) -> u64 {
        if self.circuit == Circuit::Probing {
            self.probes_sent += 1;
            self.since = env.now;
        }
        self.epoch
    }

    fn settle(&mut self, _: &Settings, _: &Env<'_>, receipt: Receipt, _: Amount, _: Amount) {
        if receipt.mark == self.epoch {
            self.probes_sent = self.probes_sent.saturating_sub(1).max(self.probes_passed);
        }
    }

    fn observe(
        &mut self,
        settings: &Settings,
        env: &Env<'_>,
        receipt: Receipt,
        seen: &Observation,
    ) {
        if receipt.mark != self.epoch {
            return;
        }
        let slow = settings.slow.is_some_and(|slow| seen.latency > slow);
        let failed = slow || matches!(seen.health, Health::Failed | Health::Spoiled);
        match (self.circuit, seen.health) {
            // Callers must not be able to open the circuit for others by hanging up.
            (_, Health::Abandoned) if !slow => {
                self.settle(settings, env, receipt, Amount::ONE, Amount::ZERO)
            }
            // A slow reply has been counted as a failure already.
            (_, Health::Spoiled) if slow => {}
            (Circuit::Closed, Health::Spoiled) => self.count(settings, 0, 1, env.now),
            (Circuit::Closed, _) => self.count(settings, 1, failed.into(), env.now),
            _ if failed => self.enter(Circuit::ProbeFailed, env.now),
            _ if self.probes_passed >= PROBES - 1 => self.enter(Circuit::Closed, env.now),
            _ => self.probes_passed += 1,
        }
    }

    fn gap(&self, _: &Settings, _: Amount) -> Span {
        BLIND_GAP
    }

    fn idle_at(&self, settings: &Settings, _: &Env<'_>) -> Instant {
        match self.circuit {
            Circuit::Closed => self.newest_slice + settings.window,
            _ => self.since + settings.open_for + MEMORY,
        }
    }

    fn control(&self) -> Option<Control> {
        Some(Control::Breaker(self.circuit))
    }

    fn is_pinned(&self, _: &Settings, _: &Env<'_>) -> bool {
        self.circuit.is_open()
    }
}
