//! The limiter's actions as calls into Envoy, and as answers that wait for their streams.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use weir_core::host::Host;
use weir_core::jobs;
use weir_core::{Admission, Limiter, Refusal};
use weir_policy::Span;

use crate::calls::Envoy;
use crate::ledger::{Ledger, LedgerCall};

/// What a paused stream waits for.
pub enum Answer {
    Release(Admission),
    Refuse(Refusal),
}

/// Requests often end in batches, and one look at a line serves for all of them.
#[derive(Default)]
pub struct OwnWakes {
    mailbox: Option<u32>,
    /// The line of the latest wake that this plugin has sent itself, until it handles any.
    pub pending: Option<u64>,
}

pub struct Actions<E> {
    pub envoy: E,
    pub ledger: Option<Ledger>,
    /// One for each stream that has been paused and has not ended.
    pub inboxes: FxHashMap<u64, SmallVec<[Answer; 1]>>,
    pub own_wakes: OwnWakes,
}

impl<E: Envoy> Actions<E> {
    /// Returns the answer if its stream has ended.
    fn deliver(&mut self, stream: u64, answer: Answer) -> Option<Answer> {
        let Some(inbox) = self.inboxes.get_mut(&stream) else {
            return Some(answer);
        };
        inbox.push(answer);
        self.envoy.schedule(stream);
        None
    }
}

impl<E: Envoy> Host<E::Cells> for Actions<E> {
    fn release(&mut self, id: u64, admission: Admission) -> Option<Admission> {
        match self.deliver(id, Answer::Release(admission))? {
            Answer::Release(admission) => Some(admission),
            Answer::Refuse(_) => None,
        }
    }

    fn refuse(&mut self, id: u64, refusal: Refusal, _: &Limiter<E::Cells>) {
        self.deliver(id, Answer::Refuse(refusal));
    }

    fn call_ledger(&mut self, id: u64, body: Vec<u8>) -> bool {
        let call = match jobs::is_call(id) {
            true => LedgerCall::about_jobs(body),
            false => LedgerCall::for_leases(body),
        };
        (self.ledger.as_mut()).is_some_and(|ledger| ledger.call(&mut self.envoy, id, call))
    }

    fn listen(&mut self, mailbox: u32) {
        self.own_wakes = OwnWakes {
            mailbox: Some(mailbox),
            pending: None,
        };
        self.envoy.listen(mailbox);
    }

    fn wake(&mut self, mailbox: u32, line: u64) {
        let own = &mut self.own_wakes;
        if own.mailbox != Some(mailbox) || own.pending.replace(line) != Some(line) {
            self.envoy.wake(mailbox, line);
        }
    }

    fn set_timer(&mut self, after: Option<Span>) {
        self.envoy.set_timer(after);
    }
}
