//! The order of a limit's waiters across workers.
//!
//! Each budget has a line. A line serves priorities strictly, and within one priority its flows
//! (values of the `fair` key) by weighted fair queueing. A flow has a lane on each worker where it
//! has waiters, and serves the oldest first. Only lanes are shared, never single waiters, so the
//! work of a step does not grow with the length of a lane.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_policy::Amount;

use crate::roster::Holder;
use crate::time::Instant;

/// Which flow of its line a request belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rank {
    /// Zero is the highest.
    pub priority: u32,
    pub fair: u64,
    pub weight: f32,
}

/// A request's place in a line, real or supposed.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub key: u64,
    pub rank: Rank,
    pub holder: Holder,
    pub since: Instant,
    pub cost: Amount,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub count: u32,
    pub total_cost: Amount,
    pub oldest: Instant,
    pub oldest_cost: Amount,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct HeldLane {
    holder: Holder,
    lane: Lane,
    /// How many of its waiters must go to make room for others.
    shed: u32,
}

impl HeldLane {
    fn staying(&self) -> u32 {
        self.lane.count.saturating_sub(self.shed)
    }

    fn seniority(&self) -> (Instant, Holder) {
        (self.lane.oldest, self.holder)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Flow {
    key: u64,
    rank: Rank,
    /// The service, in cost per weight, that the flow's rivals get before its next turn ends.
    due: f64,
    lanes: SmallVec<[HeldLane; 2]>,
}

impl Flow {
    fn has(&self, place: &Place) -> bool {
        self.competes_with(place) && self.rank.fair == place.rank.fair
    }

    fn competes_with(&self, place: &Place) -> bool {
        self.key == place.key && self.rank.priority == place.rank.priority
    }

    fn count(&self) -> u32 {
        self.lanes.iter().map(HeldLane::staying).sum()
    }

    fn total_cost(&self) -> Amount {
        self.lanes.iter().map(|held| held.lane.total_cost).sum()
    }

    fn first_lane(&self) -> Option<&HeldLane> {
        self.lanes.iter().min_by_key(|held| held.seniority())
    }

    fn turn(&self) -> Turn {
        let since = self
            .first_lane()
            .map(|held| held.lane.oldest)
            .unwrap_or_default();
        Turn {
            priority: self.rank.priority,
            due: self.due,
            since,
            fair: self.rank.fair,
        }
    }

    /// How much of this flow is served before a rival's turn.
    fn cost_before(&self, rival: Turn) -> Amount {
        let own = self.turn();
        if own >= rival {
            return Amount::ZERO;
        }
        if own.priority < rival.priority {
            return self.total_cost();
        }
        let each = self
            .first_lane()
            .map(|held| held.lane.oldest_cost)
            .unwrap_or_default();
        let further = (rival.due - own.due) / service(each, self.rank);
        (each * (further as u64).saturating_add(1)).min(self.total_cost())
    }
}

/// The order of flows. No two are equal, so that one lane always has nothing ahead of it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Turn {
    priority: u32,
    due: f64,
    since: Instant,
    fair: u64,
}

fn service(cost: Amount, rank: Rank) -> f64 {
    cost.0.max(1) as f64 / f64::from(rank.weight)
}

pub(crate) enum Joined {
    Yes {
        /// The budget and holder of a waiter who must now leave.
        displaced: Option<(u64, Holder)>,
    },
    Full,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Lines {
    flows: Vec<Flow>,
}

impl Lines {
    fn of(&self, key: u64) -> impl Iterator<Item = &Flow> {
        self.flows.iter().filter(move |flow| flow.key == key)
    }

    pub fn count(&self) -> u32 {
        self.flows.iter().map(Flow::count).sum()
    }

    pub fn total_cost(&self, key: u64) -> Amount {
        self.of(key).map(Flow::total_cost).sum()
    }

    pub fn holders(&self) -> impl Iterator<Item = Holder> {
        self.flows
            .iter()
            .flat_map(|flow| &flow.lanes)
            .map(|held| held.holder)
    }

    pub fn drop_holder(&mut self, holder: Holder) {
        self.flows
            .iter_mut()
            .for_each(|flow| flow.lanes.retain(|held| held.holder != holder));
        self.flows.retain(|flow| !flow.lanes.is_empty());
    }

    /// The cost that is served before a request: one at the back of its flow if it `is_new`, and
    /// otherwise at the front of its lane.
    pub fn ahead(&self, place: &Place, is_new: bool) -> Amount {
        let own = self.flows.iter().find(|flow| flow.has(place));
        let Rank { priority, fair, .. } = place.rank;
        let alone = Turn {
            priority,
            due: service(place.cost, place.rank),
            since: place.since,
            fair,
        };
        let mut turn = own.map_or(alone, Flow::turn);
        let in_flow: Amount = own.map_or(Amount::ZERO, |own| {
            let is_older = |held: &&HeldLane| held.seniority() < (place.since, place.holder);
            let older = own
                .lanes
                .iter()
                .filter(is_older)
                .map(|held| held.lane.oldest_cost);
            if is_new {
                own.total_cost()
            } else {
                older.sum()
            }
        });
        turn.due += in_flow.0 as f64 / f64::from(place.rank.weight);
        let rivals = self.of(place.key).filter(|flow| !flow.has(place));
        in_flow + rivals.map(|flow| flow.cost_before(turn)).sum()
    }

    /// The worker whose waiter is next.
    pub fn next_holder(&self, key: u64) -> Option<Holder> {
        Some(first(self.of(key))?.first_lane()?.holder)
    }

    /// Of the holder's lanes, the one that is served first.
    pub fn next_of(&self, key: u64, holder: Holder) -> Option<Rank> {
        let is_own = |flow: &&Flow| flow.lanes.iter().any(|held| held.holder == holder);
        first(self.of(key).filter(is_own)).map(|flow| flow.rank)
    }

    /// A lane of the holder's that must give up a waiter.
    pub fn to_shed(&self, key: u64, holder: Holder) -> Option<Rank> {
        let must_shed = |flow: &&Flow| {
            flow.lanes
                .iter()
                .any(|held| held.holder == holder && held.shed > 0)
        };
        self.of(key).find(must_shed).map(|flow| flow.rank)
    }

    /// Adds a waiter, with which its lane becomes `lane`. If `size` are waiting, one from the
    /// lowest priority's longest flow gives way, unless that flow is the newcomer's.
    pub fn join(&mut self, place: &Place, lane: Lane, size: u32) -> Joined {
        let mut displaced = None;
        if self.count() >= size {
            let burden = |rank: Rank, count: u32| (rank.priority, count as f32 / rank.weight);
            let own_count = self
                .flows
                .iter()
                .find(|flow| flow.has(place))
                .map_or(0, Flow::count);
            let mut worst = (burden(place.rank, own_count + 1), None);
            for flow in self.flows.iter_mut().filter(|flow| flow.count() > 0) {
                if burden(flow.rank, flow.count()) > worst.0 {
                    worst = (burden(flow.rank, flow.count()), Some(flow));
                }
            }
            let Some(flow) = worst.1 else {
                return Joined::Full;
            };
            if let Some(longest) = flow.lanes.iter_mut().max_by_key(|held| held.staying()) {
                longest.shed += 1;
                displaced = Some((flow.key, longest.holder));
            }
        }
        self.publish(place, lane, 0);
        Joined::Yes { displaced }
    }

    /// Removes a waiter, without which its lane becomes `lane`.
    pub fn leave(&mut self, place: &Place, lane: Lane, was_served: bool) {
        let own_due = self
            .flows
            .iter()
            .find(|flow| flow.has(place))
            .map(|flow| flow.due);
        if let Some(own_due) = own_due.filter(|_| was_served) {
            for flow in self
                .flows
                .iter_mut()
                .filter(|flow| flow.competes_with(place))
            {
                flow.due -= own_due.max(0.0);
                if flow.has(place) {
                    flow.due += service(place.cost, place.rank);
                }
            }
        }
        self.publish(place, lane, 1);
    }

    /// Sets the lane of the place's holder and flow.
    pub fn publish(&mut self, place: &Place, lane: Lane, departures: u32) {
        let known = self.flows.iter().position(|flow| flow.has(place));
        let index = known.unwrap_or_else(|| {
            let due = service(place.cost, place.rank);
            self.flows.push(Flow {
                key: place.key,
                rank: place.rank,
                due,
                lanes: SmallVec::new(),
            });
            self.flows.len() - 1
        });
        let lanes = &mut self.flows[index].lanes;
        let before = lanes.iter().position(|held| held.holder == place.holder);
        let shed = before
            .map_or(0, |before| lanes.swap_remove(before).shed)
            .saturating_sub(departures);
        if lane.count > 0 {
            lanes.push(HeldLane {
                holder: place.holder,
                lane,
                shed,
            });
        } else if lanes.is_empty() {
            self.flows.swap_remove(index);
        }
    }
}

fn first<'a>(flows: impl Iterator<Item = &'a Flow>) -> Option<&'a Flow> {
    flows.reduce(|best, flow| {
        if flow.turn() < best.turn() {
            flow
        } else {
            best
        }
    })
}
