//! A limiter, its timer, and the one loop that carries out its actions.

use weir_policy::Span;

use crate::admission::{Admission, End, Settled};
use crate::limiter::{Action, Decision, Limiter};
use crate::refusal::Refusal;
use crate::request::{Headers, Request};
use crate::store::{CellStore, MemoryCells};
use crate::time::{Instant, Now};

/// What a worker needs from the program that it runs in.
pub trait Host<S = MemoryCells> {
    /// Lets a held request go upstream. Returns the admission if the request no longer exists.
    fn release(&mut self, id: u64, admission: Admission) -> Option<Admission>;

    /// Answers a held request, if it still exists.
    fn refuse(&mut self, id: u64, refusal: Refusal, limiter: &Limiter<S>);

    /// Posts the body to the ledger; the answer goes to [`Worker::handle_ledger_reply`]. Returns
    /// false if the call could not be made.
    fn call_ledger(&mut self, id: u64, body: Vec<u8>) -> bool;

    /// From now on, wakes sent to this mailbox are for this worker.
    fn listen(&mut self, mailbox: u32);

    /// Has the mailbox's worker, which may be this one, call [`Worker::handle_wake`].
    fn wake(&mut self, mailbox: u32, line: u64);

    /// Replaces the timer that calls [`Worker::handle_tick`]. `None` stops it.
    fn set_timer(&mut self, after: Option<Span>);
}

/// Each `handle_*` method is the limiter's, followed by [`Self::run_actions`].
pub struct Worker<S = MemoryCells> {
    pub limiter: Limiter<S>,
    /// When the host's timer is due, or [`Instant::NEVER`].
    timer: Instant,
}

impl<S: CellStore> Worker<S> {
    pub fn new(limiter: Limiter<S>) -> Self {
        let timer = Instant::NEVER;
        Self { limiter, timer }
    }

    #[inline]
    pub fn handle_request(
        &mut self,
        now: Now,
        id: u64,
        request: &impl Request,
        host: &mut impl Host<S>,
    ) -> Decision {
        let decision = self.limiter.handle_request(now, id, request);
        self.run_actions(now, host);
        decision
    }

    pub fn handle_cancel(&mut self, now: Now, id: u64, host: &mut impl Host<S>) {
        self.limiter.handle_cancel(now, id);
        self.run_actions(now, host);
    }

    pub fn handle_response(
        &mut self,
        now: Now,
        admission: &mut Admission,
        response: &impl Headers,
        host: &mut impl Host<S>,
    ) {
        self.limiter.handle_response(now, admission, response);
        self.run_actions(now, host);
    }

    /// `read` is shown the request's final costs.
    #[inline]
    pub fn handle_end(
        &mut self,
        now: Now,
        admission: Admission,
        end: End,
        host: &mut impl Host<S>,
        read: impl FnOnce(Settled<'_>),
    ) {
        read(self.limiter.handle_end(now, admission, end));
        self.run_actions(now, host);
    }

    pub fn handle_tick(&mut self, now: Now, host: &mut impl Host<S>) {
        self.limiter.handle_tick(now);
        self.timer = Instant::NEVER;
        self.run_actions(now, host);
        if self.timer == Instant::NEVER {
            host.set_timer(None);
        }
    }

    pub fn handle_wake(&mut self, now: Now, line: u64, host: &mut impl Host<S>) {
        self.limiter.handle_wake(now, line);
        self.run_actions(now, host);
    }

    pub fn handle_ledger_reply(
        &mut self,
        now: Now,
        id: u64,
        body: Option<&[u8]>,
        host: &mut impl Host<S>,
    ) {
        self.limiter.handle_ledger_reply(now, id, body);
        self.run_actions(now, host);
    }

    /// Call it once the worker has no requests left.
    pub fn retire(&mut self, now: Now, host: &mut impl Host<S>) {
        self.limiter.retire(now);
        host.set_timer(None);
    }

    /// Carries out the limiter's actions and sets the timer. Call it once at the start, so that a
    /// proxy joins its fleet before any request comes.
    #[inline(always)]
    pub fn run_actions(&mut self, now: Now, host: &mut impl Host<S>) {
        if self.limiter.may_have_actions() {
            self.drain_actions(now, host);
        }
        // Setting a timer is a call out of the VM, so one that is too early is left to fire.
        if let Some(next) = self.limiter.next_tick()
            && next < self.timer
        {
            self.timer = next;
            host.set_timer(Some(next - now.monotonic));
        }
    }

    // Most requests cause no action, and this keeps their path small.
    #[inline(never)]
    fn drain_actions(&mut self, now: Now, host: &mut impl Host<S>) {
        while let Some(action) = self.limiter.poll_action() {
            match action {
                Action::Release { id, admission } => {
                    if let Some(unused) = host.release(id, admission) {
                        self.limiter.handle_end(now, unused, End::HungUp);
                    }
                }
                Action::Refuse { id, refusal } => host.refuse(id, refusal, &self.limiter),
                Action::Call { id, body } => {
                    if !host.call_ledger(id, body) {
                        self.limiter.handle_ledger_reply(now, id, None);
                    }
                }
                Action::Listen { mailbox } => host.listen(mailbox),
                Action::Wake { mailbox, line } => host.wake(mailbox, line),
            }
        }
    }
}
