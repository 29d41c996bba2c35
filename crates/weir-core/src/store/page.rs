//! A page: one shared entry that holds many cells back to back. A request decodes only its own.
//!
//! Each cell is its key (7 bytes), its body's length (1), its limit (4), its expiry in seconds (4)
//! and the body, with numbers in little-endian order. A long body is padded, so that one byte can
//! give its length.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::transaction::is_live;
use crate::digest::CALLER_BITS;
use crate::shared::{EntryId, SharedData, Version};
use crate::time::Instant;

const HEADER: usize = 16;
/// Lengths above this are counted in blocks.
const LONGEST_EXACT: usize = 160;
const BLOCK: usize = 64;
const LIMIT: Range<usize> = 8..12;
const EXPIRY: Range<usize> = 12..16;
/// After this many searches, an index pays for itself.
const MOST_SEARCHES: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CellId {
    pub key: u64,
    pub limit: u32,
}

pub(super) struct StoredCell<'a> {
    pub id: CellId,
    pub body: &'a [u8],
    pub expiry: u32,
    start: usize,
}

impl<'a> StoredCell<'a> {
    #[inline]
    fn at(bytes: &'a [u8], start: usize) -> Option<Self> {
        let (key, rest) = bytes.get(start..)?.split_first_chunk()?;
        let (limit, rest) = rest.split_first_chunk()?;
        let (expiry, rest) = rest.split_first_chunk()?;
        let (key, length) = (u64::from_le_bytes(*key) & CALLER_BITS, usize::from(key[7]));
        Some(Self {
            id: CellId {
                key,
                limit: u32::from_le_bytes(*limit),
            },
            body: rest.get(..padded_length(length))?,
            expiry: u32::from_le_bytes(*expiry),
            start,
        })
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + HEADER + self.body.len()
    }
}

/// For a request that matches many limits, so that its time stays linear in their number.
#[derive(Default)]
struct Index {
    starts: FxHashMap<CellId, usize>,
    live_by_limit: FxHashMap<u32, u32>,
}

#[derive(Default)]
pub(super) struct Page {
    entry: EntryId,
    version: Version,
    bytes: Vec<u8>,
    has_changed: bool,
    /// Whether expired cells are to be dropped when it is written.
    has_grown: bool,
    /// Where the last cell found ends. A request's next cell usually starts there.
    cursor: usize,
    searches: u32,
    index: Option<Box<Index>>,
}

impl Page {
    pub fn load(data: &impl SharedData, entry: EntryId) -> Self {
        let (bytes, version) = data.read(entry);
        Self {
            entry,
            version,
            bytes,
            ..Self::default()
        }
    }

    pub fn exists(&self) -> bool {
        self.version.is_some()
    }

    /// A new entry with some of this one's cells.
    pub fn split_off(mut self, entry: EntryId, keep: impl Fn(CellId) -> bool) -> Self {
        self.retain(|cell| keep(cell.id));
        Self {
            entry,
            bytes: self.bytes,
            ..Self::default()
        }
    }

    /// Writes the page if it has changed; false after a conflict.
    pub fn commit(&mut self, data: &impl SharedData, now: Instant) -> bool {
        if self.has_grown {
            self.retain(|cell| is_live(cell.expiry, now));
        }
        !self.has_changed || data.swap(self.entry, self.version, &self.bytes)
    }

    pub fn cells(&self) -> impl Iterator<Item = StoredCell<'_>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            StoredCell::at(&self.bytes, start).inspect(|cell| start = cell.range().end)
        })
    }

    /// Counts a search, and gives the index once there have been many.
    fn index(&mut self, now: Instant) -> Option<&Index> {
        self.searches += 1;
        if self.searches > MOST_SEARCHES && self.index.is_none() {
            let mut index = Index::default();
            for cell in self.cells() {
                index.starts.insert(cell.id, cell.start);
                *index.live_by_limit.entry(cell.id.limit).or_default() +=
                    u32::from(is_live(cell.expiry, now));
            }
            self.index = Some(Box::new(index));
        }
        self.index.as_deref()
    }

    pub fn find(&mut self, id: CellId, now: Instant) -> Option<StoredCell<'_>> {
        let start = match StoredCell::at(&self.bytes, self.cursor).filter(|cell| cell.id == id) {
            Some(next) => next.start,
            None => match self.index(now) {
                Some(index) => *index.starts.get(&id)?,
                None => self.cells().find(|cell| cell.id == id)?.start,
            },
        };
        StoredCell::at(&self.bytes, start).inspect(|cell| self.cursor = cell.range().end)
    }

    /// As it was when loaded, or later.
    pub fn count_live(&mut self, limit: u32, now: Instant) -> u32 {
        match self.index(now) {
            Some(index) => index.live_by_limit.get(&limit).copied().unwrap_or_default(),
            None => self
                .cells()
                .filter(|cell| cell.id.limit == limit && is_live(cell.expiry, now))
                .count() as u32,
        }
    }

    /// Says whether the body fitted in the place of the old one.
    pub fn overwrite(&mut self, old: Range<usize>, expiry: u32, body: &[u8]) -> bool {
        let (cell, expiry) = (&mut self.bytes[old], expiry.to_le_bytes());
        let fits = cell.len() == HEADER + padded_length(length_code(body.len()));
        if fits && (cell[EXPIRY] != expiry || !cell[HEADER..].starts_with(body)) {
            cell[EXPIRY].copy_from_slice(&expiry);
            cell[HEADER..HEADER + body.len()].copy_from_slice(body);
            self.has_changed = true;
        }
        fits
    }

    /// Leaves the other cells where they are until the page is written.
    pub fn remove(&mut self, old: Range<usize>) {
        self.bytes[old][LIMIT.start..EXPIRY.end].fill(0);
        (self.has_changed, self.has_grown) = (true, true);
    }

    pub fn push(&mut self, id: CellId, expiry: u32, body: &[u8]) {
        // Only the permits of many hundreds of workers could come to this.
        let Ok(length) = u8::try_from(length_code(body.len())) else {
            return;
        };
        let end = self.bytes.len() + HEADER + padded_length(length.into());
        let header = u128::from(id.key)
            | u128::from(length) << 56
            | u128::from(id.limit) << 64
            | u128::from(expiry) << 96;
        self.bytes.extend_from_slice(&header.to_le_bytes());
        self.bytes.extend_from_slice(body);
        self.bytes.resize(end, 0);
        (self.has_changed, self.has_grown) = (true, true);
    }

    fn retain(&mut self, keep: impl Fn(&StoredCell<'_>) -> bool) {
        let (mut read, mut kept) = (0, 0);
        while let Some(cell) = StoredCell::at(&self.bytes, read) {
            let range = cell.range();
            read = range.end;
            if keep(&cell) {
                if kept != range.start {
                    self.bytes.copy_within(range.clone(), kept);
                }
                kept += range.len();
            }
        }
        self.bytes.truncate(kept);
    }
}

fn length_code(length: usize) -> usize {
    length.min(LONGEST_EXACT) + length.saturating_sub(LONGEST_EXACT).div_ceil(BLOCK)
}

fn padded_length(code: usize) -> usize {
    code + code.saturating_sub(LONGEST_EXACT) * (BLOCK - 1)
}
