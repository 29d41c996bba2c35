//! The outcome behind a picture. Journeys are most of it, so they are handed over one at a time.

use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_sim::outcome::{Ending, Journey, Outcome};

use super::Flow;

#[wasm_bindgen]
impl Flow {
    pub fn outcome(&self) -> Result<Ts<Outcome>, JsError> {
        Ok(self.traffic.outcome.into_ts()?)
    }

    pub fn outcome_without_journeys(&mut self) -> Result<Ts<Outcome>, JsError> {
        let journeys = std::mem::take(&mut self.traffic.outcome.journeys);
        let outcome = self.outcome();
        self.traffic.outcome.journeys = journeys;
        outcome
    }

    pub fn journey(&self, index: usize) -> Result<Option<Ts<Journey>>, JsError> {
        Ok(self
            .traffic
            .outcome
            .journeys
            .get(index)
            .map(Journey::into_ts)
            .transpose()?)
    }

    /// The index of the journey that has this place in this group, if it was sampled.
    pub fn find(&self, group: usize, number: f64) -> Option<usize> {
        let mut journeys = self.traffic.outcome.journeys.iter();
        journeys.position(|journey| (journey.group, journey.number) == (group, number as u64))
    }

    /// The index of a journey that began near `time`: one that met trouble, if any did.
    pub fn nearest(&self, time: f64) -> Option<usize> {
        let journeys = self.traffic.outcome.journeys.iter().enumerate();
        let ranked = journeys.filter_map(|(index, journey)| {
            let first = journey.attempts.first()?;
            let is_smooth = first.ending.is_none_or(|ending| ending == Ending::Served);
            // The bits of a float that is not negative sort as it does.
            Some((is_smooth, (first.sent_at - time).abs().to_bits(), index))
        });
        ranked.min().map(|(.., index)| index)
    }
}
