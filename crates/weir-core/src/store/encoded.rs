//! Small cells, encoded in a dense list with an index, so that a key takes under 64 bytes.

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

/// An entry's position stays the same until any entry is removed.
#[derive(Default)]
pub(super) struct EncodedCells {
    pub entries: Vec<Entry>,
    positions: HashTable<u32>,
}

impl EncodedCells {
    pub fn size(&self) -> usize {
        size_of_val(&self.entries[..]) + self.positions.allocation_size()
    }

    pub fn find(&self, key: u64) -> Option<usize> {
        let is_own = |position: &u32| self.entries[*position as usize].key == key;
        Some(*self.positions.find(hash(key), is_own)? as usize)
    }

    /// Adds an entry that has expired, and returns its position.
    pub fn push(&mut self, key: u64) -> usize {
        let (position, expiry, bytes) = (self.entries.len(), 0, [0; _]);
        self.entries.push(Entry { key, expiry, bytes });
        self.index(position);
        position
    }

    pub fn remove(&mut self, position: usize) {
        let last = self.entries.len() - 1;
        for moved in [position, last] {
            let is_own = |it: &u32| *it as usize == moved;
            if let Ok(found) = (self.positions).find_entry(hash(self.entries[moved].key), is_own) {
                found.remove();
            }
        }
        self.entries.swap_remove(position);
        if position < last {
            self.index(position);
        }
    }

    pub fn retain(&mut self, keeps: impl FnMut(&Entry) -> bool) {
        self.entries.retain(keeps);
        let count = self.entries.len();
        if count < self.positions.len() {
            self.entries.shrink_to(2 * count);
            self.positions = HashTable::with_capacity(count);
            (0..count).for_each(|position| self.index(position));
        }
    }

    fn index(&mut self, position: usize) {
        let hash_of = |position: &u32| hash(self.entries[*position as usize].key);
        let position = position as u32;
        (self.positions).insert_unique(hash_of(&position), position, hash_of);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_entry_takes_48_bytes() {
        assert_eq!(size_of::<super::Entry>(), 48);
    }
}
