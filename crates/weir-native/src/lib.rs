//! Weir as a dynamic module for Envoy. This crate only translates between that ABI and `weir-envoy`.
//!
//! It runs in Envoy's own process, so no panic leaves a hook, and all `unsafe` is in [`abi`].

#![cfg(target_os = "linux")]
#![deny(
    unsafe_code,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing
)]

#[allow(unsafe_code)]
mod abi;
mod config;
mod host;
mod stream;
mod stream_calls;

abi::export_hooks!(config::Config, stream::Stream<'static>);
