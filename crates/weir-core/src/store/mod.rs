//! Where budgets are kept: typed cells, changed in transactions.
//!
//! [`MemoryCells`] keeps them in sharded memory and changes them in place. [`Pages`] encodes them
//! into shared data, for workers that have no memory in common.

mod encoded;
mod memory;
mod page;
mod pages;
mod shard;
mod transaction;

pub use self::memory::MemoryCells;
pub use self::pages::Pages;
pub(crate) use self::transaction::LimitNames;
pub use self::transaction::{CellStore, Layout, NoRoom, Slot, Transaction};
pub use crate::budget::Cell;
pub use crate::kind::Env;
pub use crate::shared::{EntryId, MemoryData, Shared, SharedData, Version};
