//! The items of many requests, gathered by record, so that a record that a thousand proxies want
//! is read and written once.

use weir_core::wire::{Answer, Item, RecordId};
use weir_ledger_core::{Draft, Write};
use weir_policy::Span;

#[derive(Default)]
pub struct Batch(Vec<Entry>);

pub struct Entry {
    record: RecordId,
    /// Its place in the order of arrival.
    place: usize,
    pub item: Item,
    pub answer: Result<Answer, Unanswered>,
}

/// Why one record has no answer while the rest of its batch has.
#[derive(Clone, Copy)]
pub enum Unanswered {
    Unreadable,
    Uncommitted,
}

/// All the items on one record.
pub struct Change<'a>(&'a mut [Entry]);

impl Batch {
    pub fn add(&mut self, items: Vec<Item>) {
        let entry = |(place, item): (usize, Item)| Entry {
            record: item.record(),
            place,
            item,
            answer: Err(Unanswered::Uncommitted),
        };
        self.0.extend((self.0.len()..).zip(items).map(entry));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn changes(&mut self) -> impl Iterator<Item = Change<'_>> {
        self.0
            .sort_unstable_by_key(|entry| (entry.record, entry.place));
        self.0.chunk_by_mut(|a, b| a.record == b.record).map(Change)
    }

    /// In the order of arrival.
    pub fn into_entries(mut self) -> impl Iterator<Item = Entry> {
        self.0.sort_unstable_by_key(|entry| entry.place);
        self.0.into_iter()
    }
}

impl Change<'_> {
    pub fn record(&self) -> RecordId {
        self.0[0].record
    }

    /// Replaces the answers of any earlier try. `None` means that the record must be left alone.
    pub fn apply(&mut self, stored: Option<&[u8]>, now: Span) -> Option<Write> {
        let mut draft = Draft::new(stored, now);
        for entry in self.0.iter_mut() {
            entry.answer = draft.apply(&entry.item).or(Err(Unanswered::Unreadable));
        }
        draft.finish()
    }

    /// Takes back the answers, when it is not known whether the record was written.
    pub fn abandon(&mut self) {
        for entry in self.0.iter_mut() {
            entry.answer = Err(Unanswered::Uncommitted);
        }
    }
}
