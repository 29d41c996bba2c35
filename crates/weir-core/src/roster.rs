//! Which workers are alive. A VM that traps never runs again, so whatever it held, permits and
//! places in a queue, is in the name of a seat that lapses without a heartbeat.

use serde::{Deserialize, Serialize};
use weir_policy::Span;

use crate::store::{EntryId, Shared};
use crate::time::Instant;

pub(crate) const HEARTBEAT: Span = Span::SECOND;
const LIFETIME: Span = Span::secs(5);

/// Never reused, so what a lapsed seat held stays lapsed.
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
    bytemuck::Pod,
    bytemuck::Zeroable,
)]
#[repr(transparent)]
pub(crate) struct Holder(u32);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub holder: Holder,
    /// Reused, because the host cannot delete a mailbox.
    pub mailbox: u32,
    renewed: Instant,
}

impl Seat {
    fn is_live(&self, now: Instant) -> bool {
        now - self.renewed < LIFETIME
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Seats {
    issued: u32,
    taken: Vec<Seat>,
}

impl Seats {
    fn renew(&mut self, holder: Holder, now: Instant) -> Seat {
        self.taken.retain(|seat| seat.is_live(now));
        // Close to lapsing, others may already have freed what the seat held.
        let own = self.taken.iter_mut().find(|seat| seat.holder == holder);
        if let Some(seat) = own.filter(|seat| seat.is_live(now + HEARTBEAT)) {
            seat.renewed = now;
            return *seat;
        }
        self.issued = self.issued.wrapping_add(1);
        let is_free = |mailbox: &u32| self.taken.iter().all(|seat| seat.mailbox != *mailbox);
        let mailbox = (0..).find(is_free).unwrap_or_default();
        let seat = Seat {
            holder: Holder(self.issued),
            mailbox,
            renewed: now,
        };
        self.taken.push(seat);
        seat
    }
}

pub(crate) struct Roster {
    entry: EntryId,
    own: Option<Seat>,
    last_read: Seats,
}

impl Roster {
    pub fn new() -> Self {
        Self {
            entry: EntryId::named(["roster"]),
            own: None,
            last_read: Seats::default(),
        }
    }

    pub fn holder(&self) -> Holder {
        self.own.map(|seat| seat.holder).unwrap_or_default()
    }

    pub fn next_heartbeat(&self) -> Instant {
        self.own
            .map(|seat| seat.renewed + HEARTBEAT)
            .unwrap_or_default()
    }

    /// Keeps this worker's seat alive, and returns the seat if it is a new one.
    pub fn attend(&mut self, shared: &mut Shared, now: Instant) -> Option<Seat> {
        if now < self.next_heartbeat() {
            return None;
        }
        let before = self.holder();
        let (seat, seats) = shared.update(self.entry, |seats: &mut Seats| {
            (seats.renew(before, now), seats.clone())
        });
        self.own = Some(seat);
        self.last_read = seats;
        (seat.holder != before).then_some(seat)
    }

    pub fn leave(&mut self, shared: &mut Shared) {
        if let Some(own) = self.own.take() {
            shared.update(self.entry, |seats: &mut Seats| {
                seats.taken.retain(|seat| seat.holder != own.holder);
            });
        }
    }

    /// The holder's seat, if it is alive.
    pub fn seat(&mut self, shared: &mut Shared, holder: Holder, now: Instant) -> Option<Seat> {
        let find = |seats: &Seats| {
            seats
                .taken
                .iter()
                .find(|seat| seat.holder == holder && seat.is_live(now))
                .copied()
        };
        find(&self.last_read).or_else(|| {
            self.last_read = shared.get(self.entry);
            find(&self.last_read)
        })
    }
}
