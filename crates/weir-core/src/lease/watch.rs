//! Leases that are open but need nothing yet. Each is looked at when it is due, to be renewed or
//! handed back even if no request touches it.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::batch::Target;
use crate::time::Instant;

/// Times are rounded to this, so that one tick serves many.
const GRAIN: u64 = 50_000;

#[derive(Default)]
pub(super) struct Watch {
    by_time: BTreeMap<Instant, Vec<Target>>,
    watched: FxHashSet<(u16, u64)>,
}

impl Watch {
    /// A lease that is watched already keeps its time.
    pub fn add(&mut self, target: Target, due: Instant) {
        if self.watched.insert(target.cell()) {
            let due = Instant(due.0.checked_next_multiple_of(GRAIN).unwrap_or(due.0));
            self.by_time.entry(due).or_default().push(target);
        }
    }

    pub fn len(&self) -> usize {
        self.watched.len()
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.by_time.keys().next().copied()
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Target> {
        let mut first = self
            .by_time
            .first_entry()
            .filter(|first| *first.key() <= now)?;
        let target = first.get_mut().pop();
        if first.get().is_empty() {
            first.remove();
        }
        target.inspect(|target| _ = self.watched.remove(&target.cell()))
    }

    pub fn all(&self) -> impl Iterator<Item = Target> {
        self.by_time.values().flatten().copied()
    }
}
