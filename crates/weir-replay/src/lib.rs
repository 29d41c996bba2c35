//! Plays access logs through the real limiter, to show whom a policy would refuse.
//!
//! A [`LogReader`] turns bytes into a [`Log`] in order of time; a [`Replay`] plays that. Both work
//! in steps that the caller paces, and neither opens a file, so they also run in a browser.

mod entry;
mod error;
mod export;
mod format;
mod log;
mod mapping;
mod play;
mod producers;
mod read;
pub mod report;
mod slots;
mod sort;
mod suggest;
mod task;

pub use error::{Error, Result};
pub use log::Log;
pub use mapping::{Decimal, Format, Mapping};
pub use play::{Options, Replay};
pub use read::LogReader;
pub use report::Report;
pub use sort::Spill;
pub use suggest::{SuggestOptions, Suggester, Suggestion};
pub use task::{Step, Task};
