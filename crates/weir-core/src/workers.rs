//! Which of a proxy's workers are alive, and how to wake them.
//!
//! A Wasm VM that traps never runs again. So permits, reservations and queue entries carry their
//! worker's id, and are freed 5 s after its heartbeat stops. Only time in which some worker ran
//! counts: when the whole process is paused, nobody has died.

use std::cell::RefCell;
use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use weir_policy::Span;

use crate::shared::{EntryId, Shared};
use crate::time::Instant;

pub(crate) const HEARTBEAT: Span = Span::SECOND;
const LIFETIME: Span = Span::secs(5);
/// A longer silence from every worker is a pause.
const LONGEST_GAP: Span = Span::millis(1500);
/// A heartbeat that is later than this shows that its worker was kept from running.
const STALL: Span = Span::millis(250);

/// Never reused, so what a dead worker held stays freed.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Pod,
    Zeroable,
)]
#[repr(transparent)]
pub struct WorkerId(u32);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct WorkerSlot {
    id: WorkerId,
    /// Reused, because the host cannot delete a mailbox.
    mailbox: u32,
    /// The running time at which it is taken for dead.
    lapses: Span,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Slots {
    issued: u32,
    taken: Vec<WorkerSlot>,
    last_heartbeat: Instant,
    /// The time up to `last_heartbeat`, without pauses.
    running: Span,
}

impl Slots {
    fn running_at(&self, now: Instant) -> Span {
        self.running + (now - self.last_heartbeat).min(LONGEST_GAP)
    }

    fn find(&self, id: WorkerId, now: Instant) -> Option<WorkerSlot> {
        let slot = self.taken.iter().find(|slot| slot.id == id)?;
        (slot.lapses > self.running_at(now)).then_some(*slot)
    }

    fn renew(&mut self, id: WorkerId, lifetime: Span, now: Instant) -> WorkerSlot {
        let running = self.running_at(now);
        (self.running, self.last_heartbeat) = (running, self.last_heartbeat.max(now));
        self.taken.retain(|slot| slot.lapses > running);
        let lapses = running + lifetime;
        // Close to lapsing, others may already have freed what this worker held.
        let own = self.taken.iter_mut().find(|slot| slot.id == id);
        if let Some(slot) = own.filter(|slot| slot.lapses > running + HEARTBEAT) {
            slot.lapses = lapses;
            return *slot;
        }
        self.issued = self.issued.wrapping_add(1);
        let is_free = |mailbox: &u32| self.taken.iter().all(|slot| slot.mailbox != *mailbox);
        let slot = WorkerSlot {
            id: WorkerId(self.issued),
            mailbox: (0..).find(is_free).unwrap_or_default(),
            lapses,
        };
        self.taken.push(slot);
        slot
    }
}

/// What the host must do for workers to reach each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mail {
    Listen { mailbox: u32 },
    Wake { mailbox: u32, line: u64 },
}

pub(crate) struct WorkerRegistry {
    shared: Shared,
    entry: EntryId,
    own: WorkerId,
    /// False where a worker cannot die alone, and so registers once.
    has_heartbeats: bool,
    next_heartbeat: Instant,
    /// When the last late heartbeat came.
    resumed: Instant,
    last_read: RefCell<Slots>,
    mail: RefCell<VecDeque<Mail>>,
}

impl WorkerRegistry {
    /// A worker that never holds anything need not register.
    pub fn new(shared: Shared, registers: bool, has_heartbeats: bool) -> Self {
        Self {
            shared,
            entry: EntryId::named(["workers"]),
            own: WorkerId::default(),
            has_heartbeats,
            next_heartbeat: if registers {
                Instant(0)
            } else {
                Instant::NEVER
            },
            resumed: Instant(0),
            last_read: RefCell::default(),
            mail: RefCell::default(),
        }
    }

    pub fn own(&self) -> WorkerId {
        self.own
    }

    #[inline]
    pub fn next_heartbeat(&self) -> Instant {
        if self.has_heartbeats {
            self.next_heartbeat
        } else {
            Instant::NEVER
        }
    }

    #[inline]
    pub fn heartbeat(&mut self, now: Instant) {
        if now >= self.next_heartbeat {
            self.renew(now);
        }
    }

    #[cold]
    fn renew(&mut self, now: Instant) {
        let (interval, lifetime) = match self.has_heartbeats {
            true => (HEARTBEAT, LIFETIME),
            false => (Span(u64::MAX), Span(u64::MAX)),
        };
        let (slot, slots) = self.shared.update(self.entry, |slots: &mut Slots| {
            (slots.renew(self.own, lifetime, now), slots.clone())
        });
        if std::mem::replace(&mut self.own, slot.id) != slot.id {
            let mailbox = slot.mailbox;
            self.mail.get_mut().push_back(Mail::Listen { mailbox });
        }
        self.last_read = slots.into();
        if now > self.next_heartbeat + STALL {
            self.resumed = now;
        }
        self.next_heartbeat = now + interval;
    }

    /// Holds only while a request is in flight, since an idle worker may skip its heartbeats.
    pub fn has_stalled_since(&self, then: Instant, now: Instant) -> bool {
        self.resumed > then || now > self.next_heartbeat + STALL
    }

    pub fn leave(&mut self) {
        if self.own != WorkerId::default() {
            self.shared.update(self.entry, |slots: &mut Slots| {
                slots.taken.retain(|slot| slot.id != self.own);
            });
        }
    }

    fn find(&self, id: WorkerId, now: Instant) -> Option<WorkerSlot> {
        let mut slots = self.last_read.borrow_mut();
        slots.find(id, now).or_else(|| {
            *slots = self.shared.get(self.entry);
            slots.find(id, now)
        })
    }

    pub fn is_alive(&self, id: WorkerId, now: Instant) -> bool {
        self.find(id, now).is_some()
    }

    /// Has a worker, which may be this one, look at a line of its queue.
    pub fn wake(&self, id: WorkerId, line: u64, now: Instant) {
        let Some(WorkerSlot { mailbox, .. }) = self.find(id, now) else {
            return;
        };
        let (wake, mut mail) = (Mail::Wake { mailbox, line }, self.mail.borrow_mut());
        // A repeat is only wasted work, so the search for one is kept short.
        if !mail.iter().rev().take(64).any(|other| *other == wake) {
            mail.push_back(wake);
        }
    }

    #[inline]
    pub fn has_mail(&mut self) -> bool {
        !self.mail.get_mut().is_empty()
    }

    pub fn poll_mail(&mut self) -> Option<Mail> {
        self.mail.get_mut().pop_front()
    }
}
