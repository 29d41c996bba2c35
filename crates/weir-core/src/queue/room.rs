//! The requests that one worker is holding, and when each needs attention.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use weir_policy::Amount;

use super::lines::{Lane, Rank};
use crate::limiter::Arrival;
use crate::time::Instant;
use crate::verdict::Claim;

/// Where a waiter stands.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    pub line: u64,
    /// Which of its claims it is waiting for.
    pub claim: usize,
    pub limit: usize,
    pub key: u64,
    pub rank: Rank,
    pub cost: Amount,
    pub since: Instant,
    pub deadline: Instant,
}

pub(crate) struct Waiter {
    pub claims: Vec<Claim>,
    pub arrival: Arrival,
}

#[derive(Default)]
struct OwnLane {
    /// Each waiter's arrival and id.
    order: BTreeSet<(Instant, u64)>,
    total_cost: Amount,
}

struct Line {
    limit: usize,
    key: u64,
    lanes: FxHashMap<(u32, u64), OwnLane>,
    visit: Instant,
}

#[derive(Default)]
pub(crate) struct Room {
    spots: FxHashMap<u64, Spot>,
    /// Apart from the spots, so that one can be taken out and judged while it keeps its place.
    pub waiters: FxHashMap<u64, Waiter>,
    lines: FxHashMap<u64, Line>,
    deadlines: BTreeSet<(Instant, u64)>,
    visits: BTreeSet<(Instant, u64)>,
}

impl Room {
    pub fn is_empty(&self) -> bool {
        self.spots.is_empty()
    }

    pub fn spot(&self, id: u64) -> Option<Spot> {
        self.spots.get(&id).copied()
    }

    /// Returns the lane as it now is.
    pub fn seat(&mut self, id: u64, spot: Spot) -> Lane {
        let Spot { limit, key, .. } = spot;
        let new_line = || Line {
            limit,
            key,
            lanes: FxHashMap::default(),
            visit: Instant::NEVER,
        };
        let line = self.lines.entry(spot.line).or_insert_with(new_line);
        let lane = line.lanes.entry(flow(spot.rank)).or_default();
        lane.order.insert((spot.since, id));
        lane.total_cost += spot.cost;
        self.spots.insert(id, spot);
        self.deadlines.insert((spot.deadline, id));
        lane.summary(&self.spots)
    }

    /// Returns where the waiter stood, and the lane as it now is.
    pub fn unseat(&mut self, id: u64) -> Option<(Spot, Lane)> {
        let spot = self.spots.remove(&id)?;
        self.deadlines.remove(&(spot.deadline, id));
        let line = self.lines.get_mut(&spot.line)?;
        let lane = line.lanes.get_mut(&flow(spot.rank))?;
        lane.order.remove(&(spot.since, id));
        lane.total_cost = lane.total_cost - spot.cost;
        let summary = lane.summary(&self.spots);
        if summary.count == 0 {
            line.lanes.remove(&flow(spot.rank));
        }
        if line.lanes.is_empty() {
            self.visits.remove(&(line.visit, spot.line));
            self.lines.remove(&spot.line);
        }
        Some((spot, summary))
    }

    /// The limit and key of a line that has waiters here.
    pub fn budget_of(&self, line: u64) -> Option<(usize, u64)> {
        self.lines.get(&line).map(|line| (line.limit, line.key))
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

    /// Each lane of a line, with its first waiter's spot.
    pub fn lanes(&self, line: u64) -> impl Iterator<Item = (Spot, Lane)> {
        let lanes = self
            .lines
            .get(&line)
            .into_iter()
            .flat_map(|line| line.lanes.values());
        lanes
            .filter_map(|lane| Some((self.spot(lane.order.first()?.1)?, lane.summary(&self.spots))))
    }

    pub fn visit_at(&mut self, line: u64, at: Instant) {
        if let Some(entry) = self.lines.get_mut(&line) {
            self.visits
                .remove(&(std::mem::replace(&mut entry.visit, at), line));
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

impl OwnLane {
    fn summary(&self, spots: &FxHashMap<u64, Spot>) -> Lane {
        let first = self
            .order
            .first()
            .and_then(|waiter| spots.get(&waiter.1))
            .map(|spot| (spot.since, spot.cost));
        let (oldest, oldest_cost) = first.unwrap_or_default();
        Lane {
            count: self.order.len() as u32,
            total_cost: self.total_cost,
            oldest,
            oldest_cost,
        }
    }
}
