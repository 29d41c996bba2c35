//! Envoy's shared data as the core's store.

use weir_core::store::{EntryId, SharedData, Version};

use crate::abi;

/// Matches no entry, so a write with it can only create one. Zero would overwrite blindly.
const IF_ABSENT: u32 = u32::MAX;

#[derive(Clone)]
pub struct EnvoyData;

impl SharedData for EnvoyData {
    fn read(&self, entry: EntryId) -> (Vec<u8>, Version) {
        let (value, version) = abi::shared_data(&name(entry));
        (value, (version != 0).then_some(version))
    }

    fn swap(&self, entry: EntryId, expected: Version, bytes: &[u8]) -> bool {
        abi::set_shared_data(&name(entry), bytes, expected.unwrap_or(IF_ABSENT))
    }
}

/// Other plugins may share the namespace, hence the prefix. The name is short enough for Envoy to
/// hold without allocating.
fn name(entry: EntryId) -> [u8; 15] {
    let mut name = *b"weir/..........";
    let mut bits = entry.0;
    for letter in name.iter_mut().skip(5) {
        *letter = (bits & 0x7f) as u8;
        bits >>= 7;
    }
    name
}
