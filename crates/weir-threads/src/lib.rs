//! Timers and wake-ups for the native module's workers.
//!
//! Envoy gives a module no timer, and no way to reach a worker's thread but through a live stream.
//! So each worker's state is a [`Task`] behind a lock, and whichever thread has an event for it
//! runs it: its own thread for requests, one timer thread for ticks, and the waker's for a wake.
//!
//! No thread holds two workers' locks. The pool's locks are taken inside a worker's, never around it.

#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError, Weak};
#[cfg(not(feature = "loom"))]
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

#[cfg(feature = "loom")]
use loom::sync::{Condvar, Mutex, MutexGuard};

/// How long after a tick that panicked the next one comes.
const AFTER_PANIC: Duration = Duration::from_secs(1);

pub trait Task: Send + 'static {
    /// The time on a monotonic clock.
    fn now() -> Duration;

    fn handle_tick(&mut self);

    fn handle_wake(&mut self, line: u64);

    /// What it has asked for since its worker last looked.
    fn effects(&mut self) -> &mut Vec<Effect>;
}

pub enum Effect {
    /// Replaces the time of the next tick.
    Timer(Option<Duration>),
    Listen {
        mailbox: u32,
    },
    Wake {
        mailbox: u32,
        line: u64,
    },
    /// Runs while its thread holds no lock, so it may use any worker.
    Unlocked(Box<dyn FnOnce() + Send>),
}

/// By when each is due, and then by its worker's address.
type Timers<T> = BTreeMap<(Duration, usize), Weak<Worker<T>>>;

/// What the workers of one process share.
pub struct Pool<T> {
    timers: Mutex<Timers<T>>,
    first_timer_changed: Condvar,
    mailboxes: Mutex<BTreeMap<u32, Weak<Worker<T>>>>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self {
            timers: Mutex::new(BTreeMap::new()),
            first_timer_changed: Condvar::new(),
            mailboxes: Mutex::new(BTreeMap::new()),
        }
    }
}

impl<T: Task> Pool<T> {
    /// Waits until a timer is due, and runs its tick. The timer thread does nothing else.
    pub fn tick_next(&self) {
        let Some(worker) = self.wait_for_timer().upgrade() else {
            return;
        };
        if catch_unwind(AssertUnwindSafe(|| worker.run(T::handle_tick))).is_err() {
            let again = Effect::Timer(Some(T::now() + AFTER_PANIC));
            worker.run(|task| task.effects().push(again));
        }
    }

    fn wait_for_timer(&self) -> Weak<Worker<T>> {
        let mut timers = lock(&self.timers);
        loop {
            let Some(first) = timers.first_entry() else {
                let woken = self.first_timer_changed.wait(timers);
                timers = woken.unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let left = first.key().0.saturating_sub(T::now());
            if left.is_zero() {
                return first.remove();
            }
            let woken = self.first_timer_changed.wait_timeout(timers, left);
            timers = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn listener(&self, mailbox: u32) -> Option<Arc<Worker<T>>> {
        lock(&self.mailboxes).get(&mailbox)?.upgrade()
    }
}

/// Cache lines of its own, so that workers do not slow each other.
#[repr(align(128))]
pub struct Worker<T> {
    state: Mutex<State<T>>,
    this: Weak<Self>,
    pool: Arc<Pool<T>>,
}

struct State<T> {
    /// `None` once it has retired.
    task: Option<T>,
    /// When its latest timer was or is due.
    due: Option<Duration>,
}

impl<T: Task> Worker<T> {
    pub fn new(pool: &Arc<Pool<T>>, task: T) -> Arc<Self> {
        let (task, due) = (Some(task), None);
        Arc::new_cyclic(|this| Self {
            state: Mutex::new(State { task, due }),
            this: this.clone(),
            pool: pool.clone(),
        })
    }

    /// Passes the task an event, and carries out the effects. `None` if it has retired.
    #[inline]
    pub fn run<R>(&self, event: impl FnOnce(&mut T) -> R) -> Option<R> {
        let mut state = lock(&self.state);
        let task = state.task.as_mut()?;
        let result = event(task);
        if !task.effects().is_empty() {
            self.carry_out(state);
        }
        Some(result)
    }

    /// Passes the task its last event, whose effects are dropped.
    pub fn retire(&self, event: impl FnOnce(&mut T)) {
        let mut state = lock(&self.state);
        self.set_timer(&mut state, None);
        if let Some(mut task) = state.task.take() {
            event(&mut task);
        }
    }

    /// A loop, since one wake can lead to any number of others.
    #[inline(never)]
    fn carry_out(&self, state: MutexGuard<'_, State<T>>) {
        let mut later = VecDeque::new();
        self.unlock(state, &mut later);
        while let Some(effect) = later.pop_front() {
            match effect {
                Effect::Wake { mailbox, line } => {
                    if let Some(worker) = self.pool.listener(mailbox) {
                        let mut state = lock(&worker.state);
                        state.task.iter_mut().for_each(|it| it.handle_wake(line));
                        worker.unlock(state, &mut later);
                    }
                }
                Effect::Unlocked(action) => action(),
                Effect::Timer(_) | Effect::Listen { .. } => {}
            }
        }
    }

    /// First carries out the effects whose order matters, and leaves the others in `later`.
    fn unlock(&self, mut state: MutexGuard<'_, State<T>>, later: &mut VecDeque<Effect>) {
        let mut timer = None;
        for effect in state.task.iter_mut().flat_map(|it| it.effects().drain(..)) {
            match effect {
                Effect::Timer(due) => timer = Some(due),
                Effect::Listen { mailbox } => {
                    lock(&self.pool.mailboxes).insert(mailbox, self.this.clone());
                }
                effect => later.push_back(effect),
            }
        }
        if let Some(due) = timer {
            self.set_timer(&mut state, due);
        }
    }

    fn set_timer(&self, state: &mut State<T>, due: Option<Duration>) {
        let key = |due| (due, self.this.as_ptr().addr());
        let mut timers = lock(&self.pool.timers);
        let first = timers.first_key_value().map(|first| first.0.0);
        if let Some(old) = std::mem::replace(&mut state.due, due) {
            timers.remove(&key(old));
        }
        if let Some(due) = due {
            timers.insert(key(due), self.this.clone());
            if first.is_none_or(|first| due < first) {
                self.pool.first_timer_changed.notify_one();
            }
        }
    }
}

/// One thread's panic must not stop the others.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
