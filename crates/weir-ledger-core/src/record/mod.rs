//! One budget's record.

mod budget;
mod changes;
mod figures;

pub(crate) use self::budget::Record;
pub use self::budget::{ClosedWindow, DEFAULT_HISTORY};
pub use self::changes::Change;
pub use self::figures::{Figures, PeriodUsage};
