//! A whole header map, fetched in one host call and read in place. Asking for headers one by one
//! costs a call each, and would hide a repeated header's second value.

use std::cell::OnceCell;

use smallvec::SmallVec;
use weir_core::Headers;

use crate::abi::{self, MapType};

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

pub fn serialise<'a>(pairs: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone) -> Vec<u8> {
    let strings = pairs.flat_map(<[_; 2]>::from);
    let mut map = Vec::with_capacity(512);
    map.extend((strings.clone().count() as u32 / 2).to_le_bytes());
    for string in strings.clone() {
        map.extend((string.len() as u32).to_le_bytes());
    }
    for string in strings {
        map.extend_from_slice(string);
        map.push(0);
    }
    map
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
        pairs(self.fetched.get_or_init(|| abi::header_map(self.map)))
    }
}
