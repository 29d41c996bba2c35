//! Taking a request as a job, to run it later.

use crate::{KeyId, Limit, Policy, Queue, Queueing, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Defer {
    pub when: DeferWhen,
    /// How long a job may wait to start.
    pub wait: Span,
    /// How long its outcome is kept.
    pub keep: Span,
    /// The most jobs that wait for one budget, or for one value of `fair` in it.
    pub size: u32,
    pub fair: Option<KeyId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeferWhen {
    /// Over the limit, if the request sends `Prefer: respond-async`.
    Asked,
    OverLimit,
    Always,
}

impl Limit {
    /// Whether it holds callers' own requests, and not only [jobs](Policy::add_job_queues).
    pub fn holds_requests(&self) -> bool {
        (self.queue.as_ref()).is_some_and(|queue| queue.wait > Span::ZERO)
    }
}

impl Policy {
    pub const DEFAULT_JOBS_PATH: &str = "/_weir/jobs";

    pub fn defers(&self) -> bool {
        self.limits.iter().any(|limit| limit.defer.is_some())
    }

    /// Gives each limit that can have a queue, and has none, one in which only jobs wait. Whichever
    /// limit holds a job back, new requests then come after it.
    pub fn add_job_queues(&mut self) {
        let can_queue =
            |it: &&mut Limit| !it.shadow && it.kind.traits().queueing != Queueing::Never;
        for limit in self.limits.iter_mut().filter(can_queue) {
            limit.queue.get_or_insert(Queue {
                wait: Span::ZERO,
                size: 100_000,
                fair: None,
                weights: Vec::new(),
                priority: Vec::new(),
            });
        }
    }
}
