//! One worker's part in every limit's queue.

use std::cell::Cell;

use smallvec::SmallVec;
use weir_policy::Span;

use super::local::{LocalWaiters, QueueEntry};
use super::shared::{Joined, SharedQueue};
use crate::kind::{Env, Wait};
use crate::rules::Rules;
use crate::shared::{EntryId, Shared};
use crate::time::Instant;
use crate::workers::{HEARTBEAT, WorkerId};

/// Permits that fall free in another proxy bring no wake.
const FLEET_POLL: Span = Span::millis(50);

/// A waiter that needs attention.
pub(crate) enum Due {
    /// Decide it again. Its line stays due until it [leaves](Queues::leave) or is [postponed](Queues::postpone).
    Turn {
        id: u64,
        entry: QueueEntry,
        is_first: bool,
    },
    /// A newcomer needs its place.
    Displaced(u64),
    Expired(u64),
}

struct QueueRules {
    entry: EntryId,
    size: u32,
    is_fleet: bool,
}

pub(crate) struct Queues {
    shared: Shared,
    /// One for each limit. A shadow holds nothing, and so has none.
    rules: Vec<Option<QueueRules>>,
    local: LocalWaiters,
    /// A limit's waiters as the last step of serving saw them, which spares the next step a read.
    just_seen: Cell<Option<(usize, SharedQueue)>>,
}

impl Queues {
    pub fn new(shared: Shared, rules: &Rules) -> Self {
        let limits = rules.policy.limits.iter().zip(&rules.limits);
        let rules = limits.map(|(limit, rules)| {
            let queue = limit.queue.as_ref().filter(|_| !limit.shadow)?;
            Some(QueueRules {
                entry: rules.queue_entry,
                size: queue.size,
                is_fleet: limit.fleet.is_some(),
            })
        });
        Self {
            shared,
            rules: rules.collect(),
            local: LocalWaiters::default(),
            just_seen: Cell::new(None),
        }
    }

    /// Names a budget's line, alike in every configuration that has the budget.
    pub fn line(&self, limit: usize, key: u64) -> u64 {
        self.rules[limit].as_ref().map_or(0, |rules| rules.entry.0) ^ key
    }

    pub fn entry(&self, id: u64) -> Option<QueueEntry> {
        self.local.entry(id)
    }

    /// A limit's waiters, without those of workers that have died.
    #[inline]
    pub fn read(&self, env: &Env<'_>, limit: usize) -> Option<SharedQueue> {
        self.rules[limit]
            .as_ref()
            .map(|rules| self.read_live(env, limit, rules.entry))
    }

    fn read_live(&self, env: &Env<'_>, limit: usize, entry: EntryId) -> SharedQueue {
        let mut queue = match self.just_seen.take() {
            Some((seen, queue)) if seen == limit => queue,
            _ => SharedQueue::from_bytes(&self.shared.bytes(entry)),
        };
        let mut workers = SmallVec::<[WorkerId; 8]>::new();
        for worker in queue.workers().filter(|&worker| worker != env.worker()) {
            if !workers.contains(&worker) {
                workers.push(worker);
            }
        }
        for dead in workers.into_iter().filter(|&worker| !env.is_alive(worker)) {
            queue.drop_worker(dead);
            self.update(limit, |queue| queue.drop_worker(dead));
        }
        queue
    }

    /// Returns the queue as it then is, too.
    fn update<R>(
        &self,
        limit: usize,
        mut change: impl FnMut(&mut SharedQueue) -> R,
    ) -> Option<(R, SharedQueue)> {
        self.just_seen.take();
        Some(
            self.shared
                .update_bytes(self.rules[limit].as_ref()?.entry, |bytes| {
                    let mut queue = SharedQueue::from_bytes(bytes);
                    let result = change(&mut queue);
                    let has_changed = queue.as_bytes() != bytes;
                    queue.as_bytes().clone_into(bytes);
                    ((result, queue), has_changed)
                }),
        )
    }

    /// False if the queue is full.
    pub fn join(&mut self, env: &Env<'_>, id: u64, entry: QueueEntry) -> bool {
        let size = self.rules[entry.limit]
            .as_ref()
            .map_or(0, |rules| rules.size);
        let (lane, place) = (self.local.insert(id, entry), entry.place(env.worker()));
        let join = |queue: &mut SharedQueue| queue.join(&place, lane, size);
        let Some((Joined::Yes { displaced }, queue)) = self.update(entry.limit, join) else {
            self.local.remove(id);
            return false;
        };
        if let Some((key, worker)) = displaced {
            env.wake(worker, self.line(entry.limit, key));
        }
        // A visit decides only this worker's first waiter, so one that joins behind it needs none.
        // One that comes from another limit's queue keeps its age, and may join at the front.
        let leads_lane = self.local.ids(entry.line, entry.rank).next() == Some(id);
        let first = || queue.next_of(entry.key, place.worker).map(|next| next.0);
        if leads_lane && first() == Some(place.rank) {
            // Whoever freed capacity since the decision did not see this lane.
            self.local.visit_at(entry.line, env.now + HEARTBEAT);
            env.wake(place.worker, entry.line);
        }
        true
    }

    pub fn leave(&mut self, env: &Env<'_>, id: u64, was_served: bool) -> Option<QueueEntry> {
        let (entry, lane) = self.local.remove(id)?;
        let place = entry.place(env.worker());
        let leave = |queue: &mut SharedQueue| queue.leave(&place, lane, was_served);
        let Some(((), queue)) = self.update(entry.limit, leave) else {
            return Some(entry);
        };
        // After serving, this worker looks at its own lanes again anyway.
        let next = queue.next_worker(entry.key);
        if let Some(next) = next.filter(|next| !was_served || *next != env.worker()) {
            env.wake(next, entry.line);
        }
        self.just_seen
            .set(was_served.then_some((entry.limit, queue)));
        Some(entry)
    }

    /// Tells whoever is next in a budget's line that capacity may have been freed.
    pub fn wake_next(&self, env: &Env<'_>, limit: usize, key: u64) {
        if let Some(next) = self
            .read(env, limit)
            .and_then(|queue| queue.next_worker(key))
        {
            env.wake(next, self.line(limit, key));
        }
    }

    /// Must follow each run of [`Self::poll_due`] and the decisions that it asks for.
    pub fn stop_serving(&mut self) {
        self.just_seen.take();
    }

    pub fn visit(&mut self, line: u64, now: Instant) {
        self.local.visit_at(line, now);
    }

    /// The line's first waiter here must wait on. `is_first` says that no other worker's is ahead of it.
    pub fn postpone(&mut self, now: Instant, entry: &QueueEntry, wait: Wait, is_first: bool) {
        let is_fleet = self.rules[entry.limit]
            .as_ref()
            .is_some_and(|rules| rules.is_fleet);
        // Wakes should come sooner; looking each heartbeat covers a worker ahead that has died.
        let span = match wait {
            Wait::Estimate(_) if is_fleet => FLEET_POLL,
            Wait::Exact(span) if is_first => span,
            Wait::Exact(span) => span.max(Span::millis(1)),
            _ => HEARTBEAT,
        };
        self.local
            .visit_at(entry.line, now + span.clamp(Span(1), HEARTBEAT));
    }

    #[inline]
    pub fn next_tick(&self) -> Instant {
        if self.local.is_empty() {
            return Instant::NEVER;
        }
        let events = [self.local.next_visit(), self.local.next_deadline()];
        events
            .into_iter()
            .flatten()
            .fold(Instant::NEVER, |next, event| next.min(event.0))
    }

    /// Turns come before deadlines, so that a late tick costs no waiter its turn.
    pub fn poll_due(&mut self, env: &Env<'_>) -> Option<Due> {
        let is_due = |event: &(Instant, u64)| event.0 <= env.now;
        loop {
            if let Some((_, line)) = self.local.next_visit().filter(is_due) {
                match self.first_in_line(env, line) {
                    Some(due) => return Some(due),
                    None => continue,
                }
            }
            let (deadline, id) = self.local.next_deadline().filter(is_due)?;
            let line = self.local.entry(id)?.line;
            if self.local.was_visited(line, deadline) {
                return Some(Due::Expired(id));
            }
            // A wake may be on its way.
            self.local.visit_at(line, env.now);
        }
    }

    fn first_in_line(&mut self, env: &Env<'_>, line: u64) -> Option<Due> {
        let ((limit, key), worker) = (self.local.visit(line, env.now)?, env.worker());
        let queue = self.read(env, limit);
        let lane = |rank| self.local.ids(line, rank);
        if let Some(queue) = queue {
            if let Some(id) = queue
                .to_shed(key, worker)
                .and_then(|rank| lane(rank).next_back())
            {
                return Some(Due::Displaced(id));
            }
            if let Some((rank, is_first)) = queue.next_of(key, worker)
                && let Some(id) = lane(rank).next()
                && let Some(entry) = self.local.entry(id)
            {
                self.just_seen.set(Some((limit, queue)));
                return Some(match entry.timeout <= env.now {
                    true => Due::Expired(id),
                    false => Due::Turn {
                        id,
                        entry,
                        is_first,
                    },
                });
            }
        }
        // This worker stalled for so long that it was taken for dead, and its lanes were dropped.
        self.update(limit, |queue| {
            self.local
                .lanes(line)
                .for_each(|(entry, lane)| queue.publish(&entry.place(worker), lane, 0));
        });
        self.local.visit_at(line, env.now + Span::millis(1));
        None
    }
}
