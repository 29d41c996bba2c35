//! Every decision that Weir makes. The filter, the playground and the simulator are adapters around
//! one [`Limiter`], which is why a rehearsal predicts what Envoy will do.
//!
//! The host supplies the time, a seed and a [`Store`]. It reports events through the limiter's
//! `handle_*` methods, and after each one carries out what [`Limiter::poll_action`] yields.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod deadline;
mod fleet;
mod kind;
pub mod ledger;
mod limiter;
mod matching;
mod meter;
mod observe;
mod queue;
mod reply;
mod request;
mod response;
mod roster;
mod rules;
mod secret;
mod spread;
mod state;
mod store;
mod time;
mod verdict;

pub use kind::{Circuit, Control, Move};
pub use limiter::{Limiter, Setup};
pub use meter::json::{Framing, JsonPaths, JsonScanner};
pub use observe::{Stat, StatKind, report};
pub use reply::{HeaderEdit, Reply};
pub use request::{Attribute, Headers, PlainRequest, PlainResponse, Request};
pub use store::{EntryId, MemoryStore, Store, Version};
pub use time::{Instant, Now};
pub use verdict::{
    Action, Admission, Decision, End, Outcome, Reason, Refusal, Retry, Settled, Standing,
};
