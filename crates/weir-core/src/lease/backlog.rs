//! Leases that have something to report once the ledger is back. They go a few at first, and more
//! while answers are quick. All at once would time out on a slow ledger, again and again.

use rustc_hash::FxHashMap;
use weir_policy::Span;

use super::batch::Target;
use crate::wire::MAX_ITEMS;

const FIRST_STEP: usize = 8;

#[derive(Default)]
pub(super) struct Backlog {
    targets: Vec<Target>,
    places: FxHashMap<(u16, u64), usize>,
    step: usize,
}

impl Backlog {
    pub fn add(&mut self, target: Target) {
        let place = *self
            .places
            .entry(target.cell())
            .or_insert(self.targets.len());
        match self.targets.get_mut(place) {
            Some(known) => *known = target,
            None => self.targets.push(target),
        }
    }

    pub fn all(&self) -> &[Target] {
        &self.targets
    }

    /// A call of this many items has been answered after `took`, or has failed.
    pub fn handle_reply(&mut self, items: usize, took: Option<Span>, timeout: Span) {
        self.step = match took {
            None => 0,
            Some(took) if took * 2 > timeout => self.step / 2,
            Some(_) => self.step.max(items * 2).min(MAX_ITEMS),
        };
    }

    pub fn take_step(&mut self) -> Vec<Target> {
        let rest = self.targets.len().saturating_sub(self.step.max(FIRST_STEP));
        let step = self.targets.split_off(rest);
        step.iter()
            .for_each(|it| _ = self.places.remove(&it.cell()));
        step
    }
}
