//! Leases that are open but need nothing yet. Each is looked at now and then, to be renewed or
//! handed back even if no request touches it.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use weir_policy::Span;

use super::batch::Target;
use crate::time::Instant;

/// For quota and for permits. Each has its own queue, which a constant interval keeps in order.
const INTERVALS: [Span; 2] = [Span::millis(2500), Span::millis(200)];
/// Times are rounded to this, so that one tick serves many.
const GRAIN: u64 = 50_000;

#[derive(Default)]
pub(super) struct Watch {
    queues: [VecDeque<(Instant, Target)>; 2],
    watched: FxHashSet<(u16, u64)>,
}

impl Watch {
    pub fn add(&mut self, target: Target, is_permits: bool, now: Instant) {
        if self.watched.insert(target.cell()) {
            let class = usize::from(is_permits);
            let due = Instant((now + INTERVALS[class]).0.next_multiple_of(GRAIN));
            self.queues[class].push_back((due, target));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queues
            .iter()
            .filter_map(|queue| Some(queue.front()?.0))
            .min()
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Target> {
        let (_, target) = self
            .queues
            .iter_mut()
            .rev()
            .find_map(|it| it.pop_front_if(|due| due.0 <= now))?;
        self.watched.remove(&target.cell());
        Some(target)
    }

    pub fn all(&self) -> impl Iterator<Item = Target> {
        self.queues.iter().flatten().map(|due| due.1)
    }
}
