//! Clocks, entropy and the environment. The proxy-wasm ABI has only a wall clock, but its hosts also
//! offer these parts of WASI.

use weir_core::{Instant, Now};
use weir_policy::Span;

/// How late a step of the wall clock may be noticed.
const WALL_INTERVAL: Span = Span::millis(100);

/// Unless the wall clock is adjusted, the two clocks advance together, so most readings need only the monotonic one.
#[derive(Default)]
pub struct Clock {
    /// The last time that both clocks were read.
    both_read: Option<Now>,
    /// What [`Self::now`] last returned.
    pub latest: Now,
}

impl Clock {
    pub fn now(&mut self) -> Now {
        // SAFETY: the call writes only its own result.
        let micros = |clock| unsafe { wasi::clock_time_get(clock, 0) }.unwrap_or_default() / 1000;
        let read_monotonic = || Instant(micros(wasi::CLOCKID_MONOTONIC));
        let monotonic = read_monotonic();
        self.latest = match self.both_read {
            Some(then) if monotonic - then.monotonic < WALL_INTERVAL => Now {
                monotonic,
                wall: then.wall + (monotonic - then.monotonic),
            },
            // In this order, a pause between the two makes windows end late, never early.
            _ => *self.both_read.insert(Now {
                wall: Span(micros(wasi::CLOCKID_REALTIME)),
                monotonic: read_monotonic(),
            }),
        };
        self.latest
    }
}

pub fn random() -> Option<u128> {
    let mut bytes = [0; 16];
    // SAFETY: the pointer and length are those of `bytes`.
    unsafe { wasi::random_get(bytes.as_mut_ptr(), bytes.len()) }.ok()?;
    Some(u128::from_le_bytes(bytes))
}

/// A variable of the VM's environment, unless it is empty.
pub fn variable(name: &str) -> Option<Vec<u8>> {
    // SAFETY: the call writes only its own result.
    let (count, size) = unsafe { wasi::environ_sizes_get() }.ok()?;
    let (mut starts, mut text) = (vec![std::ptr::null_mut(); count], vec![0; size]);
    // SAFETY: the buffers have the sizes that the host asked for.
    unsafe { wasi::environ_get(starts.as_mut_ptr(), text.as_mut_ptr()) }.ok()?;
    let mut entries = text.split(|&byte| byte == 0);
    let value =
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    (!value.is_empty()).then(|| value.to_vec())
}
