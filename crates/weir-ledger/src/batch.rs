//! The items of many requests, gathered by record, so that a record that a thousand proxies want
//! is read and written once.

use weir_core::wire::{Answer, Item, RecordId};
use weir_ledger_core::{Draft, Write};
use weir_policy::Span;

pub struct Batch {
    entries: Vec<Entry>,
    /// How long closed periods are kept.
    history: Span,
}

#[expect(clippy::large_enum_variant, reason = "nearly all work is items")]
pub enum Work {
    Item(Item),
    /// The ledger's own. It is called again after a conflict.
    Edit(RecordId, Box<dyn FnMut(&mut Draft<'_>) + Send>),
    /// Puts other bytes in the record's place, ahead of the batch's other work on it. It is given
    /// what is stored and the time, and is called again after a conflict.
    Replace(RecordId, Box<Replace>),
}

type Replace = dyn FnMut(Option<&[u8]>, Span) -> Option<Write> + Send;

pub struct Entry {
    pub record: RecordId,
    /// Its place in the order of arrival.
    place: usize,
    pub work: Work,
    pub answer: Result<Answer, Unanswered>,
    /// Whether the record has a notice for the webhook.
    pub has_notice: bool,
}

/// Why one record has no answer while the rest of its batch has.
#[derive(Clone, Copy)]
pub enum Unanswered {
    Unreadable,
    Uncommitted,
}

/// All the items on one record.
pub struct Change<'a>(&'a mut [Entry], Span);

impl Batch {
    pub fn new(history: Span) -> Self {
        let entries = Vec::new();
        Self { entries, history }
    }

    pub fn add(&mut self, work: Vec<Work>) {
        let entry = |(place, work): (usize, Work)| Entry {
            record: match &work {
                Work::Item(item) => item.record(),
                Work::Edit(record, _) | Work::Replace(record, _) => *record,
            },
            place,
            work,
            answer: Err(Unanswered::Uncommitted),
            has_notice: false,
        };
        self.entries.extend((self.len()..).zip(work).map(entry));
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn changes(&mut self) -> impl Iterator<Item = Change<'_>> {
        let Self { entries, history } = self;
        entries.sort_unstable_by_key(|entry| (entry.record, entry.place));
        let records = entries.chunk_by_mut(|a, b| a.record == b.record);
        records.map(|entries| Change(entries, *history))
    }

    /// In the order of arrival.
    pub fn into_entries(mut self) -> impl Iterator<Item = Entry> {
        self.entries.sort_unstable_by_key(|entry| entry.place);
        self.entries.into_iter()
    }
}

impl Change<'_> {
    pub fn record(&self) -> RecordId {
        self.0[0].record
    }

    /// Replaces the answers of any earlier try. `None` means that the record must be left alone.
    pub fn apply(&mut self, stored: Option<&[u8]>, now: Span) -> Option<Write> {
        let replacements = self.0.iter_mut().filter_map(|entry| match &mut entry.work {
            Work::Replace(_, replace) => replace(stored, now),
            _ => None,
        });
        let replacement = replacements.last();
        let stored = replacement
            .as_ref()
            .map(|write| &write.record[..])
            .or(stored);
        let mut draft = Draft::new(stored, now).with_history(self.1);
        for entry in self.0.iter_mut() {
            entry.answer = match &mut entry.work {
                Work::Item(item) => draft.apply(item).or(Err(Unanswered::Unreadable)),
                Work::Edit(_, edit) => {
                    edit(&mut draft);
                    Ok(Answer::Stored)
                }
                Work::Replace(..) => Ok(Answer::Stored),
            };
            entry.has_notice = matches!(entry.work, Work::Item(Item::AnnotatedAsk(..)))
                && draft.next_notice().is_some();
        }
        draft.finish().or(replacement)
    }

    /// Takes back the answers, when it is not known whether the record was written.
    pub fn abandon(&mut self) {
        for entry in self.0.iter_mut() {
            entry.answer = Err(Unanswered::Uncommitted);
        }
    }
}
