//! What the live proxy tells the page.

use serde::{Deserialize, Serialize};
use tsify::Tsify;
use weir_sim::outcome::{Check, LimitVerdict, Reply};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Held,
    InFlight,
    Answered,
    Refused,
}

/// A request as far as it has got. Times are in seconds.
#[derive(Clone, Debug, Serialize, Deserialize, Tsify)]
pub struct Exchange {
    /// From 1.
    pub id: u32,
    pub sent_at: f64,
    /// Such as `GET /search`.
    pub request: String,
    pub phase: Phase,
    pub waited: f64,
    pub why: String,
    pub checks: Vec<Check>,
    /// The names of the limits in force when it was sent; `checks` index into them.
    pub limits: Vec<String>,
    pub reply: Option<Reply>,
}

#[derive(Default, Serialize, Deserialize, Tsify)]
pub struct Updates {
    /// Each change to an exchange since the last update, in order.
    pub changed: Vec<Exchange>,
    /// Since the proxy started.
    pub admitted: u32,
    pub refused: u32,
    /// Each limit that has had a say.
    pub limits: Vec<LimitTotals>,
}

#[derive(Default, Serialize, Deserialize, Tsify)]
pub struct LimitTotals {
    pub name: String,
    pub admitted: u32,
    /// For a shadow, those that it would have refused.
    pub refused: u32,
}

impl Updates {
    /// Counts a verdict as Envoy's stats do.
    pub(super) fn count(&mut self, exchange: &Exchange) {
        let is_admitted = exchange.phase != Phase::Refused;
        self.admitted += u32::from(is_admitted);
        self.refused += u32::from(!is_admitted);
        for check in &exchange.checks {
            let name = &exchange.limits[check.limit];
            let known = self.limits.iter().position(|it| it.name == *name);
            let index = known.unwrap_or_else(|| {
                self.limits.push(LimitTotals {
                    name: name.clone(),
                    ..LimitTotals::default()
                });
                self.limits.len() - 1
            });
            let totals = &mut self.limits[index];
            match (check.verdict, is_admitted) {
                (LimitVerdict::Refuses, _) | (LimitVerdict::WouldRefuse, true) => {
                    totals.refused += 1
                }
                (_, true) => totals.admitted += 1,
                (_, false) => {}
            }
        }
    }
}

#[derive(Serialize, Deserialize, Tsify)]
pub struct Budget {
    pub name: String,
    /// As a policy spells it.
    pub kind: String,
    pub shadow: bool,
    pub capacity: f64,
    pub remaining: f64,
}
