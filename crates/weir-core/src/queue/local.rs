//! The queued requests that one worker holds, and when each needs attention.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use weir_policy::Amount;

use super::shared::{Lane, Place, Rank};
use crate::time::Instant;
use crate::workers::WorkerId;

/// Where a waiter stands.
#[derive(Clone, Copy)]
pub(crate) struct QueueEntry {
    pub line: u64,
    /// Which of its claims it is waiting for.
    pub claim: usize,
    pub limit: usize,
    pub key: u64,
    pub rank: Rank,
    pub cost: Amount,
    pub since: Instant,
    /// When it stops waiting, and when its caller does.
    pub deadline: Instant,
    pub timeout: Instant,
}

impl QueueEntry {
    pub(super) fn place(&self, worker: WorkerId) -> Place {
        Place {
            key: self.key,
            rank: self.rank,
            worker,
            since: self.since,
            cost: self.cost,
        }
    }
}

#[derive(Default)]
struct LocalLane {
    /// Each waiter's arrival and id.
    order: BTreeSet<(Instant, u64)>,
    total_cost: Amount,
}

struct Line {
    limit: usize,
    key: u64,
    lanes: FxHashMap<(u32, u64), LocalLane>,
    /// When to next look at it, and when it was last looked at.
    visit: Instant,
    visited: Instant,
}

#[derive(Default)]
pub(super) struct LocalWaiters {
    entries: FxHashMap<u64, QueueEntry>,
    lines: FxHashMap<u64, Line>,
    deadlines: BTreeSet<(Instant, u64)>,
    visits: BTreeSet<(Instant, u64)>,
}

impl LocalWaiters {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn entry(&self, id: u64) -> Option<QueueEntry> {
        self.entries.get(&id).copied()
    }

    /// Returns the lane as it now is.
    pub fn insert(&mut self, id: u64, entry: QueueEntry) -> Lane {
        let QueueEntry { limit, key, .. } = entry;
        let new_line = || Line {
            limit,
            key,
            lanes: FxHashMap::default(),
            visit: Instant::NEVER,
            visited: Instant::default(),
        };
        let line = self.lines.entry(entry.line).or_insert_with(new_line);
        let lane = line.lanes.entry(flow(entry.rank)).or_default();
        lane.order.insert((entry.since, id));
        lane.total_cost += entry.cost;
        self.entries.insert(id, entry);
        self.deadlines.insert((entry.deadline, id));
        lane.summary(&self.entries)
    }

    /// Returns where the waiter stood, and the lane as it now is.
    pub fn remove(&mut self, id: u64) -> Option<(QueueEntry, Lane)> {
        let entry = self.entries.remove(&id)?;
        self.deadlines.remove(&(entry.deadline, id));
        let line = self.lines.get_mut(&entry.line)?;
        // It may have been holding back the next, whose turn must be seen to before its deadline.
        line.visited = Instant::default();
        let lane = line.lanes.get_mut(&flow(entry.rank))?;
        lane.order.remove(&(entry.since, id));
        lane.total_cost = lane.total_cost - entry.cost;
        let summary = lane.summary(&self.entries);
        if summary.count == 0 {
            line.lanes.remove(&flow(entry.rank));
        }
        if line.lanes.is_empty() {
            self.visits.remove(&(line.visit, entry.line));
            self.lines.remove(&entry.line);
        }
        Some((entry, summary))
    }

    /// Returns the line's limit and key.
    pub fn visit(&mut self, line: u64, now: Instant) -> Option<(usize, u64)> {
        let line = self.lines.get_mut(&line)?;
        line.visited = now;
        Some((line.limit, line.key))
    }

    pub fn was_visited(&self, line: u64, since: Instant) -> bool {
        self.lines
            .get(&line)
            .is_none_or(|line| line.visited >= since)
    }

    /// The ids in a lane, oldest first.
    pub fn ids(&self, line: u64, rank: Rank) -> impl DoubleEndedIterator<Item = u64> {
        let lane = self
            .lines
            .get(&line)
            .and_then(|line| line.lanes.get(&flow(rank)));
        lane.into_iter()
            .flat_map(|lane| &lane.order)
            .map(|waiter| waiter.1)
    }

    /// Each lane of a line, with its first waiter's entry.
    pub fn lanes(&self, line: u64) -> impl Iterator<Item = (QueueEntry, Lane)> {
        let lanes = self
            .lines
            .get(&line)
            .into_iter()
            .flat_map(|line| line.lanes.values());
        lanes.filter_map(|lane| {
            Some((
                self.entry(lane.order.first()?.1)?,
                lane.summary(&self.entries),
            ))
        })
    }

    pub fn visit_at(&mut self, line: u64, at: Instant) {
        if let Some(own) = self.lines.get_mut(&line) {
            self.visits
                .remove(&(std::mem::replace(&mut own.visit, at), line));
            self.visits.insert((at, line));
        }
    }

    /// When the next visit is due, and to which line.
    pub fn next_visit(&self) -> Option<(Instant, u64)> {
        self.visits.first().copied()
    }

    /// When the next waiter's time is up, and its id.
    pub fn next_deadline(&self) -> Option<(Instant, u64)> {
        self.deadlines.first().copied()
    }
}

fn flow(rank: Rank) -> (u32, u64) {
    (rank.priority, rank.fair)
}

impl LocalLane {
    fn summary(&self, entries: &FxHashMap<u64, QueueEntry>) -> Lane {
        let first = self
            .order
            .first()
            .and_then(|waiter| entries.get(&waiter.1))
            .map(|entry| (entry.since, entry.cost));
        let (oldest, oldest_cost) = first.unwrap_or_default();
        Lane {
            count: self.order.len() as u32,
            total_cost: self.total_cost,
            oldest,
            oldest_cost,
        }
    }
}
