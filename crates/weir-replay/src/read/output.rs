//! Where the requests of every file go, with a count of what could not be read.

use weir_policy::Span;

use super::time::Clock;
use crate::error::quote;
use crate::format::{MAX_FIELDS, Unreadable};
use crate::log::{Contents, Summary};
use crate::report::UnreadableLine;
use crate::slots::Slot;
use crate::sort::Sorter;
use crate::{Error, Mapping, Result};

const UNREADABLE_SHOWN: usize = 5;
/// A log fails if more than one request in this many cannot be read.
const TOLERATED_ONE_IN: u64 = 10;

pub struct Output {
    pub mapping: Mapping,
    /// The time is first.
    pub slots: Vec<Slot>,
    pub clock: Clock,
    pub sorter: Sorter,
    pub summary: Summary,
    /// The name of the file that is being read.
    pub file: String,
}

impl Output {
    /// Counts a request that was lost.
    pub fn skip(&mut self, line: u64, reason: Unreadable) {
        self.summary.skipped += 1;
        self.show(line, reason);
    }

    /// Counts a request that was kept without a value.
    pub fn damage(&mut self, line: u64, reason: Unreadable) {
        self.summary.damaged += 1;
        self.show(line, reason);
    }

    fn show(&mut self, line: u64, reason: Unreadable) {
        let shown = &mut self.summary.unreadable;
        if shown.len() < UNREADABLE_SHOWN {
            let (file, reason) = (self.file.clone(), reason.into_owned());
            shown.push(UnreadableLine { file, line, reason });
        }
    }

    pub fn add_fields(&mut self, names: &[String]) {
        for name in names {
            if self.summary.fields.len() < MAX_FIELDS && !self.summary.fields.contains(name) {
                self.summary.fields.push(name.clone());
            }
        }
    }

    pub fn finish(mut self) -> Result<Contents> {
        let Summary {
            requests,
            skipped,
            damaged,
            ..
        } = self.summary;
        if requests == 0 {
            return Err(Error(format!("{} is empty", self.file)));
        }
        let slots = self.slots.iter().zip(&self.summary.slots);
        if let Some(flag) = slots
            .filter(|(_, seen)| !seen.bound)
            .find_map(|(slot, _)| slot.mapped.as_ref())
        {
            let (field, known) = (quote(flag.as_bytes()), list(&self.summary.fields));
            return Err(Error(format!("the log has no field {field}{known}")));
        }
        // One line is let pass in any log, since the last may be half written.
        let (faulty, all) = (skipped + damaged, requests + skipped);
        if faulty > 1 && faulty * TOLERATED_ONE_IN > all {
            let first = self
                .summary
                .unreadable
                .iter()
                .map(|line| format!("\n  {line}"));
            return Err(Error(format!(
                "{faulty} of {all} requests cannot be read, so a report on the rest would mislead:{}",
                String::from_iter(first)
            )));
        }
        let sorted = self.sorter.finish()?;
        (self.summary.first, self.summary.last) = (sorted.first, sorted.last);
        self.summary.spread_over = Some(sorted.spread_over).filter(|it| *it > Span::ZERO);
        Ok(Contents {
            mapping: self.mapping,
            slots: self.slots,
            summary: self.summary,
            sorted,
        })
    }
}

pub fn list(fields: &[String]) -> String {
    let quoted = fields.iter().take(40).map(|name| quote(name.as_bytes()));
    format!(". Its fields are {}", Vec::from_iter(quoted).join(", "))
}
