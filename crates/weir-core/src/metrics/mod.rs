//! Limits that people can see. Each worker counts in private, which keeps the hot path off the
//! store, and adds its counts to the proxy's a few times a second.

mod counts;
mod levels;
mod log;
pub mod report;
mod retries;
mod totals;
mod worker;

pub(crate) use self::levels::Sources;
pub(crate) use self::log::{log_refusal, log_shadow};
pub(crate) use self::worker::Metrics;
pub use self::worker::{Stat, StatKind};
