//! What a store must offer: values by key, and sorted sets. Writes gather in a transaction, which
//! reads through them.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_core::jobs::wire::{JobKey, decode, encode};
use weir_policy::Span;

#[derive(Clone, Debug)]
pub struct Error(pub String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Job(JobKey),
    Request(JobKey),
    Response(JobKey),
    Queue(u128),
    Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    /// A queue's waiting jobs, by their numbers.
    Waiting(u128),
    /// The queues that have a job to offer, by when.
    Due,
    /// Every job, by when its wait, its lease or its keeping ends.
    Timers,
    /// Every queue, in no useful order.
    Queues,
}

/// A score, which is under 2⁵³, and a member. A member is in an index at most once.
pub type Entry = (u64, u128);

pub trait Source {
    fn get(&mut self, key: Key) -> Result<Option<Vec<u8>>>;

    /// The first `count` entries whose scores are from `least` to `most`, in order.
    fn range(&mut self, index: Index, least: u64, most: u64, count: usize) -> Result<Vec<Entry>>;
}

/// With a value may come a time after which it is of no use, in case no ledger is there to delete it.
pub type Stored = (Vec<u8>, Option<Span>);

/// To be applied all at once, with the removals from an index before the additions.
#[derive(Default)]
pub struct Changes {
    /// `None` deletes.
    pub values: BTreeMap<Key, Option<Stored>>,
    /// Whether each entry is added or removed.
    pub entries: BTreeMap<(Index, Entry), bool>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.entries.is_empty()
    }
}

pub(crate) struct Transaction<'a> {
    pub source: &'a mut dyn Source,
    pub changes: Changes,
}

impl Transaction<'_> {
    pub fn bytes(&mut self, key: Key) -> Result<Option<Vec<u8>>> {
        match self.changes.values.get(&key) {
            Some(changed) => Ok(changed.as_ref().map(|it| it.0.clone())),
            None => self.source.get(key),
        }
    }

    /// A record that cannot be read is an error, so that it is never overwritten.
    pub fn get<T: DeserializeOwned>(&mut self, key: Key) -> Result<Option<T>> {
        let unreadable = || Error("a job's record was written by a newer ledger".into());
        let read = |bytes: Vec<u8>| decode(&bytes).ok_or_else(unreadable);
        self.bytes(key)?.map(read).transpose()
    }

    pub fn put(&mut self, key: Key, value: &impl Serialize) {
        self.changes.values.insert(key, Some((encode(value), None)));
    }

    pub fn put_until(&mut self, key: Key, bytes: Vec<u8>, expires: Span) {
        self.changes
            .values
            .insert(key, Some((bytes, Some(expires))));
    }

    pub fn delete(&mut self, key: Key) {
        self.changes.values.insert(key, None);
    }

    /// Moves a member between scores. `None` stands for being out of the index.
    pub fn rescore(&mut self, index: Index, member: u128, from: Option<u64>, to: Option<u64>) {
        for (score, is_added) in [(from, false), (to, true)] {
            if let Some(score) = score.filter(|_| from != to) {
                self.changes
                    .entries
                    .insert((index, (score, member)), is_added);
            }
        }
    }

    pub fn range(
        &mut self,
        index: Index,
        least: u64,
        most: u64,
        count: usize,
    ) -> Result<Vec<Entry>> {
        let bounds = (index, (least, 0))..=(index, (most, u128::MAX));
        let changed = self.changes.entries.range(bounds);
        let mut entries =
            (self.source).range(index, least, most, count + changed.clone().count())?;
        entries.retain(|entry| !self.changes.entries.contains_key(&(index, *entry)));
        entries.extend(changed.filter(|it| *it.1).map(|it| it.0.1));
        tiny_sort::unstable::sort(&mut entries);
        entries.truncate(count);
        Ok(entries)
    }
}
