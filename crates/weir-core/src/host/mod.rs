//! What every host of a limiter has in common.
//!
//! A [`Worker`] passes events to its limiter and carries out the resulting actions on a [`Host`],
//! such as Envoy. A [`Proxy`] is a host in virtual time, for the simulator, replay and the playground.

mod event_queue;
mod proxy;
#[cfg(test)]
mod tests;
mod worker;

pub use event_queue::{EventQueue, NEVER};
pub use proxy::{Clock, Proxy, ProxyEvent, WorkerId};
pub use worker::{Host, Worker};
