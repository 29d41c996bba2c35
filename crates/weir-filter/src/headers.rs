//! A whole header map, fetched in one host call and read in place. Asking for headers one by one
//! costs a call each, and would hide a repeated header's second value.

use std::cell::OnceCell;

use proxy_wasm::types::MapType;
use smallvec::SmallVec;
use weir_core::Headers;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    // The SDK's wrapper copies every name and value, and panics on a name that is not UTF-8.
    fn proxy_get_header_map_pairs(map: MapType, data: *mut *mut u8, size: *mut usize) -> u32;
}

/// The map as the host serialises it; empty outside the map's phase.
pub fn fetch(map: MapType) -> Vec<u8> {
    let (mut data, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: on success the host has filled `size` bytes that it got from the SDK's allocator.
    unsafe {
        if proxy_get_header_map_pairs(map, &raw mut data, &raw mut size) != 0 || data.is_null() {
            return Vec::new();
        }
        Vec::from_raw_parts(data, size, size)
    }
}

/// The format is a count, each pair's two lengths, and then the strings, each ending in a zero.
fn pairs(map: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let (count, rest) = map.split_first_chunk().unwrap_or((&[0; 4], &[]));
    let lengths_size = (u32::from_le_bytes(*count) as usize).saturating_mul(8);
    let (lengths, mut strings) = rest.split_at_checked(lengths_size).unwrap_or_default();
    let mut next = move |length: &[u8; 4]| {
        let (string, rest) = strings.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        strings = rest.get(1..)?;
        Some(string)
    };
    let lengths = lengths.as_chunks().0.as_chunks().0;
    lengths
        .iter()
        .map_while(move |[name, value]| Some((next(name)?, next(value)?)))
}

/// For a map that is searched many times.
pub struct Parsed<'a>(SmallVec<[(&'a [u8], &'a [u8]); 24]>);

impl<'a> Parsed<'a> {
    pub fn new(map: &'a [u8]) -> Self {
        Self(pairs(map).collect())
    }
}

impl Headers for Parsed<'_> {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter().copied()
    }
}

/// For a map that is seldom read at all.
pub struct Lazy {
    map: MapType,
    fetched: OnceCell<Vec<u8>>,
}

impl Lazy {
    pub fn new(map: MapType) -> Self {
        Self {
            map,
            fetched: OnceCell::new(),
        }
    }
}

impl Headers for Lazy {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        pairs(self.fetched.get_or_init(|| fetch(self.map)))
    }
}
