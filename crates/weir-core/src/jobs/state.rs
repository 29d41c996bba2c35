//! What one worker remembers of its requests that concern jobs.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use weir_policy::Span;

use super::callers::{Callers, Candidate};
use super::poll_rate::PollRate;
use super::secret::JobId;
use super::ticket::{Ticket, Voucher};
use super::wire::{Call, Counts, encode};
use crate::claim::Pending;
use crate::reason::Reason;
use crate::rules::Rules;
use crate::shared::{EntryId, Shared};
use crate::time::Instant;

const FIRST_CALL: u64 = 1 << 63;
const COUNT_INTERVAL: Span = Span::SECOND;

/// Whether the [call](crate::Action::Call) with this id is about jobs, and so goes to
/// [`PATH`](super::wire::PATH).
pub fn is_call(id: u64) -> bool {
    id >= FIRST_CALL
}

/// A job that the ledger has sent.
pub(crate) struct Run {
    pub ticket: Ticket,
    pub voucher: Voucher,
}

/// Why a request waits for the ledger.
pub(crate) enum Asked {
    /// To store it. If that fails, it is refused for this reason.
    Submit(Box<Candidate>, Pending, Reason),
    /// It is admitted, unless its idempotency key belongs to a job.
    Find(Box<Candidate>, Pending),
    /// It is a job, and is admitted if its ticket is unused.
    Start(Box<Run>, Pending),
    Read(JobId),
    Cancel,
}

/// The ledger's latest counts, which one worker fetches for all.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LedgerCounts {
    next_ask: Instant,
    /// `None` if it has not answered, or runs no jobs.
    pub by_limit: Option<Vec<(String, Counts)>>,
}

impl LedgerCounts {
    pub fn entry(rules: &Rules) -> EntryId {
        EntryId::named(["jobs", &rules.name])
    }
}

pub(crate) struct Jobs {
    pub callers: Callers,
    pub poll_rate: PollRate,
    /// The requests that are being decided, by id.
    pub candidates: FxHashMap<u64, Box<Candidate>>,
    pub runs: FxHashMap<u64, Box<Run>>,
    /// The requests that wait for the ledger, each with the id of its call.
    pub asking: FxHashMap<u64, (u64, Asked)>,
    /// For each open call, its request. A call for the counts has none.
    pub calls: FxHashMap<u64, Option<u64>>,
    pub unsent: VecDeque<(u64, Vec<u8>)>,
    /// A call can fail before its request is held, so the answer waits for a tick.
    pub failed: VecDeque<u64>,
    next_call: u64,
    next_count: Instant,
}

impl Jobs {
    pub fn new(rules: &Rules, callers: Callers, is_reporting: bool) -> Self {
        let has_counts = is_reporting && rules.policy.defers();
        Self {
            callers,
            poll_rate: PollRate::default(),
            candidates: FxHashMap::default(),
            runs: FxHashMap::default(),
            asking: FxHashMap::default(),
            calls: FxHashMap::default(),
            unsent: VecDeque::new(),
            failed: VecDeque::new(),
            next_call: FIRST_CALL,
            next_count: if has_counts {
                Instant(0)
            } else {
                Instant::NEVER
            },
        }
    }

    pub fn ask(&mut self, request: u64, call: &Call, asked: Asked) {
        let id = self.call(Some(request), call);
        self.asking.insert(request, (id, asked));
    }

    fn call(&mut self, request: Option<u64>, call: &Call) -> u64 {
        self.next_call += 1;
        self.calls.insert(self.next_call, request);
        self.unsent.push_back((self.next_call, encode(call)));
        self.next_call
    }

    pub fn next_tick(&self) -> Instant {
        match self.failed.is_empty() {
            true => self.next_count,
            false => Instant(0),
        }
    }

    pub fn fetch_counts(&mut self, rules: &Rules, shared: &Shared, now: Instant) {
        if now < self.next_count {
            return;
        }
        self.next_count = now + COUNT_INTERVAL;
        let is_own_turn = shared.update(LedgerCounts::entry(rules), |counts: &mut LedgerCounts| {
            let is_due = now >= counts.next_ask;
            if is_due {
                counts.next_ask = self.next_count;
            }
            is_due
        });
        if is_own_turn {
            let policy = rules.name.clone();
            self.call(None, &Call::Count { policy });
        }
    }
}
