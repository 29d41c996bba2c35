//! `weir usage`, `grant`, `reset`, `block`, `unblock` and `digest`: clients of the ledger's admin calls.

mod caller;
pub mod changes;
pub mod digest;
mod jobs;
mod text;
pub mod usage;

pub use self::caller::CallerArgs;
