//! Some of a limit's cells, in a dense list with an index, so that a key takes under 64 bytes.
//!
//! The first cells stay decoded, which is all of them in most proxies. Later ones are encoded
//! between uses, if that makes them small.

use hashbrown::HashTable;

use super::transaction::is_live;
use crate::budget::Cell;
use crate::time::Instant;

const MOST_DECODED: usize = 1024;
/// What is left of a 48-byte entry.
const ENCODED_BYTES: usize = 35;

enum Entry {
    Decoded {
        expiry: u32,
        key: u64,
        cell: Box<Cell>,
    },
    Encoded {
        bytes: [u8; ENCODED_BYTES],
        expiry: u32,
        key: u64,
    },
}

impl Entry {
    #[inline(always)]
    fn key(&self) -> u64 {
        let (Self::Decoded { key, .. } | Self::Encoded { key, .. }) = self;
        *key
    }

    fn is_live(&self, now: Instant) -> bool {
        let (Self::Decoded { expiry, .. } | Self::Encoded { expiry, .. }) = self;
        is_live(*expiry, now)
    }

    /// `None` if it is as good as new.
    fn read(&self, now: Instant) -> Option<Cell> {
        match self {
            _ if !self.is_live(now) => None,
            Self::Decoded { cell, .. } => Some((**cell).clone()),
            Self::Encoded { bytes, .. } => postcard::from_bytes(bytes).ok(),
        }
    }
}

/// Keys are secret hashes already, but the table wants its top bits filled.
#[inline(always)]
fn hash(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A cell's place stays the same until any cell is removed.
#[derive(Default)]
pub(super) struct Shard {
    entries: Vec<Entry>,
    places: HashTable<u32>,
    /// Saves an allocation for each use of an encoded cell.
    spare: Option<Box<Cell>>,
}

impl Shard {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Without what cells keep on the heap.
    pub fn size(&self) -> usize {
        let decoded = (self.entries.iter()).filter(|it| matches!(it, Entry::Decoded { .. }));
        self.len() * size_of::<Entry>()
            + decoded.count() * size_of::<Cell>()
            + self.places.allocation_size()
    }

    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<usize> {
        let is_own = |place: &u32| self.entries[*place as usize].key() == key;
        Some(*self.places.find(hash(key), is_own)? as usize)
    }

    pub fn key(&self, place: usize) -> u64 {
        self.entries[place].key()
    }

    pub fn read(&self, place: usize, now: Instant) -> Option<Cell> {
        self.entries[place].read(now)
    }

    /// The cell and its expiry, to change in place. [`Self::close`] must follow.
    #[inline(always)]
    #[expect(
        clippy::unreachable,
        reason = "a cell that this process encoded decodes"
    )]
    pub fn open(&mut self, place: usize) -> (&mut Cell, &mut u32) {
        if let Entry::Encoded { .. } = self.entries[place] {
            self.decode(place);
        }
        match &mut self.entries[place] {
            Entry::Decoded { cell, expiry, .. } => (cell, expiry),
            Entry::Encoded { .. } => unreachable!(),
        }
    }

    #[inline(always)]
    pub fn close(&mut self, place: usize) {
        if place >= MOST_DECODED {
            self.encode(place);
        }
    }

    #[inline(never)]
    fn decode(&mut self, place: usize) {
        if let Entry::Encoded { bytes, expiry, key } = self.entries[place]
            && let Ok(cell) = postcard::from_bytes(&bytes)
        {
            let cell = self.boxed(cell);
            self.entries[place] = Entry::Decoded { expiry, key, cell };
        }
    }

    #[inline(never)]
    fn encode(&mut self, place: usize) {
        let (entry, mut bytes) = (&mut self.entries[place], [0; ENCODED_BYTES]);
        if let Entry::Decoded { expiry, key, cell } = &*entry
            && postcard::to_slice(cell, &mut bytes).is_ok()
            && let (expiry, key) = (*expiry, *key)
            && let Entry::Decoded { cell, .. } =
                std::mem::replace(entry, Entry::Encoded { bytes, expiry, key })
        {
            self.spare = Some(cell);
        }
    }

    #[inline(always)]
    fn boxed(&mut self, cell: Cell) -> Box<Cell> {
        match self.spare.take() {
            Some(mut spare) => {
                *spare = cell;
                spare
            }
            None => Box::new(cell),
        }
    }

    /// Makes room for one more, and says how many expired cells that dropped. Key 0 stays.
    pub fn reserve(&mut self, now: Instant) -> usize {
        let before = self.len();
        if before == self.entries.capacity() {
            (self.entries).retain(|entry| entry.key() == 0 || entry.is_live(now));
            // With half of it free, sweeps take constant time for each new key.
            self.entries.reserve(self.len() / 2);
        }
        if self.len() < before {
            self.places.clear();
            (0..self.len()).for_each(|place| self.index(place));
        }
        before - self.len()
    }

    /// Adds a cell that has expired, and returns its place.
    pub fn insert(&mut self, key: u64, cell: Cell) -> usize {
        let (place, cell) = (self.len(), self.boxed(cell));
        self.entries.push(Entry::Decoded {
            expiry: 0,
            key,
            cell,
        });
        self.index(place);
        place
    }

    fn index(&mut self, place: usize) {
        let hash_of = |place: &u32| hash(self.entries[*place as usize].key());
        let place = place as u32;
        self.places.insert_unique(hash_of(&place), place, hash_of);
    }

    pub fn remove(&mut self, place: usize) {
        let last = self.len() - 1;
        for moved in [place, last] {
            let (hash, is_own) = (hash(self.key(moved)), |it: &u32| *it as usize == moved);
            if let Ok(found) = self.places.find_entry(hash, is_own) {
                found.remove();
            }
        }
        self.entries.swap_remove(place);
        if place < last {
            self.index(place);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_entry_takes_48_bytes() {
        assert_eq!(size_of::<super::Entry>(), 48);
    }
}
