//! The order of a limit's waiters across workers.
//!
//! Each budget has a line. A line serves priorities strictly, and within one priority its flows
//! (values of the `fair` key) by weighted fair queueing. A flow has a lane on each worker where it
//! has waiters, and serves the oldest first. Only lanes are shared, never single waiters, so the
//! work of a step does not grow with the length of a lane. They are rows of a fixed size, sorted by
//! budget and flow, so that many lanes cost a copy and no decoding.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use weir_policy::Amount;

use crate::time::Instant;
use crate::workers::WorkerId;

/// Every step copies every lane, so a flood of distinct callers must not open them without end.
const MOST_LANES: usize = 4096;

/// Which flow of its line a request belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Rank {
    pub fair: u64,
    /// Zero is the highest.
    pub priority: u32,
    pub weight: f32,
}

/// A request's place in a line, or the one that it would take.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub key: u64,
    pub rank: Rank,
    pub worker: WorkerId,
    pub since: Instant,
    pub cost: Amount,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lane {
    pub count: u32,
    pub total_cost: Amount,
    pub oldest: Instant,
    pub oldest_cost: Amount,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SharedLane {
    key: u64,
    rank: Rank,
    /// The service, in cost per weight, that the flow's rivals get before its next turn ends. It is
    /// the same in all the flow's rows.
    due: f64,
    total_cost: u64,
    oldest: u64,
    oldest_cost: u64,
    worker: WorkerId,
    /// Its waiters, and how many of them must go to make room for others.
    count: u32,
    shed: u64,
}

impl SharedLane {
    fn flow(&self) -> (u64, u32, u64) {
        (self.key, self.rank.priority, self.rank.fair)
    }

    fn staying(&self) -> u32 {
        self.count.saturating_sub(self.shed as u32)
    }

    fn seniority(&self) -> (u64, WorkerId) {
        (self.oldest, self.worker)
    }
}

/// The rows of one flow, and the one with its oldest waiter.
#[derive(Clone, Copy)]
struct Flow<'a> {
    rows: &'a [SharedLane],
    first: &'a SharedLane,
}

impl<'a> Flow<'a> {
    fn of(rows: &'a [SharedLane]) -> Option<Self> {
        Some(Self {
            rows,
            first: rows.iter().min_by_key(|row| row.seniority())?,
        })
    }

    fn all(rows: &'a [SharedLane]) -> impl Iterator<Item = Self> {
        rows.chunk_by(|a, b| a.flow() == b.flow())
            .filter_map(Self::of)
    }

    fn turn(self) -> Turn {
        let SharedLane {
            rank, due, oldest, ..
        } = *self.first;
        Turn {
            priority: rank.priority,
            due,
            since: oldest,
            fair: rank.fair,
        }
    }

    /// How much of this flow is served before a rival's turn.
    fn cost_before(self, rival: Turn) -> Amount {
        let (own, total) = (self.turn(), total_cost(self.rows));
        if own >= rival {
            return Amount::ZERO;
        }
        if own.priority < rival.priority {
            return total;
        }
        let each = Amount(self.first.oldest_cost);
        let turns = libm::floor((rival.due - own.due) / service(each, self.first.rank)) + 1.0;
        Amount((turns * each.0 as f64) as u64).min(total)
    }
}

/// The order of flows. No two are equal, so that one lane always has nothing ahead of it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Turn {
    priority: u32,
    due: f64,
    since: u64,
    fair: u64,
}

fn service(cost: Amount, rank: Rank) -> f64 {
    cost.0.max(1) as f64 / f64::from(rank.weight)
}

fn count(rows: &[SharedLane]) -> u32 {
    rows.iter()
        .map(SharedLane::staying)
        .fold(0, u32::saturating_add)
}

fn total_cost(rows: &[SharedLane]) -> Amount {
    rows.iter().map(|row| Amount(row.total_cost)).sum()
}

fn first<'a>(flows: impl Iterator<Item = Flow<'a>>) -> Option<Flow<'a>> {
    flows.reduce(|best, flow| {
        if flow.turn() < best.turn() {
            flow
        } else {
            best
        }
    })
}

pub(crate) enum Joined {
    Yes {
        /// The budget and worker of a waiter who must now leave.
        displaced: Option<(u64, WorkerId)>,
    },
    Full,
}

pub(crate) struct SharedQueue(Vec<SharedLane>);

impl SharedQueue {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let rows = bytes.chunks_exact(size_of::<SharedLane>());
        // With room for one that joins.
        let mut lanes = Vec::with_capacity(rows.len() + 1);
        lanes.extend(rows.map(bytemuck::pod_read_unaligned::<SharedLane>));
        Self(lanes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    fn line(&self, key: u64) -> &[SharedLane] {
        // Most queues have one budget.
        if self
            .0
            .first()
            .zip(self.0.last())
            .is_none_or(|(a, z)| a.key == key && z.key == key)
        {
            return &self.0;
        }
        &self.0[self.0.partition_point(|row| row.key < key)
            ..self.0.partition_point(|row| row.key <= key)]
    }

    fn rows_of(&self, place: &Place) -> Range<usize> {
        let flow = (place.key, place.rank.priority, place.rank.fair);
        let start = self.0.partition_point(|row| row.flow() < flow);
        let rows = self.0[start..].iter().take_while(|row| row.flow() == flow);
        start..start + rows.count()
    }

    pub fn count(&self) -> u32 {
        count(&self.0)
    }

    pub fn total_cost(&self, key: u64) -> Amount {
        total_cost(self.line(key))
    }

    pub fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.0.iter().map(|row| row.worker)
    }

    pub fn drop_worker(&mut self, worker: WorkerId) {
        self.0.retain(|row| row.worker != worker);
    }

    /// The cost that is served before a request: one at the back of its flow if it `is_new`, and
    /// otherwise at the front of its lane.
    pub fn ahead(&self, place: &Place, is_new: bool) -> Amount {
        let own = &self.0[self.rows_of(place)];
        let Rank {
            priority,
            fair,
            weight,
        } = place.rank;
        let alone = Turn {
            priority,
            due: service(place.cost, place.rank),
            since: place.since.0,
            fair,
        };
        let mut turn = Flow::of(own).map_or(alone, Flow::turn);
        let older = own
            .iter()
            .filter(|row| row.seniority() < (place.since.0, place.worker));
        let in_flow = if is_new {
            total_cost(own)
        } else {
            older.map(|row| Amount(row.oldest_cost)).sum()
        };
        turn.due += in_flow.0 as f64 / f64::from(weight);
        let rivals = Flow::all(self.line(place.key))
            .filter(|flow| flow.first.flow() != (place.key, priority, fair));
        in_flow + rivals.map(|flow| flow.cost_before(turn)).sum()
    }

    /// The worker whose waiter is next.
    pub fn next_worker(&self, key: u64) -> Option<WorkerId> {
        first(Flow::all(self.line(key))).map(|flow| flow.first.worker)
    }

    /// Of the worker's lanes, the one that is served first, and whether no other worker's is ahead of it.
    pub fn next_of(&self, key: u64, worker: WorkerId) -> Option<(Rank, bool)> {
        let is_own = |flow: &Flow<'_>| flow.rows.iter().any(|row| row.worker == worker);
        let next = first(Flow::all(self.line(key)))?;
        if is_own(&next) {
            return Some((next.first.rank, next.first.worker == worker));
        }
        first(Flow::all(self.line(key)).filter(is_own)).map(|flow| (flow.first.rank, false))
    }

    /// A lane of the worker's that must give up a waiter.
    pub fn to_shed(&self, key: u64, worker: WorkerId) -> Option<Rank> {
        self.line(key)
            .iter()
            .find(|row| row.worker == worker && row.shed > 0)
            .map(|row| row.rank)
    }

    /// Adds a waiter, with which its lane becomes `lane`. If `size` are waiting, one from the
    /// lowest priority's longest flow gives way, unless that flow is the newcomer's.
    pub fn join(&mut self, place: &Place, lane: Lane, size: u32) -> Joined {
        let own = self.rows_of(place);
        // Lower priorities never keep a flow out.
        let rivals = self
            .0
            .iter()
            .filter(|row| row.rank.priority <= place.rank.priority);
        if own.is_empty() && rivals.count() >= MOST_LANES {
            return Joined::Full;
        }
        let mut displaced = None;
        if self.count() >= size {
            let burden =
                |rank: Rank, count: u32| (count > 0, rank.priority, count as f32 / rank.weight);
            let mut worst = (
                burden(place.rank, count(&self.0[own]).saturating_add(1)),
                None,
            );
            for rows in self.0.chunk_by_mut(|a, b| a.flow() == b.flow()) {
                let burden = burden(rows[0].rank, count(rows));
                if burden > worst.0 {
                    worst = (burden, rows.iter_mut().max_by_key(|row| row.staying()));
                }
            }
            let Some(longest) = worst.1 else {
                return Joined::Full;
            };
            longest.shed = longest.shed.saturating_add(1);
            displaced = Some((longest.key, longest.worker));
        }
        self.publish(place, lane, 0);
        Joined::Yes { displaced }
    }

    /// Removes a waiter, without which its lane becomes `lane`.
    pub fn leave(&mut self, place: &Place, lane: Lane, was_served: bool) {
        let own = self.rows_of(place);
        if let Some(served) = self.0[own.clone()]
            .first()
            .filter(|_| was_served)
            .map(|row| row.due.max(0.0))
        {
            let competes = |row: &&mut SharedLane| {
                (row.key, row.rank.priority) == (place.key, place.rank.priority)
            };
            self.0
                .iter_mut()
                .filter(competes)
                .for_each(|row| row.due -= served);
            self.0[own]
                .iter_mut()
                .for_each(|row| row.due += service(place.cost, place.rank));
        }
        self.publish(place, lane, 1);
    }

    /// Sets the lane of the place's worker and flow.
    pub fn publish(&mut self, place: &Place, lane: Lane, departures: u64) {
        let Place {
            key,
            rank,
            worker,
            cost,
            ..
        } = *place;
        let own = self.rows_of(place);
        let before = own.clone().find(|&index| self.0[index].worker == worker);
        let row = SharedLane {
            key,
            rank,
            due: self.0[own.clone()]
                .first()
                .map_or(service(cost, rank), |row| row.due),
            total_cost: lane.total_cost.0,
            oldest: lane.oldest.0,
            oldest_cost: lane.oldest_cost.0,
            worker,
            count: lane.count,
            shed: before
                .map_or(0, |index| self.0[index].shed)
                .saturating_sub(departures),
        };
        match (before, lane.count) {
            (Some(index), 0) => drop(self.0.remove(index)),
            (Some(index), _) => self.0[index] = row,
            (None, 0) => {}
            (None, _) => self.0.insert(own.end, row),
        }
    }
}
