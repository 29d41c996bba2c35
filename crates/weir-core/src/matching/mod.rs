//! Which limits a request falls under, and who its caller is.

mod address;
mod conditions;
mod facts;
mod glob;
mod index;
mod label;
mod overrides;
mod pairs;
mod path;
mod preflight;
mod quote;
mod reading;

pub(crate) use self::facts::Facts;
pub(crate) use self::index::PathIndex;
pub use self::label::{KeyValue, read_label};
pub(crate) use self::overrides::{Chosen, OverrideIndex};
pub(crate) use self::preflight::is_preflight;
pub(crate) use self::reading::Reading;
