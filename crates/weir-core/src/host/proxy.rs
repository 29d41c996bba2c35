//! A proxy in virtual time: workers that share their state, as Envoy's do, with their mailboxes,
//! timers and held requests. Times are spans since the start of the run.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_policy::{Policy, Span};

use super::event_queue::{EventQueue, NEVER};
use super::worker::{Host, Worker};
use crate::admission::{Admission, End, Settled};
use crate::claim::LimitStatus;
use crate::limiter::{Decision, Limiter, Setup};
use crate::refusal::Refusal;
use crate::reply::HeaderEdit;
use crate::request::{Headers, Request};
use crate::store::MemoryCells;
use crate::time::{Instant, Now};

/// What a machine's clocks read at the start of the run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub monotonic: Instant,
    pub wall: Span,
}

impl Clock {
    pub fn read(&self, time: Span) -> Now {
        Now {
            monotonic: self.monotonic + time,
            wall: self.wall + time,
        }
    }
}

/// A proxy numbers its workers from 0, in the order they start, and never reuses a number.
pub type WorkerId = usize;

pub enum ProxyEvent<T> {
    /// A held request was admitted.
    Released(T, Admission),
    /// A held request was refused.
    Refused(T, Refusal),
    /// Post the body to the ledger, and give its answer to [`Proxy::handle_ledger_reply`].
    LedgerCall {
        worker: WorkerId,
        id: u64,
        body: Vec<u8>,
    },
}

/// `T` is what the caller keeps with a held request. After each call that takes a time, call
/// [`Self::poll_event`] until it yields nothing.
///
/// # Panics
///
/// If it is given the id of a worker that has not started or has retired.
pub struct Proxy<T> {
    clock: Clock,
    cells: MemoryCells,
    /// `None` once retired.
    workers: Vec<Option<Box<Slot>>>,
    shared: Shared<T>,
}

struct Slot {
    worker: Worker,
    local: Local,
}

/// The host's state for one worker.
struct Local {
    id: WorkerId,
    tick_at: Span,
    /// Requests that are held or in flight.
    open: usize,
}

/// The host's state for all workers.
struct Shared<T> {
    timer_resolution: Span,
    /// May hold timers that have since been replaced or stopped.
    timers: EventQueue<WorkerId>,
    listeners: FxHashMap<u32, WorkerId>,
    wakes: VecDeque<(u32, u64)>,
    held: FxHashMap<u64, (WorkerId, T)>,
    events: VecDeque<ProxyEvent<T>>,
}

impl<T> Proxy<T> {
    /// A timer runs for a whole number of `timer_resolution`, and at least one; zero makes timers exact.
    pub fn new(clock: Clock, timer_resolution: Span) -> Self {
        Self {
            clock,
            cells: MemoryCells::default(),
            workers: Vec::new(),
            shared: Shared {
                timer_resolution,
                timers: EventQueue::default(),
                listeners: FxHashMap::default(),
                wakes: VecDeque::new(),
                held: FxHashMap::default(),
                events: VecDeque::new(),
            },
        }
    }

    pub fn start_worker(&mut self, time: Span, policy: Policy, setup: Setup<'_>) -> WorkerId {
        self.add_worker(time, Limiter::new(policy, setup, self.cells.clone()))
    }

    /// Forgets everything but the newest policy, on which worker 0 starts at time zero.
    pub fn restart(&mut self, clock: Clock, setup: Setup<'_>) {
        let old = std::mem::replace(self, Self::new(clock, self.shared.timer_resolution));
        if let Some(newest) = old.workers.into_iter().flatten().next_back() {
            let limiter = newest.worker.limiter.restarted(setup, self.cells.clone());
            self.add_worker(Span::ZERO, limiter);
        }
    }

    fn add_worker(&mut self, time: Span, limiter: Limiter) -> WorkerId {
        let id = self.workers.len();
        self.workers.push(Some(Box::new(Slot {
            worker: Worker::new(limiter),
            local: Local {
                id,
                tick_at: NEVER,
                open: 0,
            },
        })));
        let (worker, now, mut host) = self.enter(id, time);
        worker.run_actions(now, &mut host);
        id
    }

    /// Starts a worker on a new policy, and retires those that have no requests left. As in Envoy,
    /// usage carries over, and a request ends on the worker where it began.
    pub fn reload(&mut self, time: Span, policy: Policy, setup: Setup<'_>) -> WorkerId {
        for id in 0..self.workers.len() {
            if (self.workers[id].as_ref()).is_some_and(|slot| slot.local.open == 0) {
                let (worker, now, mut host) = self.enter(id, time);
                worker.retire(now, &mut host);
                self.workers[id] = None;
                self.shared.listeners.retain(|_, listener| *listener != id);
            }
        }
        self.start_worker(time, policy, setup)
    }

    pub fn limiter(&self, worker: WorkerId) -> &Limiter {
        match &self.workers[worker] {
            Some(slot) => &slot.worker.limiter,
            None => unreachable!("the worker has retired"),
        }
    }

    /// Where a request would stand with each limit. Changes nothing.
    pub fn peek(
        &mut self,
        time: Span,
        worker: WorkerId,
        request: &impl Request,
    ) -> Vec<LimitStatus> {
        let (worker, now, _) = self.enter(worker, time);
        worker.limiter.peek(now, request)
    }

    /// If the request is held, `keep` makes the value that comes back with its verdict.
    #[inline]
    pub fn handle_request(
        &mut self,
        time: Span,
        worker: WorkerId,
        id: u64,
        request: &impl Request,
        keep: impl FnOnce() -> T,
    ) -> Decision {
        let (worker, now, mut host) = self.enter(worker, time);
        let decision = worker.handle_request(now, id, request, &mut host);
        if let Decision::Hold = decision {
            host.shared.held.insert(id, (host.local.id, keep()));
        }
        host.local.open += usize::from(!matches!(decision, Decision::Refuse(_)));
        decision
    }

    pub fn is_held(&self, id: u64) -> bool {
        self.shared.held.contains_key(&id)
    }

    /// The caller of a held request leaves. Returns `None` if it is no longer held.
    pub fn cancel(&mut self, time: Span, id: u64) -> Option<T> {
        let (worker, kept) = self.shared.held.remove(&id)?;
        let (worker, now, mut host) = self.enter(worker, time);
        host.local.open -= 1;
        worker.handle_cancel(now, id, &mut host);
        Some(kept)
    }

    /// Shows the limiter the whole response to an admitted request. If the caller's copy of its
    /// headers is given as `sent_on`, the quota headers are added to that.
    #[inline]
    pub fn handle_response(
        &mut self,
        time: Span,
        worker: WorkerId,
        admission: &mut Admission,
        (response, body): (&impl Headers, &[u8]),
        sent_on: Option<&mut Vec<(String, String)>>,
    ) {
        if admission.follows_response() {
            let (worker, now, mut host) = self.enter(worker, time);
            worker.handle_response(now, admission, response, &mut host);
        }
        if let Some(headers) = sent_on {
            self.limiter(worker)
                .response_headers(admission, response, |name, value, edit| {
                    if edit == HeaderEdit::Replace {
                        headers.retain(|(other, _)| other != name);
                    }
                    headers.push((name.to_owned(), value.to_owned()));
                });
        }
        if !body.is_empty() {
            admission.handle_body(body);
        }
    }

    /// Must follow every admission. `read` is shown the request's final costs.
    #[inline]
    pub fn handle_end(
        &mut self,
        time: Span,
        worker: WorkerId,
        admission: Admission,
        end: End,
        read: impl FnOnce(Settled<'_>),
    ) {
        let (worker, now, mut host) = self.enter(worker, time);
        host.local.open -= 1;
        worker.handle_end(now, admission, end, &mut host, read);
    }

    /// An answer for a worker that has since retired is dropped.
    pub fn handle_ledger_reply(&mut self, time: Span, worker: WorkerId, id: u64, body: &[u8]) {
        if self.workers[worker].is_some() {
            let (worker, now, mut host) = self.enter(worker, time);
            worker.handle_ledger_reply(now, id, Some(body), &mut host);
        }
    }

    /// When to call [`Self::handle_tick`], or [`NEVER`].
    pub fn next_tick(&self) -> Span {
        self.shared.timers.next_at()
    }

    /// Fires the earliest timer, if it is due.
    pub fn handle_tick(&mut self, time: Span) {
        let due = self.next_tick();
        if due <= time
            && let Some(worker) = self.shared.timers.pop()
            && (self.workers[worker].as_ref()).is_some_and(|slot| slot.local.tick_at == due)
        {
            let (worker, now, mut host) = self.enter(worker, time);
            worker.handle_tick(now, &mut host);
        }
    }

    /// Whether [`Self::poll_event`] has anything to do.
    #[inline]
    pub fn has_events(&self) -> bool {
        !(self.shared.events.is_empty() && self.shared.wakes.is_empty())
    }

    /// Also delivers the wakes that workers have sent each other.
    pub fn poll_event(&mut self, time: Span) -> Option<ProxyEvent<T>> {
        while self.shared.events.is_empty() {
            let (mailbox, line) = self.shared.wakes.pop_front()?;
            if let Some(&worker) = self.shared.listeners.get(&mailbox) {
                let (worker, now, mut host) = self.enter(worker, time);
                worker.handle_wake(now, line, &mut host);
            }
        }
        self.shared.events.pop_front()
    }

    /// Stops without telling the limiters. Returns the held requests, in order of id.
    pub fn crash(self) -> impl Iterator<Item = T> {
        let mut held = self.shared.held;
        // A hash table's order differs between platforms.
        let mut ids: Vec<u64> = held.keys().copied().collect();
        tiny_sort::unstable::sort(&mut ids);
        ids.into_iter()
            .filter_map(move |id| Some(held.remove(&id)?.1))
    }

    #[inline]
    fn enter(&mut self, worker: WorkerId, time: Span) -> (&mut Worker, Now, VirtualHost<'_, T>) {
        let Some(Slot { worker, local }) = self.workers[worker].as_deref_mut() else {
            unreachable!("the worker has retired");
        };
        let host = VirtualHost {
            time,
            local,
            shared: &mut self.shared,
        };
        (worker, self.clock.read(time), host)
    }
}

/// The proxy as one worker sees it during one event.
struct VirtualHost<'a, T> {
    time: Span,
    local: &'a mut Local,
    shared: &'a mut Shared<T>,
}

impl<T> Host for VirtualHost<'_, T> {
    fn release(&mut self, id: u64, admission: Admission) -> Option<Admission> {
        let Some((_, kept)) = self.shared.held.remove(&id) else {
            return Some(admission);
        };
        let event = ProxyEvent::Released(kept, admission);
        self.shared.events.push_back(event);
        None
    }

    fn refuse(&mut self, id: u64, refusal: Refusal, _: &Limiter) {
        if let Some((_, kept)) = self.shared.held.remove(&id) {
            self.local.open -= 1;
            let event = ProxyEvent::Refused(kept, refusal);
            self.shared.events.push_back(event);
        }
    }

    fn call_ledger(&mut self, id: u64, body: Vec<u8>) -> bool {
        let worker = self.local.id;
        let event = ProxyEvent::LedgerCall { worker, id, body };
        self.shared.events.push_back(event);
        true
    }

    fn listen(&mut self, mailbox: u32) {
        self.shared.listeners.insert(mailbox, self.local.id);
    }

    fn wake(&mut self, mailbox: u32, line: u64) {
        self.shared.wakes.push_back((mailbox, line));
    }

    fn set_timer(&mut self, after: Option<Span>) {
        self.local.tick_at = match (after, self.shared.timer_resolution) {
            (None, _) => NEVER,
            (Some(after), Span::ZERO) => self.time + after,
            (Some(after), step) => self.time + step * after.0.div_ceil(step.0).max(1),
        };
        if self.local.tick_at != NEVER {
            self.shared.timers.push(self.local.tick_at, self.local.id);
        }
    }
}
