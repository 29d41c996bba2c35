//! Original demand: when a group makes its requests, who makes each, and what it costs.

use weir_policy::{Amount, Rate, Span};

use super::sessions::OpenSessions;
use crate::distribution::{Distribution, micros};
use crate::rng::Rng;
use crate::scenario::{Arrivals, Group};
use crate::template::Placeholders;
use weir_core::host::NEVER;

/// A request, which may take several attempts.
#[derive(Clone, Copy, Debug)]
pub struct RequestInfo {
    /// An index into the scenario's groups.
    pub group: usize,
    /// Its place among the group's requests, from 0.
    pub number: u64,
    /// From 1.
    pub caller: u32,
    pub cost: Amount,
    /// Seeds all its later random draws, and decides whether it is among the sampled journeys.
    pub seed: u64,
}

impl RequestInfo {
    pub(crate) fn placeholders(&self) -> Placeholders {
        Placeholders {
            caller: self.caller,
            request: self.number,
            cost: self.cost,
        }
    }
}

pub(super) struct Demand {
    timing: Rng,
    content: Rng,
    made: u64,
    scheduled: u64,
    /// Where a Poisson process of rate 1 has got to. Each pattern stretches it into time.
    poisson: f64,
    /// The rate of steady or Poisson arrivals, in each microsecond.
    per_micro: f64,
    in_turn: u32,
    sessions: OpenSessions,
    constant_cost: Option<Amount>,
}

impl Demand {
    pub fn new(seed: u64, group: &Group) -> Self {
        let mut rng = Rng::named(seed, &group.name);
        let (timing, content) = (rng.fork(), rng.fork());
        Self {
            timing,
            content,
            made: 0,
            scheduled: 0,
            poisson: 0.0,
            per_micro: match group.arrivals {
                Arrivals::Steady(rate) | Arrivals::Poisson(rate) => per_micro(rate),
                _ => 0.0,
            },
            in_turn: 0,
            sessions: OpenSessions::default(),
            constant_cost: match group.cost {
                Distribution::Constant(cost) => Amount::from_f64(cost),
                _ => None,
            },
        }
    }

    /// The time of the next request. In a closed loop, it is of a caller who is free from `now`.
    pub fn next_time(&mut self, group: &Group, now: Span) -> Option<Span> {
        let index = self.scheduled;
        self.scheduled += 1;
        let mut position = |at_random: bool| {
            if !at_random {
                return index as f64;
            }
            self.poisson += self.timing.exponential();
            self.poisson
        };
        let offset = match &group.arrivals {
            Arrivals::Steady(_) => at_rate(position(false), self.per_micro),
            Arrivals::Poisson(_) => at_rate(position(true), self.per_micro),
            Arrivals::Ramp { from, to, poisson } => {
                on_ramp(position(*poisson), *from, *to, group.stop - group.start)
            }
            Arrivals::Burst { size, over, every } => {
                let (burst, place) = (index / u64::from(*size), index % u64::from(*size));
                every.unwrap_or(NEVER) * burst
                    + micros(over.0 as f64 * place as f64 / f64::from(*size))
            }
            // `stop` ends new sessions, and those under way go on.
            Arrivals::Sessions(shape) => {
                return self.sessions.next_time(group, shape, &mut self.timing);
            }
            Arrivals::ClosedLoop { think } => {
                (now - group.start) + micros(think.draw(&mut self.timing))
            }
        };
        Some(group.start + offset).filter(|at| *at < group.stop)
    }

    /// `caller` is known only in a closed loop.
    pub fn next_request(
        &mut self,
        index: usize,
        group: &Group,
        caller: Option<u32>,
    ) -> RequestInfo {
        // One draw for each request, so that changing its cost does not change the next one.
        let mut rng = self.content.fork();
        let seed = rng.bits();
        let chosen = self.choose_caller(group, &mut rng);
        let cost = self
            .constant_cost
            .unwrap_or_else(|| amount(group.cost.draw(&mut rng)));
        self.made += 1;
        RequestInfo {
            group: index,
            number: self.made - 1,
            caller: caller.unwrap_or(chosen),
            cost,
            seed,
        }
    }

    fn choose_caller(&mut self, group: &Group, rng: &mut Rng) -> u32 {
        match (group.skew, &group.arrivals) {
            (_, Arrivals::Sessions(_)) => self.sessions.callers.pop_front().unwrap_or(1),
            (Some(skew), _) => power_law(rng.unit(), skew, group.count),
            (None, Arrivals::Poisson(_) | Arrivals::Ramp { poisson: true, .. }) => {
                rng.below(group.count) + 1
            }
            (None, _) => {
                self.in_turn = if self.in_turn == group.count {
                    1
                } else {
                    self.in_turn + 1
                };
                self.in_turn
            }
        }
    }
}

/// To three decimal places, as a reply might state it.
fn amount(cost: f64) -> Amount {
    (Amount((cost * 1e3 + 0.5) as u64) * 1000).min(Amount::MAX)
}

fn per_micro(rate: Rate) -> f64 {
    rate.amount.as_f64() / rate.period.0 as f64
}

fn at_rate(position: f64, per_micro: f64) -> Span {
    if per_micro == 0.0 {
        NEVER
    } else {
        micros(position / per_micro)
    }
}

/// Solves `position = from × t + slope × t² / 2`, in a form that also holds with no slope.
fn on_ramp(position: f64, from: Rate, to: Rate, length: Span) -> Span {
    let (from, to, length) = (per_micro(from), per_micro(to), length.0 as f64);
    if position >= (from + to) / 2.0 * length {
        return NEVER;
    }
    let rate_there = (from * from + 2.0 * (to - from) / length * position)
        .max(0.0)
        .sqrt();
    micros(2.0 * position / (from + rate_there).max(f64::MIN_POSITIVE))
}

/// Inverts the density `x^-skew` between ½ and `count` + ½, which is close to Zipf's law.
fn power_law(unit: f64, skew: f64, count: u32) -> u32 {
    let (range, exponent) = (2.0 * f64::from(count) + 1.0, 1.0 - skew);
    let scale = if exponent.abs() < 1e-9 {
        libm::pow(range, unit)
    } else {
        libm::pow(
            1.0 + unit * (libm::pow(range, exponent) - 1.0),
            1.0 / exponent,
        )
    };
    ((0.5 * scale + 0.5) as u32).clamp(1, count)
}
