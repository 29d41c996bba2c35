//! A store in memory, for the simulator and for tests.

use std::collections::BTreeMap;

use weir_policy::Span;

use crate::queues::Queues;
use crate::store::{Entry, Index, Key, Result, Source, Stored};

/// It holds maps of the same types as a transaction's changes, which keeps the page small.
#[derive(Default)]
pub struct MemoryStore {
    values: BTreeMap<Key, Option<Stored>>,
    entries: BTreeMap<(Index, Entry), bool>,
}

impl MemoryStore {
    pub fn transact<R>(
        &mut self,
        now: Span,
        capacity: u64,
        steps: impl FnOnce(&mut Queues<'_>) -> Result<R>,
    ) -> Result<R> {
        let mut queues = Queues::new(self, now, capacity)?;
        let result = steps(&mut queues)?;
        let changes = queues.into_changes();
        for (key, value) in changes.values {
            match value {
                Some(_) => self.values.insert(key, value),
                None => self.values.remove(&key),
            };
        }
        for (entry, is_added) in changes.entries {
            match is_added {
                true => self.entries.insert(entry, true),
                false => self.entries.remove(&entry),
            };
        }
        Ok(result)
    }

    /// When a job is next to be offered or swept.
    pub fn next_due(&self) -> Option<Span> {
        let first = |index| {
            let (&(found, (score, _)), _) = self.entries.range((index, (0, 0))..).next()?;
            (found == index).then_some(Span(score))
        };
        [Index::Due, Index::Timers]
            .into_iter()
            .filter_map(first)
            .min()
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.values.keys().copied()
    }
}

impl Source for MemoryStore {
    fn get(&mut self, key: Key) -> Result<Option<Vec<u8>>> {
        Ok(self
            .values
            .get(&key)
            .and_then(|it| Some(it.as_ref()?.0.clone())))
    }

    fn range(&mut self, index: Index, least: u64, most: u64, count: usize) -> Result<Vec<Entry>> {
        let found = self
            .entries
            .range((index, (least, 0))..=(index, (most, u128::MAX)));
        Ok(found.take(count).map(|it| it.0.1).collect())
    }
}
