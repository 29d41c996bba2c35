//! Every decision that Weir makes. The filter, the playground and the simulator are adapters around
//! one [`Limiter`], which is why a rehearsal predicts what Envoy will do.
//!
//! The host supplies the time, a seed and a [store]. It reports events through the limiter's
//! `handle_*` methods, and after each one carries out what [`Limiter::poll_action`] yields.
//! [`host`] has that loop.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admission;
mod blocks;
mod body;
mod budget;
mod claim;
mod client;
mod deadline;
mod decide;
mod digest;
mod encoding;
mod fine;
mod held_bodies;
pub mod host;
pub mod jobs;
mod json;
pub mod kind;
mod lease;
mod limiter;
mod llm;
mod matching;
mod meter;
mod metrics;
mod proxy_only;
mod queue;
mod reason;
mod refusal;
mod reply;
mod request;
mod response;
mod rules;
mod shared;
pub mod store;
mod time;
pub mod wire;
mod workers;

pub use admission::{Admission, End, Settled};
pub use body::BodyFault;
pub use claim::{LimitStatus, Verdict};
pub use digest::DigestKey;
pub use held_bodies::BodyNeed;
pub use kind::{Circuit, Control, Move};
pub use limiter::{Action, Decision, Explanation, Limiter, OverrideExplanation, Setup};
pub use matching::{KeyValue, read_label};
pub use meter::{Framing, JsonPaths, JsonScanner};
pub use metrics::{Stat, StatKind, report};
pub use reason::Reason;
pub use refusal::{Refusal, Retry};
pub use reply::{HeaderEdit, Reply};
pub use request::{
    Attribute, Body, BodyReading, Headers, PlainRequest, PlainResponse, Request, is_upgrade,
};
pub use store::MemoryCells;
pub use time::{Instant, Now};
