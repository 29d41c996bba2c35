//! Reads what a request really cost from its response.

mod documents;
mod events;
mod frames;
mod llm;
mod meters;
mod scanner;
mod usage_filter;

pub(crate) use self::meters::{Measured, MeterSource, Meters, Reservation, log_cost, stated_cost};
pub use self::scanner::{Framing, JsonPaths, JsonScanner};
