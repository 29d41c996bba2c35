//! Waiting. A request waits in its own worker, but the order of service is the whole proxy's. A
//! waiter has spent nothing: when its turn may have come, the whole decision is made again.

mod local;
mod queues;
mod shared;

pub(crate) use self::local::QueueEntry;
pub(crate) use self::queues::{Due, Queues};
pub(crate) use self::shared::{Place, Rank};
