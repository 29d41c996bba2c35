//! What is kept as a run goes on. None of it grows with the number of attempts.

mod journeys;
mod tally;
mod timeline;
mod warnings;

pub(crate) use journeys::{Journeys, Note};
pub(crate) use tally::Tally;
pub(crate) use timeline::{Flows, GroupFlows, Levels, Timeline};
pub(crate) use warnings::warnings;
