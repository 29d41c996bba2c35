//! A log that has been read and sorted. It can be replayed many times.

use std::rc::Rc;

use weir_policy::{Policy, Span};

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
    pub unreadable: Vec<UnreadableLine>,
    pub formats: Vec<Format>,
    pub fields: Vec<String>,
    /// In step with the slots.
    pub slots: Vec<Seen>,
    pub first: Span,
    pub last: Span,
    pub has_fractions: bool,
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
            first: Span(u64::MAX),
            ..Self::default()
        }
    }

    pub fn count(&mut self, time: Span) {
        self.requests += 1;
        (self.first, self.last) = (self.first.min(time), self.last.max(time));
        self.has_fractions |= !time.0.is_multiple_of(Span::SECOND.0);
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
        let Contents { mapping, slots, .. } = &*self.0;
        mapping.check(policies).is_ok()
            && mapping
                .slots(policies)
                .iter()
                .all(|slot| slots.contains(slot))
    }
}
