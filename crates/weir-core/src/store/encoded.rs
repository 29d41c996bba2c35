//! Small cells, encoded in a dense list with an index, so that a million keys take little memory.

use hashbrown::HashTable;

use crate::budget::Cell;
use crate::proxy_only;

pub(super) struct Entry {
    pub key: u64,
    pub expiry: u32,
    bytes: [u8; 36],
}

impl Entry {
    pub fn cell(&self) -> Option<Cell> {
        proxy_only::IS_BUILT.then(|| postcard::from_bytes(&self.bytes).ok())?
    }

    /// False if the cell is too large. The entry must then be removed.
    pub fn set(&mut self, cell: &Cell, expiry: u32) -> bool {
        self.expiry = expiry;
        proxy_only::IS_BUILT && postcard::to_slice(cell, &mut self.bytes).is_ok()
    }
}

/// Keys are secret hashes already, but a table wants its top bits filled.
#[inline(always)]
pub(super) fn hash(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// One list that doubled would leave its earlier copies with the allocator.
const CHUNK: usize = 256;

/// An entry's position stays the same until any entry is removed.
#[derive(Default)]
pub(super) struct EncodedCells {
    /// Each but the last is full.
    chunks: Vec<Vec<Entry>>,
    positions: HashTable<u32>,
}

fn at(chunks: &[Vec<Entry>], position: usize) -> &Entry {
    &chunks[position / CHUNK][position % CHUNK]
}

impl EncodedCells {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn size(&self) -> usize {
        self.chunks.len() * CHUNK * size_of::<Entry>() + self.positions.allocation_size()
    }

    pub fn get(&self, position: usize) -> &Entry {
        at(&self.chunks, position)
    }

    pub fn get_mut(&mut self, position: usize) -> &mut Entry {
        &mut self.chunks[position / CHUNK][position % CHUNK]
    }

    pub fn find(&self, key: u64) -> Option<usize> {
        let is_own = |position: &u32| self.get(*position as usize).key == key;
        Some(*self.positions.find(hash(key), is_own)? as usize)
    }

    /// Adds an entry that has expired, and returns its position.
    pub fn push(&mut self, key: u64) -> usize {
        let (position, expiry, bytes) = (self.len(), 0, [0; _]);
        if position % CHUNK == 0 {
            self.chunks.push(Vec::with_capacity(CHUNK));
        }
        self.chunks[position / CHUNK].push(Entry { key, expiry, bytes });
        let hash_of = |position: &u32| hash(at(&self.chunks, *position as usize).key);
        (self.positions).insert_unique(hash(key), position as u32, hash_of);
        position
    }

    /// The last entry takes its position.
    pub fn remove(&mut self, position: usize) {
        let (hash_of_removed, last) = (hash(self.get(position).key), self.len() - 1);
        let is = |wanted: usize| move |it: &u32| *it as usize == wanted;
        if let Ok(found) = self.positions.find_entry(hash_of_removed, is(position)) {
            found.remove();
        }
        let moved = self.chunks[last / CHUNK].pop();
        self.chunks.truncate(last.div_ceil(CHUNK));
        if let Some(moved) = moved
            && let Some(found) = self.positions.find_mut(hash(moved.key), is(last))
        {
            *found = position as u32;
            *self.get_mut(position) = moved;
        }
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&Entry) -> bool) {
        for position in (0..self.len()).rev() {
            if !keeps(self.get(position)) {
                self.remove(position);
            }
        }
        let hash_of = |position: &u32| hash(at(&self.chunks, *position as usize).key);
        self.positions.shrink_to(2 * self.positions.len(), hash_of);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_that_is_kept_is_found_after_others_are_removed() {
        let (mut cells, mut random) = (EncodedCells::default(), fastrand::Rng::with_seed(1));
        let mut kept = Vec::new();
        for round in 0..20 {
            for key in (0..random.u64(..900)).map(|number| round * 1000 + number) {
                cells.push(key);
                kept.push(key);
            }
            let divisor = random.u64(1..6);
            cells.retain(|entry| entry.key % divisor != 0);
            let removed = Vec::from_iter(kept.extract_if(.., |key| *key % divisor == 0));
            assert!(removed.iter().all(|&key| cells.find(key).is_none()));
            assert_eq!(cells.len(), kept.len());
            for &key in &kept {
                assert_eq!(cells.get(cells.find(key).unwrap()).key, key);
            }
        }
    }

    #[test]
    fn an_entry_takes_48_bytes() {
        assert_eq!(size_of::<Entry>(), 48);
    }
}
