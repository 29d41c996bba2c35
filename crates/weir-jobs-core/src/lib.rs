//! The life of a job in the ledger, as steps in a transaction on any store.
//!
//! Each queue has at most one job on offer: its first, sent to a proxy with a ticket. The proxy
//! uses up the ticket just before the job goes upstream, and the next job is then offered. So jobs
//! start in order, an offer can be repeated safely, and only a started job can be in doubt.

mod backup;
mod memory;
mod queues;
mod record;
mod running;
mod store;

pub use memory::MemoryStore;
pub use queues::{Queues, Submitted};
pub use record::{Queue, Totals};
pub use running::{LEASE, Offer, Outcome, Standing};
pub use store::{Changes, Entry, Error, Index, Key, Result, Source};
