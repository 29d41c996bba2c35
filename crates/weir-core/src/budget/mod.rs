//! One budget: what a caller has used under a limit, and all else that is remembered of it.

mod cell;
mod reservations;
mod retry;
mod usage;

pub use self::cell::Cell;
pub(crate) use self::retry::{RETRY_MEMORY, Refused, RetrySchedule};
pub(crate) use self::usage::{BudgetTerms, BudgetUsage};
