//! The ledger's rules, as pure functions on the core's algorithms. A service reads a record and
//! its store's time, [applies](Draft::apply) proxies' items, commits by compare-and-set, and only
//! then answers.
//!
//! The ledger holds no policy, since each item carries its limit's terms.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod attempts;
mod blocks;
mod catalog;
mod credits;
mod draft;
mod histogram;
mod idempotency;
mod leases;
mod lending;
mod lows;
mod members;
mod memory;
mod notices;
mod period;
mod record;
mod terms;
mod version_1;

pub use blocks::Block;
pub use catalog::StoredCatalog;
pub use draft::{Draft, RecordError, Write, figures};
pub use idempotency::{IdempotencyKey, Outcome};
pub use memory::MemoryLedger;
pub use notices::{CLAIM, Notice};
pub use period::Period;
pub use record::{Change, ClosedWindow, DEFAULT_HISTORY, Figures, PeriodUsage};
