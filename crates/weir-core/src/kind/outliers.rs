//! Tells failures that are one caller's own from the upstream's, and gives such a caller a circuit
//! of its own. Nothing is kept until failures are common.
//!
//! Failures are confined to some callers if the rest are not failing. That is asked first of
//! addresses, and then of the identities at an address. A caller who varies its credential fails
//! under many identities, so its address is stopped.

use serde::{Deserialize, Serialize};
use weir_policy::Breaker as Settings;

use super::algorithm::{Origin, Wait};
use super::circuit::CircuitState;
use super::tally::{Slices, Tally};
use crate::time::Instant;

/// How many addresses, and how many identities, are counted besides those that are stopped.
const MOST_SUSPECTS: usize = 3;
const MOST_STOPPED: usize = 4;
/// Callers are counted from this part of the failure ratio, so that few failures go unattributed.
pub(super) const TRACKING_SHARE: f64 = 1.0 / 8.0;

type Window = Slices<4>;

/// An address, or one identity at it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Caller {
    /// Names it in a probe's receipt.
    id: u8,
    address: u32,
    identity: Option<u32>,
    /// Since its first failure.
    window: Window,
    state: CircuitState,
}

impl Caller {
    fn covers(&self, origin: Origin) -> bool {
        self.address == origin.address && self.identity.is_none_or(|it| it == origin.identity)
    }

    fn is_stopped(&self) -> bool {
        !self.state.is_closed()
    }

    /// Never zero.
    fn probe(&self) -> u16 {
        u16::from_le_bytes([self.id, self.state.epoch | 0x80])
    }
}

/// Whose fault a failure is.
pub(super) enum Blame {
    Upstream,
    /// Most failures are a few callers' own, and this is one of the rest.
    Nobody,
    Caller(Culprit),
}

impl Blame {
    pub fn others_succeed(&self) -> bool {
        matches!(self, Self::Caller(culprit) if culprit.others_succeed)
    }
}

pub(super) struct Culprit {
    index: usize,
    pub tally: Tally,
    /// When it began to be counted.
    pub since: Instant,
    /// Whether others have been seen to succeed. If not, the upstream may be down.
    pub others_succeed: bool,
    /// Whether it is an address that goes on failing, although one of its identities is stopped.
    pub is_evading: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Outliers {
    /// Everyone's requests.
    window: Window,
    newest_slice: Instant,
    callers: Vec<Caller>,
    last_id: u8,
    /// Whether others have succeeded beside the callers that are stopped.
    others_succeed: bool,
}

impl Outliers {
    /// Drops them once there is nothing left to tell.
    pub fn advance(outliers: &mut Option<Box<Self>>, settings: &Settings, now: Instant) {
        outliers.take_if(|it| {
            let expired = Window::expired(&mut it.newest_slice, settings.window, now);
            it.window.shift(expired);
            it.callers.retain_mut(|caller| {
                let is_remembered = now < caller.state.idle_at(settings.open_for);
                caller.window.shift(expired);
                caller.state.advance(settings.open_for, now);
                caller.window.total().failures > 0 || (caller.is_stopped() && is_remembered)
            });
            let is_failing = it
                .window
                .total()
                .reaches(settings.failure_ratio * TRACKING_SHARE);
            !is_failing && it.stopped().next().is_none()
        });
    }

    pub fn starting(now: Instant) -> Box<Self> {
        Box::new(Self {
            newest_slice: now,
            ..Self::default()
        })
    }

    pub fn stopped(&self) -> impl Iterator<Item = &CircuitState> {
        let stopped = self.callers.iter().filter(|it| it.is_stopped());
        stopped.map(|it| &it.state)
    }

    /// The circuit of a stopped caller, if for all that is known the upstream is down.
    pub fn sole_circuit(&self) -> Option<&CircuitState> {
        self.stopped().next().filter(|_| !self.others_succeed)
    }

    /// Adds the stopped callers to what a limit says of itself.
    pub fn explain(&self, own: String) -> String {
        match self.stopped().count() {
            _ if !self.others_succeed => own,
            0 => own,
            1 => format!("{own}; 1 caller is stopped, because its requests fail"),
            count => format!("{own}; {count} callers are stopped, because their requests fail"),
        }
    }

    fn stopped_for(&self, origin: Origin) -> Option<usize> {
        let mut callers = self.callers.iter();
        callers.position(|it| it.is_stopped() && it.covers(origin))
    }

    pub fn wait(&self, settings: &Settings, origin: Origin, now: Instant) -> Wait {
        self.stopped_for(origin).map_or(Wait::None, |index| {
            self.callers[index].state.wait(settings.open_for, now)
        })
    }

    /// Returns zero, or a name for the request if it is a stopped caller's probe.
    pub fn admit(&mut self, origin: Origin, now: Instant) -> u16 {
        self.stopped_for(origin).map_or(0, |index| {
            self.callers[index].state.admit(now);
            self.callers[index].probe()
        })
    }

    fn prober(&mut self, probe: u16) -> Option<&mut CircuitState> {
        let caller = self.callers.iter_mut().find(|it| it.probe() == probe);
        caller.map(|it| &mut it.state)
    }

    pub fn release_probe(&mut self, probe: u16) {
        if let Some(state) = self.prober(probe) {
            state.release_probe();
        }
    }

    /// Says whether the caller's circuit has closed. Then all counts start afresh, or its old
    /// failures would stop it again.
    pub fn judge_probe(&mut self, probe: u16, failed: bool, now: Instant) -> bool {
        let has_closed = self.prober(probe).is_some_and(|state| {
            state.judge_probe(failed, now);
            state.is_closed()
        });
        if has_closed {
            self.clear_counts();
        }
        has_closed
    }

    fn clear_counts(&mut self) {
        self.window = Window::default();
        self.callers.retain(Caller::is_stopped);
        for caller in &mut self.callers {
            caller.window = Window::default();
        }
    }

    /// The upstream is at fault. Only callers that failed while others succeeded stay stopped.
    pub fn absolve(&mut self) {
        self.callers.retain(|_| self.others_succeed);
        self.clear_counts();
    }

    pub fn record(&mut self, origin: Origin, tally: Tally, now: Instant) {
        if tally.failures > 0 {
            self.track(origin.address, None, now);
            self.track(origin.address, Some(origin.identity), now);
        } else {
            self.others_succeed |= self.stopped_for(origin).is_none();
        }
        self.window.add(tally);
        let callers = self.callers.iter_mut().filter(|it| it.covers(origin));
        callers.for_each(|it| it.window.add(tally));
    }

    /// The suspect with the fewest failures makes room, so one that has a large share soon stays.
    fn track(&mut self, address: u32, identity: Option<u32>, now: Instant) {
        let is_same = |it: &Caller| (it.address, it.identity) == (address, identity);
        if self.callers.iter().any(is_same) {
            return;
        }
        let is_rival =
            |it: &Caller| !it.is_stopped() && it.identity.is_some() == identity.is_some();
        self.make_room(MOST_SUSPECTS, is_rival, |it| {
            it.window.total().failures.into()
        });
        self.last_id = self.last_id.wrapping_add(1);
        while self.callers.iter().any(|it| it.id == self.last_id) {
            self.last_id = self.last_id.wrapping_add(1);
        }
        self.callers.push(Caller {
            id: self.last_id,
            address,
            identity,
            window: Window::default(),
            state: CircuitState::closed(now),
        });
    }

    fn make_room(
        &mut self,
        most: usize,
        among: impl Fn(&Caller) -> bool,
        worth: fn(&Caller) -> u64,
    ) {
        let rivals = || self.callers.iter().enumerate().filter(|it| among(it.1));
        if rivals().count() >= most
            && let Some((index, _)) = rivals().min_by_key(|it| worth(it.1))
        {
            self.callers.remove(index);
        }
    }

    /// For a failure that has just been recorded.
    pub fn blame(&self, settings: &Settings, origin: Origin) -> Blame {
        let whole = self.window.total();
        let Some(addresses) = self.confine(settings, whole, origin, |it| it.identity.is_none())
        else {
            return Blame::Upstream;
        };
        let Some(address) = addresses.culprit else {
            return Blame::Nobody;
        };
        let is_here = |it: &Caller| it.identity.is_some() && it.address == origin.address;
        let identities = self.confine(
            settings,
            self.callers[address].window.total(),
            origin,
            is_here,
        );
        let Some(index) = identities.as_ref().map_or(Some(address), |it| it.culprit) else {
            return Blame::Nobody;
        };
        Blame::Caller(Culprit {
            index,
            tally: self.callers[index].window.total(),
            since: self.callers[index].state.since,
            others_succeed: addresses.others_succeed
                || identities.is_some_and(|it| it.others_succeed),
            is_evading: index == address
                && self.callers.iter().any(|it| is_here(it) && it.is_stopped()),
        })
    }

    /// `None` unless the failures of `whole` are confined to a few of its parts.
    fn confine(
        &self,
        settings: &Settings,
        whole: Tally,
        origin: Origin,
        is_part: impl Fn(&Caller) -> bool,
    ) -> Option<Confined> {
        let (mut rest, mut culprits, mut culprit) = (whole, 0, None);
        for (index, part) in self.callers.iter().enumerate().filter(|it| is_part(it.1)) {
            let tally = part.window.total();
            // An address that is shared with healthy callers need not reach the ratio itself.
            let is_failing = |it: &Caller| {
                let tally = it.window.total();
                tally.reaches(settings.failure_ratio) && tally.failures >= whole.failures / 4
            };
            let is_within = |it: &&Caller| part.identity.is_none() && it.address == part.address;
            if part.is_stopped()
                || is_failing(part)
                || self.callers.iter().filter(is_within).any(is_failing)
            {
                (rest, culprits) = (
                    rest.minus(tally),
                    culprits + usize::from(tally.failures > 0),
                );
                culprit = culprit.or(part.covers(origin).then_some(index));
            }
        }
        // Failures that are spread evenly leave the rest just short of the ratio, by chance.
        let margin = if self.stopped().next().is_some() {
            1.0
        } else {
            0.5
        };
        let others_succeed = rest.successes() > 0;
        let is_confined = match others_succeed {
            true => rest.failures < 3 || !rest.reaches(settings.failure_ratio * margin),
            false => rest.failures == 0 && culprits == 1,
        };
        (is_confined && culprits > 0).then_some(Confined {
            culprit,
            others_succeed,
        })
    }

    pub fn stop(&mut self, culprit: &Culprit, tally: Tally, now: Instant) {
        let Some(mut caller) = self.callers.get(culprit.index).copied() else {
            return;
        };
        if caller.is_stopped() {
            return;
        }
        caller.state.trip(tally, now);
        self.callers.remove(culprit.index);
        // An address's circuit takes the place of its identities'.
        let is_within = |it: &Caller| caller.identity.is_none() && it.address == caller.address;
        self.callers.retain(|it| !is_within(it));
        self.make_room(MOST_STOPPED, Caller::is_stopped, |it| it.state.since.0);
        self.callers.push(caller);
        self.others_succeed = culprit.others_succeed;
    }
}

struct Confined {
    /// The part that covers the origin in question, if it is one of the culprits.
    culprit: Option<usize>,
    others_succeed: bool,
}
