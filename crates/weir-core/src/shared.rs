//! Entries that a proxy's workers share. Each is read whole and replaced by compare-and-swap,
//! which is all that proxy-wasm offers.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::digest::hash_names;
use crate::encoding::encode;

/// Part of every entry's name. Raise it when a stored type changes: old and new code overlap
/// while streams drain, and must not read each other's bytes.
const LAYOUT: u64 = 2;

/// Conflicts mean that others are making progress, so only a broken host gets this far.
pub(crate) const MAX_CONFLICTS: u32 = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EntryId(pub u64);

impl EntryId {
    pub(crate) fn named<'a>(parts: impl IntoIterator<Item = &'a str>) -> Self {
        Self(hash_names(LAYOUT, parts))
    }
}

/// Changes with every write. `None` stands for an entry that does not exist yet.
pub type Version = Option<u32>;

pub trait SharedData: Send + Sync + 'static {
    /// An entry that does not exist is empty.
    fn read(&self, entry: EntryId) -> (Vec<u8>, Version);

    /// Writes the entry if it is still at `expected`, and says whether it did.
    fn swap(&self, entry: EntryId, expected: Version, bytes: &[u8]) -> bool;
}

/// Shared data in memory. Clones share their entries, as the workers of one proxy do.
#[derive(Clone, Default)]
pub struct MemoryData(Arc<Mutex<FxHashMap<EntryId, Entry>>>);

type Entry = (Vec<u8>, Version);

impl MemoryData {
    /// The bytes held in all entries.
    pub fn size(&self) -> usize {
        lock(&self.0).values().map(|entry| entry.0.len()).sum()
    }
}

impl SharedData for MemoryData {
    fn read(&self, entry: EntryId) -> (Vec<u8>, Version) {
        lock(&self.0).get(&entry).cloned().unwrap_or_default()
    }

    fn swap(&self, entry: EntryId, expected: Version, bytes: &[u8]) -> bool {
        let mut entries = lock(&self.0);
        let (stored, version) = entries.entry(entry).or_default();
        if *version != expected {
            return false;
        }
        *version = Some(expected.map_or(0, |version| version.wrapping_add(1)));
        bytes.clone_into(stored);
        true
    }
}

/// One thread's panic must not stop the others.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shared data whose entries each hold one value.
#[derive(Clone)]
pub struct Shared(Arc<dyn SharedData>);

impl Shared {
    pub(crate) fn new(data: impl SharedData) -> Self {
        Self(Arc::new(data))
    }

    pub(crate) fn bytes(&self, entry: EntryId) -> Vec<u8> {
        self.0.read(entry).0
    }

    pub(crate) fn get<T: DeserializeOwned + Default>(&self, entry: EntryId) -> T {
        postcard::from_bytes(&self.bytes(entry)).unwrap_or_default()
    }

    /// Applies `change`, again on fresh state after each conflict.
    pub(crate) fn update<T, R>(&self, entry: EntryId, mut change: impl FnMut(&mut T) -> R) -> R
    where
        T: Serialize + DeserializeOwned + Default,
    {
        self.update_bytes(entry, |bytes| {
            let mut value = postcard::from_bytes(bytes).unwrap_or_default();
            let result = change(&mut value);
            encode(&value, bytes);
            (result, true)
        })
    }

    /// As [`Self::update`]; `change` also says whether there is anything to write.
    pub(crate) fn update_bytes<R>(
        &self,
        entry: EntryId,
        mut change: impl FnMut(&mut Vec<u8>) -> (R, bool),
    ) -> R {
        let mut conflicts = 0;
        loop {
            let (mut bytes, version) = self.0.read(entry);
            let (result, has_changed) = change(&mut bytes);
            if !has_changed || self.0.swap(entry, version, &bytes) || conflicts == MAX_CONFLICTS {
                return result;
            }
            conflicts += 1;
        }
    }
}
