//! libFuzzer's entry point, for the target that `WEIR_FUZZ` names. `cargo xtask fuzz` builds it.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    weir_fuzz::target(&std::env::var("WEIR_FUZZ").unwrap_or_default())
        .expect("WEIR_FUZZ names a target")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
