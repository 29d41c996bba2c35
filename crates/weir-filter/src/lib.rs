//! Weir as a proxy-wasm filter. This crate only translates between that ABI and `weir-envoy`.
//!
//! A panic kills the worker's VM and fails every later request, so all values from the host are
//! taken as bytes.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing
)]

mod abi;
mod callbacks;
mod headers;
mod host;
mod metadata;
mod shared_data;
mod stream_calls;
mod system;
mod vm;

#[global_allocator]
static ALLOCATOR: weir_alloc::Recycling = weir_alloc::Recycling;
