//! Clocks, entropy and the environment. The proxy-wasm ABI has only a wall clock, but its hosts also
//! offer these parts of WASI.

pub fn micros(clock: wasi::Clockid) -> u64 {
    // SAFETY: the call writes only its own result.
    unsafe { wasi::clock_time_get(clock, 0) }.unwrap_or_default() / 1000
}

pub fn random() -> Option<u128> {
    let mut bytes = [0; 16];
    // SAFETY: the pointer and length are those of `bytes`.
    unsafe { wasi::random_get(bytes.as_mut_ptr(), bytes.len()) }.ok()?;
    Some(u128::from_le_bytes(bytes))
}

/// A variable of the VM's environment.
pub fn variable(name: &str) -> Option<Vec<u8>> {
    // SAFETY: the call writes only its own result.
    let (count, size) = unsafe { wasi::environ_sizes_get() }.ok()?;
    let (mut starts, mut text) = (vec![std::ptr::null_mut(); count], vec![0; size]);
    // SAFETY: the buffers have the sizes that the host asked for.
    unsafe { wasi::environ_get(starts.as_mut_ptr(), text.as_mut_ptr()) }.ok()?;
    let mut entries = text.split(|&byte| byte == 0);
    let value =
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(value.to_vec())
}
