//! The part of Envoy's ABI for dynamic modules that Weir uses, behind safe types.

mod config;
mod filter;
pub mod hooks;
mod raw;

use std::time::Duration;

pub use self::config::{ConfigHandle, ConfigScheduler, concurrency};
pub use self::filter::{Filter, Scheduler};
pub(crate) use self::hooks::export_hooks;
pub use self::raw::{BodyType, Buffer, Header, MapType};

pub fn log(level: u32, message: &str) {
    // SAFETY: Envoy only reads the message, during the call.
    unsafe { raw::log(level, message.into()) }
}

/// `Instant` would take twice the instructions.
#[inline]
pub fn monotonic_time() -> Duration {
    let mut time = std::mem::MaybeUninit::zeroed();
    // SAFETY: the call writes only its result, for which zeros are valid too.
    let time = unsafe {
        libc::clock_gettime(libc::CLOCK_MONOTONIC, time.as_mut_ptr());
        time.assume_init()
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32 % 1_000_000_000)
}
