//! The leases that a worker means to ask about in its next calls.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use weir_policy::{Amount, Kind, Span};

use crate::time::Instant;
use crate::wire::MAX_ITEMS;

/// A lease in this proxy, and the rule whose terms to ask under.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub limit: u16,
    pub rule: u32,
    pub key: u64,
}

impl Target {
    pub(super) fn cell(self) -> (u16, u64) {
        (self.limit, self.key)
    }
}

/// What is to be looked at again when the ledger has answered.
#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    Request(u64),
    /// A line of a queue, whose first request lacks the lease.
    Line(u64),
}

/// A reason to ask about a lease.
pub(super) struct Want {
    pub target: Target,
    /// The terms of a request that is waiting, if any is.
    pub kind: Option<Kind>,
    pub need: Amount,
    /// The smallest cost that is waiting, if any is.
    pub unit: Option<Amount>,
    pub waiting: SmallVec<[Waiting; 1]>,
    /// Whether to ask even if the lease needs nothing, to learn the fleet's figure.
    pub is_poll: bool,
    /// Whether there is any other reason to ask.
    pub is_needed: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    wants: FxHashMap<(u16, u64), Want>,
    /// Their leases, oldest first.
    order: VecDeque<(u16, u64)>,
    pub due: Option<Instant>,
}

impl Batch {
    /// Says whether that is sooner than the next call was to go.
    pub fn send_within(&mut self, delay: Span, now: Instant) -> bool {
        let is_sooner = self.due.is_none_or(|planned| now + delay < planned);
        if is_sooner {
            self.due = Some(now + delay);
        }
        is_sooner
    }

    pub fn want(&mut self, target: Target) -> &mut Want {
        let want = self.entry(target);
        want.is_needed = true;
        want
    }

    pub fn poll(&mut self, target: Target) {
        self.entry(target).is_poll = true;
    }

    fn entry(&mut self, target: Target) -> &mut Want {
        self.wants.entry(target.cell()).or_insert_with(|| {
            self.order.push_back(target.cell());
            Want {
                target,
                kind: None,
                need: Amount::ZERO,
                unit: None,
                waiting: SmallVec::new(),
                is_poll: false,
                is_needed: false,
            }
        })
    }

    /// The wants of one call.
    pub fn take(&mut self, now: Instant) -> Vec<Want> {
        // One place is left for a hello.
        let cells = self.order.drain(..self.order.len().min(MAX_ITEMS - 1));
        let wants = cells.filter_map(|cell| self.wants.remove(&cell)).collect();
        self.due = (!self.wants.is_empty()).then_some(now);
        wants
    }

    /// Leaves out those that are only polled.
    pub fn targets(&self) -> impl Iterator<Item = Target> {
        let wants = self.order.iter().filter_map(|cell| self.wants.get(cell));
        wants.filter(|want| want.is_needed).map(|want| want.target)
    }
}
