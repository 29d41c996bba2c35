//! Cells in memory that the workers have in common, changed in place under a shard's lock.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use hashbrown::HashTable;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::transaction::{CellStore, Layout, NoRoom, Slot, Transaction, is_live, revive};
use crate::budget::Cell;
use crate::kind::Env;
use crate::shared::{MemoryData, Shared, lock};
use crate::time::Instant;

const SHARDS: usize = 32;
/// How many cells are compared to choose one to evict.
const SAMPLE: u32 = 32;

struct Entry {
    key: u64,
    expiry: u32,
    cell: Cell,
}

/// A cache line each, so that threads on different shards do not slow each other.
#[derive(Default)]
#[repr(align(64))]
struct Shard(Mutex<HashTable<Entry>>);

/// The cells of one limit.
#[derive(Default)]
struct Table {
    shards: [Shard; SHARDS],
    keys: AtomicU32,
}

/// Keys are secret hashes already, but the table wants its top bits filled.
#[inline]
fn hash(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[inline]
fn shard_of(key: u64) -> usize {
    (key >> 40) as usize % SHARDS
}

/// A cell, while its shard is locked.
struct Locked<'a> {
    shard: MutexGuard<'a, HashTable<Entry>>,
    bucket: usize,
    has_evicted: bool,
}

impl Locked<'_> {
    #[inline]
    #[expect(
        clippy::expect_used,
        reason = "the shard has been locked since the bucket was found"
    )]
    fn entry(&mut self) -> &mut Entry {
        self.shard
            .get_bucket_mut(self.bucket)
            .expect("a full bucket")
    }

}

impl Entry {
    #[inline(always)]
    fn advance(&mut self, env: &Env<'_>, slot: Slot<'_>) {
        if !is_live(self.expiry, env.now) {
            self.cell = Cell::unused(slot.terms);
        }
        self.cell.advance(slot.terms, env);
    }

    #[inline(always)]
    fn renew(&mut self, env: &Env<'_>, slot: Slot<'_>) {
        self.expiry = self.cell.expiry(slot.terms, env);
    }
}

impl Table {
    /// `None` if the cell is new and there is no room for it.
    #[inline(always)]
    fn lock(&self, env: &Env<'_>, slot: Slot<'_>, most_keys: u32) -> Option<Locked<'_>> {
        let shard = lock(&self.shards[shard_of(slot.key)].0);
        match shard.find_bucket_index(hash(slot.key), |entry| entry.key == slot.key) {
            Some(bucket) => Some(Locked {
                shard,
                bucket,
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
        let mut shard = lock(&self.shards[shard_of(key)].0);
        if shard.len() == shard.capacity() {
            self.drop_expired(&mut shard, env.now);
            // With half of it free, sweeps take constant time for each new key.
            let half = shard.len() / 2;
            shard.reserve(half, |entry| hash(entry.key));
        }
        let entry = shard.entry(hash(key), |entry| entry.key == key, |entry| hash(entry.key));
        let entry = entry.or_insert_with(|| {
            self.keys.fetch_add((key != 0).into(), Relaxed);
            Entry {
                key,
                expiry: 0,
                cell: Cell::unused(terms),
            }
        });
        let bucket = entry.bucket_index();
        Some(Locked {
            shard,
            bucket,
            has_evicted,
        })
    }

    fn drop_expired(&self, shard: &mut HashTable<Entry>, now: Instant) {
        let expired = shard.extract_if(|entry| entry.key != 0 && !is_live(entry.expiry, now));
        self.keys.fetch_sub(expired.count() as u32, Relaxed);
    }

    /// Forgets the cell of least worth among a sample, and says whether it was still live.
    fn evict(&self, env: &Env<'_>, slot: Slot<'_>) -> Option<bool> {
        let (mut sampled, mut least) = (0, None::<(f64, u64)>);
        for shard in (0..SHARDS).map(|step| &self.shards[(shard_of(slot.key) + step) % SHARDS]) {
            let shard = lock(&shard.0);
            let (buckets, first) = (shard.num_buckets(), (slot.key >> 8) as u32 as usize);
            let entries = (0..buckets)
                .filter_map(|step| shard.get_bucket((first % buckets + step) % buckets));
            for entry in entries
                .filter(|entry| entry.key != 0)
                .take((SAMPLE - sampled) as usize)
            {
                sampled += 1;
                let worth = match is_live(entry.expiry, env.now) {
                    true => entry.cell.clone().worth(slot.terms, env),
                    false => Some(-1.0),
                };
                if let Some(worth) =
                    worth.filter(|worth| least.is_none_or(|least| *worth < least.0))
                {
                    least = Some((worth, entry.key));
                }
            }
            if sampled == SAMPLE {
                break;
            }
        }
        let (worth, key) = least?;
        let mut shard = lock(&self.shards[shard_of(key)].0);
        // Another thread may have used it since.
        if let Ok(found) = shard.find_entry(hash(key), |entry| entry.key == key)
            && (!is_live(found.get().expiry, env.now)
                || found.get().cell.clone().worth(slot.terms, env).is_some())
        {
            found.remove();
            self.keys.fetch_sub(1, Relaxed);
        }
        Some(worth >= 0.0)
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
        self.data.size()
            + shards
                .map(|shard| lock(&shard.0).len() * size_of::<Entry>())
                .sum::<usize>()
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
        order.sort_unstable_by_key(|&index| self.tables[transaction.slot(index).limit].0);
        let mut cells = SmallVec::<[(usize, Locked<'_>); 4]>::new();
        for index in order {
            cells.push((
                index,
                self.lock(env, transaction.slot(index))
                    .ok_or(NoRoom(index))?,
            ));
        }
        let mut is_allowed = true;
        for (index, locked) in &mut cells {
            is_allowed &= check(env, transaction, *index, locked);
        }
        for (index, locked) in &mut cells {
            conclude(env, transaction, *index, locked.entry(), is_allowed);
        }
        Ok(is_allowed)
    }
}

#[inline(always)]
fn check<'a>(
    env: &Env<'_>,
    transaction: &mut impl Transaction<'a>,
    index: usize,
    locked: &mut Locked<'_>,
) -> bool {
    if locked.has_evicted {
        transaction.note_eviction(index);
    }
    let entry = locked.entry();
    entry.advance(env, transaction.slot(index));
    transaction.check(index, &entry.cell)
}

#[inline(always)]
fn conclude<'a>(
    env: &Env<'_>,
    transaction: &mut impl Transaction<'a>,
    index: usize,
    entry: &mut Entry,
    is_allowed: bool,
) {
    if is_allowed {
        transaction.apply(index, &mut entry.cell);
        entry.renew(env, transaction.slot(index));
    } else {
        transaction.decline(index, &mut entry.cell);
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
        let is_allowed = check(env, transaction, 0, &mut locked);
        conclude(env, transaction, 0, locked.entry(), is_allowed);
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
        let entry = locked.entry();
        entry.advance(env, slot);
        let result = change(&mut entry.cell);
        entry.renew(env, slot);
        result
    }

    fn read(&mut self, env: &Env<'_>, slot: Slot<'_>) -> Cell {
        let shard = lock(&self.tables[slot.limit].1.shards[shard_of(slot.key)].0);
        let entry = shard.find(hash(slot.key), |entry| entry.key == slot.key);
        let stored = entry.filter(|entry| is_live(entry.expiry, env.now));
        revive(stored.map(|entry| entry.cell.clone()), slot, env)
    }
}
