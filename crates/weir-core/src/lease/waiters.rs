//! The requests that wait for the ledger's answer.

use std::collections::VecDeque;

use weir_policy::Span;

use super::batch::Waiting;
use crate::time::Instant;

pub(crate) struct Waiters {
    timeout: Span,
    /// Those whose answer has come.
    answered: VecDeque<Waiting>,
    /// When each request's time is up.
    deadlines: VecDeque<(Instant, u64)>,
}

impl Waiters {
    pub(super) fn new(timeout: Span) -> Self {
        Self {
            timeout,
            answered: VecDeque::new(),
            deadlines: VecDeque::new(),
        }
    }

    /// A request waits for its leases no longer than the fleet's timeout.
    pub fn start_timeout(&mut self, now: Instant, id: u64) {
        self.deadlines.push_back((now + self.timeout, id));
    }

    pub(super) fn answer(&mut self, waiting: impl IntoIterator<Item = Waiting>) {
        self.answered.extend(waiting);
    }

    pub(super) fn has_answered(&self) -> bool {
        !self.answered.is_empty()
    }

    pub fn poll_answered(&mut self) -> Option<Waiting> {
        self.answered.pop_front()
    }

    pub fn poll_overdue(&mut self, now: Instant, is_waiting: impl Fn(u64) -> bool) -> Option<u64> {
        while self
            .deadlines
            .pop_front_if(|it| !is_waiting(it.1))
            .is_some()
        {}
        Some(self.deadlines.pop_front_if(|it| it.0 <= now)?.1)
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        match self.has_answered() {
            true => Some(Instant::default()),
            false => self.deadlines.front().map(|deadline| deadline.0),
        }
    }
}
