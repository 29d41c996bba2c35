//! One worker's part in its proxy's membership of the fleet: hellos, whether the ledger can be
//! reached, and the count of open leases that a stopping proxy waits on.

use weir_policy::Span;

use super::status::FleetStatus;
use crate::kind::{Env, LedgerStatus};
use crate::shared::{EntryId, Shared};
use crate::time::Instant;
use crate::wire::{Hello, Membership};

const HELLO_INTERVAL: Span = Span::secs(5);
const SMALL_FLEET: u64 = 8;

/// How a call went.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Reach {
    #[default]
    Reached,
    Unreachable,
    /// The ledger has another format.
    Incompatible,
}

pub(super) struct Member {
    shared: Shared,
    entry: EntryId,
    hello: Hello,
    pub status: LedgerStatus,
    reach: Reach,
    owes_hello: bool,
    /// Whether the other workers know that this one has open leases.
    is_known_open: bool,
}

impl Member {
    /// `hello.proxy` becomes the proxy's id, unless another worker has chosen one.
    pub fn new(shared: Shared, hello: Hello) -> Self {
        Self {
            shared,
            entry: FleetStatus::entry(&hello.policy),
            hello,
            status: LedgerStatus::default(),
            reach: Reach::default(),
            owes_hello: false,
            is_known_open: false,
        }
    }

    /// Longer in a large fleet, so that it costs the ledger no more than in a small one.
    pub fn scaled(&self, interval: Span) -> Span {
        interval * (u64::from(self.status.other_proxies) / SMALL_FLEET + 1)
    }

    /// The count may lag, but must not read 0 while stopping the proxy would lose something.
    pub fn announce_open(&mut self, env: &Env<'_>) {
        if !std::mem::replace(&mut self.is_known_open, true) {
            self.shared.update(self.entry, |fleet: &mut FleetStatus| {
                fleet.set_open_leases(env, 1)
            });
        }
    }

    /// Compares notes with the other workers, and takes the leases that were handed off.
    pub fn refresh(&mut self, env: &Env<'_>, open: usize) -> Vec<(u64, u64, u32)> {
        let (is_turn, proxies, handed_off) =
            self.shared.update(self.entry, |fleet: &mut FleetStatus| {
                fleet.set_open_leases(env, open + fleet.handed_off.len());
                let is_turn = fleet.next_hello <= env.now;
                if is_turn {
                    fleet.next_hello = env.now + HELLO_INTERVAL;
                }
                (
                    is_turn,
                    fleet.membership.proxies,
                    std::mem::take(&mut fleet.handed_off),
                )
            });
        self.status.other_proxies = proxies.saturating_sub(1);
        self.is_known_open = open + handed_off.len() > 0;
        // A worker that cannot reach the ledger probes with hellos of its own.
        self.owes_hello |= is_turn || self.status.is_unreachable;
        handed_off
    }

    pub fn hand_off(&self, leases: &[(u64, u64, u32)]) {
        self.shared.update(self.entry, |fleet: &mut FleetStatus| {
            fleet.handed_off.extend(leases)
        });
    }

    pub fn owes_hello(&self) -> bool {
        self.owes_hello
    }

    pub fn take_hello(&mut self) -> Option<Hello> {
        std::mem::take(&mut self.owes_hello).then(|| {
            let own_id = |fleet: &mut FleetStatus| *fleet.proxy.get_or_insert(self.hello.proxy);
            Hello {
                proxy: self.shared.update(self.entry, own_id),
                ..self.hello.clone()
            }
        })
    }

    pub fn handle_reply(&mut self, now: Instant, reach: Reach, membership: Option<Membership>) {
        let before = std::mem::replace(&mut self.reach, reach);
        if before == reach && membership.is_none() {
            return;
        }
        let is_unreachable = reach != Reach::Reached;
        let proxies = self.shared.update(self.entry, |fleet: &mut FleetStatus| {
            fleet.is_unreachable = is_unreachable;
            fleet.is_incompatible = reach == Reach::Incompatible;
            let counted_before = fleet.membership.proxies;
            fleet.membership = membership.unwrap_or(fleet.membership);
            if before != Reach::Reached && !is_unreachable {
                // A ledger that is just back has yet to hear from the others, and may fail again.
                fleet.membership.proxies = fleet.membership.proxies.max(counted_before);
                fleet.next_hello = now + Span::SECOND;
            }
            fleet.membership.proxies
        });
        self.status.is_unreachable = is_unreachable;
        self.status.other_proxies = proxies.saturating_sub(1);
    }
}
