//! A circuit breaker: stops calling an upstream that is failing, then tries it with a few probes.
//! Failures that are one caller's own open a circuit for that caller alone.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Breaker as Settings, Span};

use super::algorithm::{
    Algorithm, Demand, Env, Follows, Observation, Origin, Receipt, Traits, Wait,
};
use super::backoff::BLIND_GAP;
use super::circuit::CircuitState;
use super::control::Control;
use super::outliers::{Blame, Outliers, TRACKING_SHARE};
use super::tally::{Slices, Tally};
use crate::response::Health;
use crate::time::Instant;

type Window = Slices<8>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Breaker {
    state: CircuitState,
    window: Window,
    newest_slice: Instant,
    outliers: Option<Box<Outliers>>,
}

impl Breaker {
    /// The circuit to report.
    fn shown(&self) -> &CircuitState {
        let sole = self.outliers.as_deref().and_then(Outliers::sole_circuit);
        sole.filter(|_| self.state.is_closed())
            .unwrap_or(&self.state)
    }

    fn count(&mut self, settings: &Settings, origin: Origin, tally: Tally, now: Instant) {
        self.window.add(tally);
        let total = self.window.total();
        if tally.failures > 0 && total.reaches(settings.failure_ratio * TRACKING_SHARE) {
            self.outliers.get_or_insert_with(|| Outliers::starting(now));
        }
        let Some(outliers) = &mut self.outliers else {
            return;
        };
        outliers.record(origin, tally, now);
        if tally.failures == 0 {
            return;
        }
        match outliers.blame(settings, origin) {
            Blame::Upstream if total.trips(settings) => {
                self.state.trip(total, now);
                self.window = Window::default();
                outliers.absolve();
            }
            Blame::Caller(culprit) if total.trips(settings) => outliers.stop(&culprit, total, now),
            Blame::Caller(culprit) => {
                // A caller's successes are counted only from its first failure.
                let is_known = now >= culprit.since + settings.window;
                if culprit.is_evading || (is_known && culprit.tally.trips(settings)) {
                    outliers.stop(&culprit, culprit.tally, now);
                }
            }
            Blame::Upstream | Blame::Nobody => {}
        }
    }
}

/// The epoch of the whole circuit, and the name of a stopped caller's probe or else zero.
fn unpack(receipt: Receipt) -> (u8, u16) {
    ((receipt.mark >> 16) as u8, receipt.mark as u16)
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
        let expired = Window::expired(&mut self.newest_slice, settings.window, env.now);
        self.window.shift(expired);
        self.state.advance(settings.open_for, env.now);
        Outliers::advance(&mut self.outliers, settings, env.now);
    }

    fn capacity(&self, _: &Settings) -> Amount {
        Amount::ONE
    }

    fn used(&self, _: &Settings, _: &Env<'_>) -> Amount {
        Amount::units(self.shown().is_refusing().into())
    }

    fn wait(&self, settings: &Settings, env: &Env<'_>, demand: &Demand) -> Wait {
        let own = self
            .outliers
            .as_ref()
            .map(|it| it.wait(settings, demand.origin, env.now));
        match (
            self.state.wait(settings.open_for, env.now),
            own.unwrap_or_default(),
        ) {
            (Wait::Exact(all), Wait::Exact(own)) => Wait::Exact(all.max(own)),
            (Wait::None, own) | (_, own @ Wait::Exact(_)) => own,
            (all, _) => all,
        }
    }

    fn spend(&mut self, _: &Settings, env: &Env<'_>, demand: &Demand) -> u64 {
        let probe = self
            .outliers
            .as_mut()
            .map_or(0, |it| it.admit(demand.origin, env.now));
        // A stopped caller's failure would say nothing of the upstream.
        if probe == 0 {
            self.state.admit(env.now);
        }
        u64::from(self.state.epoch) << 16 | u64::from(probe)
    }

    fn settle(&mut self, _: &Settings, _: &Env<'_>, receipt: Receipt, _: Amount, _: Amount) {
        match (unpack(receipt), &mut self.outliers) {
            ((epoch, 0), _) if epoch == self.state.epoch => self.state.release_probe(),
            ((_, probe @ 1..), Some(outliers)) => outliers.release_probe(probe),
            _ => {}
        }
    }

    fn observe(
        &mut self,
        settings: &Settings,
        env: &Env<'_>,
        receipt: Receipt,
        seen: &Observation,
    ) {
        let slow = settings.slow.is_some_and(|slow| seen.latency > slow);
        let is_spoiled = seen.health == Health::Spoiled;
        if !is_spoiled {
            self.settle(settings, env, receipt, Amount::ONE, Amount::ZERO);
        }
        // Callers must not be able to open the circuit for others by hanging up. A slow reply that
        // is then spoiled has been counted as a failure already.
        if (seen.health == Health::Abandoned && !slow) || (is_spoiled && slow) {
            return;
        }
        let failed = slow || is_spoiled || seen.health == Health::Failed;
        match (unpack(receipt), &mut self.outliers) {
            ((_, probe @ 1..), Some(outliers)) => {
                let has_closed = outliers.judge_probe(probe, failed, env.now);
                if has_closed {
                    self.window = Window::default();
                }
            }
            ((epoch, 0), _) if epoch == self.state.epoch && self.state.is_closed() => {
                let tally = Tally {
                    requests: (!is_spoiled).into(),
                    failures: failed.into(),
                };
                self.count(settings, seen.origin, tally, env.now);
            }
            ((epoch, 0), _) if epoch == self.state.epoch => self.state.judge_probe(failed, env.now),
            _ => {}
        }
    }

    fn gap(&self, _: &Settings, _: Amount) -> Span {
        BLIND_GAP
    }

    fn idle_at(&self, settings: &Settings, _: &Env<'_>) -> Instant {
        let own = Some(&self.state).filter(|it| !it.is_closed());
        let circuits = self.outliers.iter().flat_map(|it| it.stopped()).chain(own);
        let times = circuits.map(|it| it.idle_at(settings.open_for));
        times.fold(self.newest_slice + settings.window, Instant::max)
    }

    fn control(&self) -> Option<Control> {
        Some(Control::Breaker(self.shown().circuit))
    }

    fn explain(&self) -> Option<String> {
        let own = self.shown().circuit.to_string();
        Some(match &self.outliers {
            Some(outliers) => outliers.explain(own),
            None => own,
        })
    }

    fn is_pinned(&self, _: &Settings, _: &Env<'_>) -> bool {
        let mut circuits = self.outliers.iter().flat_map(|it| it.stopped());
        self.state.circuit.is_open() || circuits.any(|it| it.circuit.is_open())
    }
}
