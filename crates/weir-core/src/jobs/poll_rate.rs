//! The bound on one worker's polls, each of which is a call to the ledger.

use weir_policy::Span;

use crate::time::Instant;

const CALLER_INTERVAL: Span = Span::millis(10);
const WORKER_INTERVAL: Span = Span::millis(1);
/// How many seconds' worth may come at once.
const BURST: Span = Span::secs(2);
/// Callers who share a slot share its rate, which keeps the memory fixed.
const SLOTS: usize = 4096;

/// For the worker and for each slot, when its polls will have been spread at the allowed pace.
#[derive(Default)]
pub(crate) struct PollRate {
    worker: Instant,
    callers: Vec<Instant>,
}

impl PollRate {
    pub fn admits(&mut self, now: Instant, caller: u64) -> bool {
        self.callers.resize(SLOTS, Instant::default());
        let caller = &mut self.callers[(caller % SLOTS as u64) as usize];
        let has_room = self.worker.max(*caller) < now + BURST;
        if has_room {
            *caller = now.max(*caller) + CALLER_INTERVAL;
            self.worker = now.max(self.worker) + WORKER_INTERVAL;
        }
        has_room
    }
}
