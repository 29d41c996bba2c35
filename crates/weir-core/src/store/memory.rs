//! Cells in memory that the workers have in common, changed in place under a shard's lock.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::shard::{Decoded, Place, Shard};
use super::transaction::{CellStore, Layout, NoRoom, Slot, Transaction, is_live, revive};
use crate::budget::Cell;
use crate::kind::Env;
use crate::shared::{MemoryData, Shared, lock};

const SHARDS: usize = 32;
/// How many cells are compared to choose one to evict.
const SAMPLE: u32 = 32;

/// Cache lines of its own, so that threads on different shards do not slow each other.
#[derive(Default)]
#[repr(align(128))]
struct Padded(Mutex<Shard>);

/// The cells of one limit.
#[derive(Default)]
struct Table {
    shards: [Padded; SHARDS],
    keys: AtomicU32,
}

/// The last shard gets twice as many keys as the first, so that their tables do not all double at once.
#[inline]
fn shard_of(key: u64) -> usize {
    let byte = usize::from((key >> 40) as u8);
    byte * (1024 - byte) * SHARDS / (256 * 768)
}

/// A cell, while its shard is locked.
struct Locked<'a> {
    shard: MutexGuard<'a, Shard>,
    place: Place,
    has_evicted: bool,
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.shard.close(self.place);
    }
}

impl Locked<'_> {
    /// Brings the cell up to date.
    #[inline(always)]
    fn open(&mut self, env: &Env<'_>, slot: Slot<'_>) -> &mut Decoded {
        let open = self.shard.open(self.place);
        if !is_live(open.expiry, env.now) {
            open.cell = Cell::unused(slot.terms);
        }
        open.cell.advance(slot.terms, env);
        open
    }
}

impl Table {
    #[inline(always)]
    fn lock_shard(&self, key: u64) -> MutexGuard<'_, Shard> {
        lock(&self.shards[shard_of(key)].0)
    }

    /// `None` if the cell is new and there is no room for it.
    #[inline(always)]
    fn lock(&self, env: &Env<'_>, slot: Slot<'_>, most_keys: u32) -> Option<Locked<'_>> {
        let shard = self.lock_shard(slot.key);
        match shard.find(slot.key) {
            Some(place) => Some(Locked {
                shard,
                place,
                has_evicted: false,
            }),
            None => {
                drop(shard);
                self.insert(env, slot, most_keys)
            }
        }
    }

    #[inline(never)]
    fn insert(&self, env: &Env<'_>, slot: Slot<'_>, most_keys: u32) -> Option<Locked<'_>> {
        let Slot { key, terms, .. } = slot;
        let is_full = key != 0 && self.keys.load(Relaxed) >= most_keys;
        let has_evicted = is_full && self.evict(env, slot)?;
        let mut shard = self.lock_shard(key);
        // Another thread may have added it since.
        let place = shard.find(key).unwrap_or_else(|| {
            self.keys.fetch_sub(shard.sweep(env.now) as u32, Relaxed);
            self.keys.fetch_add((key != 0).into(), Relaxed);
            shard.insert(key, Cell::unused(terms))
        });
        Some(Locked {
            shard,
            place,
            has_evicted,
        })
    }

    /// Forgets the cell of least worth among a sample, and says whether it was still live.
    fn evict(&self, env: &Env<'_>, slot: Slot<'_>) -> Option<bool> {
        let worth = |shard: &Shard, place| match shard.read(place, env.now) {
            Some(cell) => cell.worth(slot.terms, env),
            None => Some(-1.0),
        };
        let (mut sampled, mut least) = (0, None::<(f64, u64)>);
        for shard in (0..SHARDS).map(|step| &self.shards[(shard_of(slot.key) + step) % SHARDS]) {
            let shard = lock(&shard.0);
            let cells = shard.sample(SAMPLE as usize, (slot.key >> 8) as u16 as usize);
            let cells = cells.filter(|&(key, _)| key != 0);
            for (key, place) in cells.take((SAMPLE - sampled) as usize) {
                sampled += 1;
                let is_least = |worth: &f64| least.is_none_or(|least| *worth < least.0);
                if let Some(worth) = worth(&shard, place).filter(is_least) {
                    least = Some((worth, key));
                }
            }
            if sampled == SAMPLE {
                break;
            }
        }
        let (least, key) = least?;
        let mut shard = self.lock_shard(key);
        // Another thread may have used it since.
        if let Some(place) = shard.find(key).filter(|&it| worth(&shard, it).is_some()) {
            shard.remove(place);
            self.keys.fetch_sub(1, Relaxed);
        }
        Some(least >= 0.0)
    }
}

/// Clones share their cells, as the workers of one proxy do.
#[derive(Clone, Default)]
pub struct MemoryCells {
    data: MemoryData,
    by_identity: Arc<Mutex<FxHashMap<u64, Arc<Table>>>>,
    /// This worker's limits.
    tables: Vec<(u64, Arc<Table>)>,
    most_keys: u32,
}

impl MemoryCells {
    /// The bytes that it holds, without what cells keep on the heap.
    pub fn size(&self) -> usize {
        let tables = lock(&self.by_identity);
        let shards = tables.values().flat_map(|table| &table.shards);
        self.data.size() + shards.map(|shard| lock(&shard.0).size()).sum::<usize>()
    }

    #[inline(always)]
    fn lock(&self, env: &Env<'_>, slot: Slot<'_>) -> Option<Locked<'_>> {
        self.tables[slot.limit].1.lock(env, slot, self.most_keys)
    }

    #[inline(never)]
    fn transact_several<'a>(
        &self,
        env: &Env<'_>,
        transaction: &mut impl Transaction<'a>,
    ) -> Result<bool, NoRoom> {
        // Every worker locks tables in the same order, whatever its configuration.
        let mut order: SmallVec<[usize; 4]> = (0..transaction.count()).collect();
        tiny_sort::unstable::sort_by_key(&mut order, |&index| {
            self.tables[transaction.slot(index).limit].0
        });
        let mut cells = SmallVec::<[Locked<'_>; 4]>::new();
        for &index in &order {
            let slot = transaction.slot(index);
            cells.push(Locked {
                shard: self.tables[slot.limit].1.lock_shard(slot.key),
                // Until it is found. Closing this place does nothing.
                place: Place::Decoded(0),
                has_evicted: false,
            });
        }
        // A lock waits for the loads before it. With all locks taken first, the cache misses overlap.
        let mut has_all = true;
        for (&index, locked) in order.iter().zip(&mut cells) {
            match locked.shard.find(transaction.slot(index).key) {
                Some(place) => locked.place = place,
                None => has_all = false,
            }
        }
        if !has_all {
            // Making room takes other locks of the same table, so none of a later table may be held.
            cells.clear();
            for &index in &order {
                let locked = self.lock(env, transaction.slot(index));
                cells.push(locked.ok_or(NoRoom(index))?);
            }
        }
        let mut is_allowed = true;
        for (&index, locked) in order.iter().zip(&mut cells) {
            is_allowed &= check(env, transaction, index, locked).0;
        }
        for (&index, locked) in order.iter().zip(&mut cells) {
            let open = locked.shard.open(locked.place);
            conclude(env, transaction, index, open, is_allowed);
        }
        Ok(is_allowed)
    }
}

#[inline(always)]
fn check<'a, 'l>(
    env: &Env<'_>,
    transaction: &mut impl Transaction<'a>,
    index: usize,
    locked: &'l mut Locked<'_>,
) -> (bool, &'l mut Decoded) {
    if locked.has_evicted {
        transaction.note_eviction(index);
    }
    let open = locked.open(env, transaction.slot(index));
    (transaction.check(index, &open.cell), open)
}

#[inline(always)]
fn conclude<'a>(
    env: &Env<'_>,
    transaction: &mut impl Transaction<'a>,
    index: usize,
    Decoded { cell, expiry, .. }: &mut Decoded,
    is_allowed: bool,
) {
    if is_allowed {
        transaction.apply(index, cell);
        *expiry = cell.expiry(transaction.slot(index).terms, env);
    } else {
        transaction.decline(index, cell);
    }
}

impl CellStore for MemoryCells {
    fn shared(&self) -> Shared {
        Shared::new(self.data.clone())
    }

    fn open(&mut self, layout: &Layout<'_>) {
        let mut all = lock(&self.by_identity);
        let identities = layout.limits.iter().map(|limit| limit.identity);
        self.tables = identities
            .map(|identity| (identity, all.entry(identity).or_default().clone()))
            .collect();
        // Expired cells count too. At twice `max_keys`, a sample holds one unless more than that are live.
        self.most_keys = layout.max_keys * if layout.max_keys > SAMPLE { 2 } else { 1 };
    }

    #[inline(always)]
    fn transact<'a>(
        &mut self,
        env: &Env<'_>,
        transaction: &mut impl Transaction<'a>,
    ) -> Result<bool, NoRoom> {
        if transaction.count() != 1 {
            return self.transact_several(env, transaction);
        }
        let mut locked = self.lock(env, transaction.slot(0)).ok_or(NoRoom(0))?;
        let (is_allowed, open) = check(env, transaction, 0, &mut locked);
        conclude(env, transaction, 0, open, is_allowed);
        Ok(is_allowed)
    }

    fn update<R>(
        &mut self,
        env: &Env<'_>,
        slot: Slot<'_>,
        mut change: impl FnMut(&mut Cell) -> R,
    ) -> R {
        let Some(mut locked) = self.lock(env, slot) else {
            return change(&mut revive(None, slot, env));
        };
        let Decoded { cell, expiry, .. } = locked.open(env, slot);
        let result = change(cell);
        *expiry = cell.expiry(slot.terms, env);
        result
    }

    fn read(&mut self, env: &Env<'_>, slot: Slot<'_>) -> Cell {
        let shard = self.tables[slot.limit].1.lock_shard(slot.key);
        let place = shard.find(slot.key);
        revive(
            place.and_then(|place| shard.read(place, env.now)),
            slot,
            env,
        )
    }
}
