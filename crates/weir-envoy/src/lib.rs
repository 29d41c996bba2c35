//! Weir as an Envoy filter, written once for the Wasm filter and the native module.
//!
//! A host implements [`Envoy`] and [`StreamCalls`]. It keeps a [`Plugin`] for each configuration
//! and worker and a [`Stream`] for each request, passes Envoy's callbacks to their `handle_*`
//! methods, and does what the returned [`Flow`] says.

#![forbid(unsafe_code)]
#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing
)]

mod actions;
mod calls;
mod clock;
mod edits;
mod flow;
mod ledger;
pub mod metadata;
pub mod native;
mod plugin;
mod request;
mod settings;
mod stats;
mod stream;

pub use calls::{Body, Call, CallReply, Envoy, LogLevel, Map, StatName, StreamCalls};
pub use flow::{Flow, LocalReply, Phase};
pub use plugin::Plugin;
pub use settings::{REPORT_FILTER, Settings};
pub use stream::Stream;
