//! A priority queue of events in virtual time. Events at the same time come out in the order they went in.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use weir_policy::Span;

/// Later than any run ends.
pub const NEVER: Span = Span(u64::MAX);

/// A queue with fewer entries is not worth pruning.
const FEW: usize = 1024;

/// Events that are pushed in order of time, as with a constant delay, skip the heap.
pub struct EventQueue<T> {
    in_order: VecDeque<Entry<T>>,
    others: BinaryHeap<Entry<T>>,
    scheduled: u64,
    next_at: Span,
    prune_above: usize,
}

struct Entry<T> {
    at: Span,
    sequence: u64,
    item: T,
}

impl<T> Default for EventQueue<T> {
    fn default() -> Self {
        Self {
            in_order: VecDeque::new(),
            others: BinaryHeap::new(),
            scheduled: 0,
            next_at: NEVER,
            prune_above: FEW,
        }
    }
}

impl<T> EventQueue<T> {
    pub fn pending(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    /// [`NEVER`] if nothing is pending.
    pub fn next_at(&self) -> Span {
        self.next_at
    }

    pub fn push(&mut self, at: Span, item: T) {
        self.scheduled += 1;
        self.next_at = self.next_at.min(at);
        let entry = Entry {
            at,
            sequence: self.scheduled,
            item,
        };
        if self.in_order.back().is_none_or(|last| last.at <= at) {
            self.in_order.push_back(entry);
        } else {
            self.others.push(entry);
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        let entry = if self.in_order.front() > self.others.peek() {
            self.in_order.pop_front()
        } else {
            self.others.pop()
        };
        self.find_next();
        entry.map(|entry| entry.item)
    }

    /// Drops the events that no longer matter. It does nothing until the queue has doubled, so it is cheap to call.
    pub fn prune(&mut self, matters: impl Fn(&T) -> bool) {
        if self.pending() > self.prune_above {
            self.in_order.retain(|entry| matters(&entry.item));
            self.others.retain(|entry| matters(&entry.item));
            self.prune_above = FEW + 2 * self.pending();
            self.find_next();
        }
    }

    fn find_next(&mut self) {
        let at = |entry: Option<&Entry<T>>| entry.map_or(NEVER, |entry| entry.at);
        self.next_at = at(self.in_order.front()).min(at(self.others.peek()));
    }
}

/// The earlier entry is the greater, since `BinaryHeap` yields its greatest.
impl<T> Ord for Entry<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |entry: &Self| u128::from(entry.at.0) << 64 | u128::from(entry.sequence);
        key(other).cmp(&key(self))
    }
}

impl<T> PartialOrd for Entry<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.sequence == other.sequence
    }
}

impl<T> Eq for Entry<T> {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn yields_by_time_and_then_by_insertion(steps: Vec<Option<u8>>) {
            let (mut queue, mut model) = (EventQueue::default(), Vec::new());
            for (sequence, step) in steps.into_iter().enumerate() {
                match step.map(|at| Span(u64::from(at % 8))) {
                    Some(at) => {
                        queue.push(at, sequence);
                        model.push((at, sequence));
                        model.sort_by(|a, b| b.cmp(a));
                    }
                    None => prop_assert_eq!(queue.pop(), model.pop().map(|(_, sequence)| sequence)),
                }
                prop_assert_eq!(queue.next_at(), model.last().map_or(NEVER, |(at, _)| *at));
            }
        }
    }
}
