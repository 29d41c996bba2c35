//! The control law of an adaptive limit, as a pure function that gives its reason.
//!
//! Once an upstream is saturated, latency grows in step with requests in flight (Little's law). So
//! the limit that gives a target latency is the present load scaled by target ÷ measured, and the
//! target is a fixed multiple of the unloaded latency, the baseline. Latencies here are logarithms.

use serde::{Deserialize, Serialize};
use weir_policy::Adaptive;

use super::control::Move;

/// The target: ln 1.35. Enough queueing to keep the upstream busy, little enough to go unnoticed.
const TOLERANCE: f64 = 0.3;
/// How much further latency must rise, once over the target, to show a queue building.
const CLIMB: f64 = 0.15;
/// How many rounds latency stays put before it is the new baseline.
const PLATEAU_ROUNDS: u8 = 10;
/// Below this share of failures, cutting the limit would turn away more work than it saves.
const FAILURE_SHARE: f64 = 1.0 / 3.0;
/// The part of the way to the measured latency that the baseline creeps in a healthy round.
const CREEP: f64 = 0.01;
/// How many rounds of shedding pass between checks of the baseline.
const ROUNDS_PER_CHECK: u8 = 25;

/// The replies to requests admitted under one limit.
pub(super) struct Round {
    pub replies: f64,
    pub log_latency: f64,
    /// The standard error of `log_latency`.
    pub error: f64,
    pub failure_share: f64,
    /// The mean at admission.
    pub in_flight: f64,
    /// At its end, which tells of the latency still to come.
    pub in_flight_now: f64,
    pub reached_limit: bool,
}

impl Round {
    /// The standard deviation of `log_latency`.
    pub fn spread(&self) -> f64 {
        self.error * libm::sqrt(self.replies)
    }
}

/// Where a run of cuts began, to tell whether they help.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct FirstCut {
    log_latency: f64,
    in_flight: f64,
}

/// Where latency passed the target while the limit was not reached, and for how long it has stayed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Plateau {
    log_latency: f64,
    rounds: u8,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Governor {
    /// At first there is none, so that healthy traffic is never refused while learning.
    limit: Option<f64>,
    baseline: Option<f64>,
    first_cut: Option<FirstCut>,
    plateau: Option<Plateau>,
    rounds_to_check: u8,
    pub last_move: Move,
}

impl Governor {
    pub fn limit(&self, bounds: Adaptive) -> f64 {
        self.limit
            .unwrap_or(f64::MAX)
            .min(bounds.max.into())
            .max(bounds.min.into())
    }

    pub fn is_overdue(&self, log_latency: f64) -> bool {
        self.baseline
            .is_none_or(|baseline| log_latency > baseline + TOLERANCE)
    }

    /// A few instant replies, such as cache hits, must not pass for a fall in everyone's latency.
    pub fn clamp(&self, log_latency: f64) -> f64 {
        self.baseline
            .map_or(log_latency, |baseline| log_latency.max(baseline - 1.5))
    }

    pub fn has_baseline(&self) -> bool {
        self.baseline.is_some()
    }

    /// Whether the round is bad beyond doubt, however few its replies.
    pub fn is_alarming(&self, round: &Round) -> bool {
        let at_least = round.log_latency - 4.0 * round.error;
        let slow = self.has_baseline()
            && self.is_overdue(at_least)
            && self.plateau.is_none_or(|it| at_least > it.log_latency);
        slow || round.failure_share > 2.0 * FAILURE_SHARE
    }

    /// Whether failures have stopped and the limit that they left is plainly too low.
    pub fn is_recovering(&self, round: &Round) -> bool {
        let at_least = round.log_latency - 2.0 * round.error;
        matches!(self.last_move, Move::Failures | Move::Recovering)
            && round.reached_limit
            && round.failure_share <= FAILURE_SHARE
            && self
                .baseline
                .is_none_or(|baseline| at_least < baseline + TOLERANCE / 2.0)
    }

    pub fn after(mut self, round: &Round, bounds: Adaptive) -> Self {
        let limit = self.limit(bounds);
        let (first_cut, plateau) = (self.first_cut.take(), self.plateau.take());
        if round.failure_share > FAILURE_SHARE {
            let kept = ((1.0 - round.failure_share) / (1.0 - FAILURE_SHARE)).max(0.5);
            return self.moved(round.in_flight.min(limit) * kept, Move::Failures);
        }

        if self.is_recovering(round) {
            return self.moved(2.0 * limit, Move::Recovering);
        }

        let at_most = round.log_latency + 2.0 * round.error;
        let mut baseline = self.baseline.unwrap_or(at_most);
        let was_checking = self.last_move == Move::CheckingBaseline;
        let fell = baseline - at_most;
        if fell > 0.0 && (was_checking || !round.reached_limit) {
            baseline = at_most;
        }
        self.baseline = Some(baseline);
        if was_checking && fell > 0.1 && round.reached_limit {
            // It was learned under load, and may be lower still.
            return self.moved(limit * 0.7, Move::CheckingBaseline);
        }

        let rise = round.log_latency - baseline;
        // Work of uneven length needs a longer queue to keep the upstream busy.
        let tolerance = TOLERANCE + 0.15 * round.spread().min(1.0);
        let scale = libm::exp(tolerance - rise);
        let plateau = plateau.unwrap_or(Plateau {
            log_latency: at_most,
            rounds: 0,
        });
        // An upstream that cannot keep up gets slower and slower. While nobody is being refused,
        // latency that has risen and stays put is more likely a change in the work.
        let is_climbing = round.log_latency - 2.0 * round.error > plateau.log_latency + CLIMB
            || round.in_flight_now > 1.5 * round.in_flight + 10.0;
        if rise > tolerance && (round.reached_limit || is_climbing) {
            return self.cut(round, first_cut, scale, bounds);
        }
        if !round.reached_limit {
            self.baseline = Some(baseline + CREEP * rise);
            if rise > tolerance && plateau.rounds >= PLATEAU_ROUNDS {
                self.baseline = Some(round.log_latency);
            } else if rise > tolerance {
                self.plateau = Some(Plateau {
                    rounds: plateau.rounds + 1,
                    ..plateau
                });
            }
            return self.moved(limit * 1.1 + 1.0, Move::Healthy);
        }
        // Only while latency shows a queue and callers are being refused anyway.
        if rise > TOLERANCE / 2.0 {
            if self.rounds_to_check == 0 {
                self.rounds_to_check = ROUNDS_PER_CHECK;
                return self.moved(limit * libm::exp(-rise) * 0.8, Move::CheckingBaseline);
            }
            self.rounds_to_check -= 1;
        }
        self.moved(limit * scale.min(2.0), Move::RoomToGrow)
    }

    fn cut(mut self, round: &Round, first: Option<FirstCut>, scale: f64, bounds: Adaptive) -> Self {
        let limit = self.limit(bounds);
        let first =
            first.filter(|first| round.log_latency < first.log_latency + 0.1 + 2.0 * round.error);
        let helped = first.and_then(|first| first.helped(round));
        if helped == Some(false) || limit <= f64::from(bounds.min) {
            self.baseline = Some(round.log_latency);
            let restored = first.map_or(limit, |first| first.in_flight.max(limit));
            return self.moved(2.0 * restored, Move::NewBaseline);
        }
        let here = FirstCut {
            log_latency: round.log_latency,
            in_flight: round.in_flight,
        };
        self.first_cut = first.filter(|_| helped.is_none()).or(Some(here));
        self.moved(
            round.in_flight.min(limit) * scale.max(0.125),
            Move::LatencyRose,
        )
    }

    fn moved(self, limit: f64, last_move: Move) -> Self {
        Self {
            limit: Some(limit),
            last_move,
            ..self
        }
    }
}

impl FirstCut {
    /// Whether latency has followed the load down, once that has fallen enough to tell. If it has
    /// not, queueing is not its cause.
    fn helped(&self, round: &Round) -> Option<bool> {
        let load_fell = libm::log(self.in_flight / round.in_flight);
        let latency_fell = self.log_latency - round.log_latency;
        (load_fell > 0.35 + 2.0 * round.error).then_some(latency_fell >= 0.3 * load_fell)
    }
}
