//! Some of a limit's cells.
//!
//! The first cells, which are all of them in most proxies, lie decoded in a hash table, where finding
//! one costs a single cache miss. Later ones are encoded between uses, if that makes them small.

use std::hint::black_box;

use hashbrown::HashTable;

use super::encoded::{EncodedCells, hash};
use super::transaction::is_live;
use crate::budget::Cell;
use crate::proxy_only;
use crate::time::Instant;

/// What a table of 1,024 buckets holds.
const MOST_DECODED: usize = 896;

/// It lies on two cache lines, with the key on the first and the expiry on the second.
#[repr(C, align(32))]
pub(super) struct Decoded {
    key: u64,
    pub cell: Cell,
    pub expiry: u32,
}

/// It stays the same until any cell is added, closed or removed.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Decoded(usize),
    Encoded(usize),
}

#[derive(Default)]
pub(super) struct Shard {
    decoded: HashTable<Decoded>,
    encoded: EncodedCells,
    /// The encoded cell that is open.
    in_use: Option<Decoded>,
    inserts_until_sweep: usize,
}

impl Shard {
    fn len(&self) -> usize {
        self.decoded.len() + self.encoded.len()
    }

    /// Without what cells keep on the heap.
    pub fn size(&self) -> usize {
        self.decoded.allocation_size() + self.encoded.size()
    }

    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<Place> {
        // Reading both lines now makes their cache misses overlap.
        let is_own = |it: &Decoded| {
            black_box(it.expiry);
            it.key == key
        };
        match self.decoded.find_bucket_index(hash(key), is_own) {
            Some(bucket) => Some(Place::Decoded(bucket)),
            None => self.encoded.find(key).map(Place::Encoded),
        }
    }

    /// Up to about `count` cells with their keys. Neighbours may be of one age, so they are spread out.
    pub fn sample(&self, count: usize, first: usize) -> impl Iterator<Item = (u64, Place)> {
        let buckets = self.decoded.num_buckets();
        let places = buckets + self.encoded.len();
        let stride = (self.len() / count).max(1);
        (0..places / stride).filter_map(move |step| {
            let place = (first + step * stride) % places;
            Some(match place.checked_sub(buckets) {
                None => (self.decoded.get_bucket(place)?.key, Place::Decoded(place)),
                Some(at) => (self.encoded.get(at).key, Place::Encoded(at)),
            })
        })
    }

    /// `None` if it is as good as new.
    pub fn read(&self, place: Place, now: Instant) -> Option<Cell> {
        match place {
            Place::Decoded(bucket) => {
                let found = self.decoded.get_bucket(bucket)?;
                is_live(found.expiry, now).then(|| found.cell.clone())
            }
            Place::Encoded(position) => {
                let found = self.encoded.get(position);
                is_live(found.expiry, now).then(|| found.cell())?
            }
        }
    }

    /// The cell, to change in place. [`Self::close`] must follow.
    #[inline(always)]
    #[expect(
        clippy::expect_used,
        reason = "the place was found under this lock, and what this process encoded decodes"
    )]
    pub fn open(&mut self, place: Place) -> &mut Decoded {
        let found = match place {
            Place::Decoded(bucket) => self.decoded.get_bucket_mut(bucket),
            Place::Encoded(position) => self.decode(position),
        };
        found.expect("a cell at its place")
    }

    #[inline(always)]
    pub fn close(&mut self, place: Place) {
        if let Place::Encoded(position) = place {
            self.encode(position);
        }
    }

    #[inline(never)]
    fn decode(&mut self, position: usize) -> Option<&mut Decoded> {
        if self.in_use.is_none() {
            let entry = self.encoded.get(position);
            let (key, expiry, cell) = (entry.key, entry.expiry, entry.cell()?);
            self.in_use = Some(Decoded { key, expiry, cell });
        }
        self.in_use.as_mut()
    }

    #[inline(never)]
    fn encode(&mut self, position: usize) {
        if let Some(open) = self.in_use.take()
            && !self.encoded.get_mut(position).set(&open.cell, open.expiry)
        {
            self.encoded.remove(position);
            self.insert_decoded(open);
        }
    }

    /// Comes before each insert, and says how many expired cells it dropped. Key 0 stays.
    pub fn sweep(&mut self, now: Instant) -> usize {
        if let Some(left) = self.inserts_until_sweep.checked_sub(1) {
            self.inserts_until_sweep = left;
            return 0;
        }
        let before = self.len();
        let keeps = |key, expiry| key == 0 || is_live(expiry, now);
        self.decoded.retain(|it| keeps(it.key, it.expiry));
        self.encoded.retain(|it| keeps(it.key, it.expiry));
        // So sweeps take constant time for each new key.
        self.inserts_until_sweep = self.len() / 2 + 4;
        let room = self.decoded.len() + self.inserts_until_sweep;
        self.decoded.shrink_to(room, |it| hash(it.key));
        before - self.len()
    }

    /// Adds a cell that has expired. [`Self::close`] must follow.
    pub fn insert(&mut self, key: u64, cell: Cell) -> Place {
        let expiry = 0;
        let new = Decoded { key, expiry, cell };
        if self.decoded.len() < MOST_DECODED || !proxy_only::IS_BUILT {
            return self.insert_decoded(new);
        }
        self.in_use = Some(new);
        Place::Encoded(self.encoded.push(key))
    }

    fn insert_decoded(&mut self, new: Decoded) -> Place {
        let entry = (self.decoded).insert_unique(hash(new.key), new, |it| hash(it.key));
        Place::Decoded(entry.bucket_index())
    }

    pub fn remove(&mut self, place: Place) {
        match place {
            Place::Decoded(bucket) => {
                if let Ok(found) = self.decoded.get_bucket_entry(bucket) {
                    found.remove();
                }
            }
            Place::Encoded(position) => self.encoded.remove(position),
        }
    }
}
