//! Waiting. A request waits in its own worker's [`Room`], but the order of service is the whole
//! proxy's, kept in each limit's shared [`Lines`].

mod lines;
mod room;

pub(crate) use self::lines::{Joined, Lines, Place, Rank};
pub(crate) use self::room::{Room, Spot, Waiter};
