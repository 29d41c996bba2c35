//! Envoy's shared data as the core's store.

use proxy_wasm::hostcalls;
use weir_core::store::{EntryId, Pages, SharedData, Version};

pub type Cells = Pages<EnvoyData>;
pub type Limiter = weir_core::Limiter<Cells>;

/// Matches no entry, so a write with it can only create one. Zero would overwrite blindly.
const IF_ABSENT: u32 = u32::MAX;

#[derive(Clone)]
pub struct EnvoyData;

impl SharedData for EnvoyData {
    fn read(&self, entry: EntryId) -> (Vec<u8>, Version) {
        let (value, version) = with_name(entry, hostcalls::get_shared_data).unwrap_or_default();
        (value.unwrap_or_default(), version)
    }

    fn swap(&self, entry: EntryId, expected: Version, bytes: &[u8]) -> bool {
        let version = Some(expected.unwrap_or(IF_ABSENT));
        with_name(entry, |name| {
            hostcalls::set_shared_data(name, Some(bytes), version)
        })
        .is_ok()
    }
}

/// Other plugins may share the namespace, hence the prefix. The name is short enough for Envoy to
/// hold without allocating.
fn with_name<R>(entry: EntryId, call: impl FnOnce(&str) -> R) -> R {
    let mut name = *b"weir/..........";
    let mut bits = entry.0;
    for letter in name.iter_mut().skip(5) {
        *letter = (bits & 0x7f) as u8;
        bits >>= 7;
    }
    call(str::from_utf8(&name).unwrap_or_default())
}
