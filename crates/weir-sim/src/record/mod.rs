//! What is kept as a run goes on. None of it grows with the number of attempts.

mod counters;
mod journeys;
mod timeline;
mod warnings;

pub(crate) use counters::Counters;
pub(crate) use journeys::{JourneyRef, Journeys};
pub(crate) use timeline::{Flows, GroupFlows, Levels, Timeline};
pub(crate) use warnings::warnings;
