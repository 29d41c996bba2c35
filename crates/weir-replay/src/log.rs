//! A log that has been read and sorted. It can be replayed many times.

use std::collections::BTreeMap;
use std::rc::Rc;

use weir_policy::{Policy, Span};

use crate::producers::Producer;
use crate::report::UnreadableLine;
use crate::slots::Slot;
use crate::sort::Sorted;
use crate::{Format, Mapping};

/// Clones share their contents.
#[derive(Clone)]
pub struct Log(pub(crate) Rc<Contents>);

pub(crate) struct Contents {
    pub mapping: Mapping,
    pub slots: Vec<Slot>,
    pub summary: Summary,
    pub sorted: Sorted,
}

#[derive(Default)]
pub(crate) struct Summary {
    pub requests: u64,
    pub skipped: u64,
    pub damaged: u64,
    pub other_lines: u64,
    pub unreadable: Vec<UnreadableLine>,
    pub formats: Vec<Format>,
    pub producers: Vec<String>,
    /// The requests of each service or program that a collector names.
    pub sources: BTreeMap<String, u64>,
    pub fields: Vec<String>,
    /// In step with the slots.
    pub slots: Vec<Seen>,
    pub first: Span,
    pub last: Span,
    pub spread_over: Option<Span>,
    pub assumed_utc: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Seen {
    /// Whether any file has a field for the slot.
    pub bound: bool,
    /// How many requests have a value.
    pub filled: u64,
    pub source: String,
}

impl Summary {
    pub fn new(slots: usize) -> Self {
        Self {
            slots: vec![Seen::default(); slots],
            ..Self::default()
        }
    }

    pub fn add_format(&mut self, format: Format, producer: &Producer) {
        if !self.formats.contains(&format) {
            self.formats.push(format);
        }
        if producer.is_known() && !self.producers.iter().any(|it| it == producer.name) {
            self.producers.push(producer.name.to_owned());
        }
    }
}

impl Contents {
    pub fn position(&self, slot: &Slot) -> Option<usize> {
        self.slots.iter().position(|kept| kept.is_like(slot))
    }

    pub fn seen(&self, slot: &Slot) -> Option<&Seen> {
        Some(&self.summary.slots[self.position(slot)?])
    }

    /// Whether any request has a value for the slot.
    pub fn has(&self, slot: &Slot) -> bool {
        self.seen(slot).is_some_and(|seen| seen.filled > 0)
    }

    /// Whether reading the log for these slots would find nothing more.
    pub fn covers(&self, slots: &[Slot]) -> bool {
        slots.iter().all(|slot| {
            let kept = self.position(slot).map(|index| &self.slots[index]);
            kept.is_some_and(|kept| kept.is_optional == slot.is_optional)
        })
    }
}

impl Log {
    pub fn requests(&self) -> u64 {
        self.0.summary.requests
    }

    /// The names that a [`Mapping`] can refer to.
    pub fn fields(&self) -> &[String] {
        &self.0.summary.fields
    }

    /// Whether it was read with all that these policies need. If not, read it again.
    pub fn serves(&self, policies: &[&Policy]) -> bool {
        let mapping = &self.0.mapping;
        mapping.check(policies).is_ok() && self.0.covers(&mapping.slots(policies))
    }
}
