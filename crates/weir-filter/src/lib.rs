//! Weir inside Envoy. This crate only translates: host callbacks become the core's events, and the
//! core's actions become host calls.
//!
//! A panic kills the worker's VM and fails every later request, and the SDK panics readily, so all
//! values from the host are taken as bytes and each header map is read only in its own phase.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing
)]

mod attributes;
mod headers;
mod host;
mod ledger;
mod plugin;
mod root;
mod shared_data;
mod stats;
mod stream;
mod system;

use proxy_wasm::types::LogLevel;

#[global_allocator]
static ALLOCATOR: weir_alloc::Recycling = weir_alloc::Recycling;

proxy_wasm::main! {{
    // Installs the hook that sends a panic's message to Envoy's log.
    proxy_wasm::set_log_level(LogLevel::Warn);
    proxy_wasm::set_root_context(|id| Box::new(root::Root::new(id)));
}}
