//! From a job's offer to its end.

use weir_core::jobs::LONGEST_HOLD;
use weir_core::jobs::wire::{JobKey, State};
use weir_policy::Span;

use crate::queues::Queues;
use crate::record::{Job, Queue};
use crate::store::{Index, Key, Result};

/// How long an offer or a run lasts without word from the ledger that sent it.
pub const LEASE: Span = Span::secs(5);

/// Each offer takes a connection, so a ledger has only so many open. Some are kept for offers that
/// come back soon, or queues that are stuck would keep out those that could run.
const MOST_OFFERS: usize = 192;
const MOST_LONG_OFFERS: usize = 128;
const SHORT_HOLD: Span = Span::SECOND;
/// A grant or a new policy can end a long wait early.
const LONGEST_PAUSE: Span = Span::secs(30);
/// The pause after a proxy could not be reached.
const BACK_OFF: Span = Span::millis(250);
const MOST_SWEPT: usize = 256;

/// A job to send to a proxy.
#[derive(Clone, Debug)]
pub struct Offer {
    pub job: JobKey,
    pub nonce: u128,
    pub hold: Span,
    pub patience: Span,
    /// As it was submitted.
    pub request: Vec<u8>,
}

/// How sending a job ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The proxy said that it did not go upstream, and when to try again.
    NotRun(Span),
    /// The connection failed, or nothing whole came back in time.
    Broken,
    /// `is_transient` says that, if the job did not start, the same answer is unlikely later.
    Response { stored: Vec<u8>, is_transient: bool },
    /// It ends in this state, with no response.
    Failed(State),
}

/// Where one sending of a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Offered,
    Started,
    /// Its ticket is of no more use.
    Void,
}

impl Queues<'_> {
    /// Whether [`Self::sweep`] or [`Self::offer`] has anything to do.
    pub fn has_work(&mut self, open_offers: usize) -> Result<bool> {
        let may_offer = self.may_offer(open_offers);
        let mut is_due = |index| Ok(!self.store.range(index, 0, self.now.0, 1)?.is_empty());
        Ok(is_due(Index::Timers)? || (may_offer && is_due(Index::Due)?))
    }

    /// A response that could not be kept would be lost, so jobs wait while the store is full of them.
    fn may_offer(&self, open_offers: usize) -> bool {
        open_offers < MOST_OFFERS && self.totals.ended_bytes <= self.capacity
    }

    /// The first job of the queue that has been due longest. `open_offers` counts the sender's
    /// offers that have not started, and `nonce` must be one that nobody can guess.
    pub fn offer(&mut self, open_offers: usize, nonce: u128) -> Result<Option<Offer>> {
        while self.may_offer(open_offers)
            && let Some((due, id)) = self.store.range(Index::Due, 0, self.now.0, 1)?.pop()
        {
            let Some((number, key)) = self.first(id)? else {
                self.store.rescore(Index::Due, id, Some(due), None);
                continue;
            };
            let Some((job, mut queue)) = self.load(key)? else {
                (self.store).rescore(Index::Waiting(id), key, Some(number), None);
                continue;
            };
            queue.due = Some(Span(due));
            let left = job.deadline - self.now;
            let request = self.store.bytes(Key::Request(key))?;
            let Some(request) = request.filter(|_| left > Span::ZERO) else {
                let state = if left > Span::ZERO {
                    State::Unreadable
                } else {
                    State::Expired
                };
                self.end(key, &job, &mut queue, state, None);
                continue;
            };
            queue.offer = Some((key, nonce));
            self.schedule(&mut queue, Some(self.now + LEASE));
            let (hold, patience) = match open_offers < MOST_LONG_OFFERS {
                true => (LONGEST_HOLD, left),
                false => (SHORT_HOLD, SHORT_HOLD),
            };
            return Ok(Some(Offer {
                job: key,
                nonce,
                hold,
                patience,
                request,
            }));
        }
        Ok(None)
    }

    /// Uses up a ticket. False if it is not the one on offer.
    pub fn start(&mut self, key: JobKey, nonce: u128) -> Result<bool> {
        let Some((job, mut queue)) = self.load(key)? else {
            return Ok(false);
        };
        if queue.offer != Some((key, nonce)) || self.now >= job.deadline {
            return Ok(false);
        }
        if job.since < queue.last_start {
            let gap = self.now - queue.last_start;
            queue.pace = Some(Span((queue.pace.unwrap_or(gap) * 7 + gap).0 / 8));
        }
        queue.last_start = self.now;
        let running = Job {
            state: State::Running,
            since: self.now,
            timer: self.now + LEASE,
            nonce,
            ..job
        };
        self.change(key, Some(&job), Some(&running), &mut queue);
        Ok(true)
    }

    /// The sender is still there. If it `is_stopping`, a job that has not started is taken back.
    pub fn renew(&mut self, key: JobKey, nonce: u128, is_stopping: bool) -> Result<Standing> {
        let Some((job, mut queue)) = self.load(key)? else {
            return Ok(Standing::Void);
        };
        let standing = standing(key, nonce, &job, &queue);
        match standing {
            Standing::Offered if is_stopping => {
                self.put_back(key, &job, &mut queue, Span::ZERO);
                return Ok(Standing::Void);
            }
            Standing::Offered => self.schedule(&mut queue, Some(self.now + LEASE)),
            Standing::Started if job.state == State::Running => {
                let timer = self.now + LEASE;
                (self.store).rescore(Index::Timers, key, Some(job.timer.0), Some(timer.0));
                self.store.put(Key::Job(key), &Job { timer, ..job });
            }
            Standing::Started | Standing::Void => {}
        }
        Ok(standing)
    }

    /// Repeating it changes nothing.
    pub fn finish(&mut self, key: JobKey, nonce: u128, outcome: Outcome) -> Result<()> {
        let Some((job, mut queue)) = self.load(key)? else {
            return Ok(());
        };
        let (job, queue) = (&job, &mut queue);
        match (standing(key, nonce, job, queue), outcome) {
            (Standing::Void, _) => {}
            (Standing::Started, Outcome::Response { stored, .. }) => {
                self.end(key, job, queue, State::Done, Some(stored));
            }
            (_, Outcome::Failed(state)) => self.end(key, job, queue, state, None),
            _ if job.state == State::Interrupted => {}
            (_, Outcome::NotRun(retry)) => self.put_back(key, job, queue, retry),
            (Standing::Started, Outcome::Broken) => self.interrupt(key, job, queue),
            (Standing::Offered, Outcome::Broken) => self.put_back(key, job, queue, BACK_OFF),
            (
                Standing::Offered,
                Outcome::Response {
                    is_transient: true, ..
                },
            ) => {
                self.put_back(key, job, queue, Span::SECOND);
            }
            (Standing::Offered, Outcome::Response { stored, .. }) => {
                self.end(key, job, queue, State::Refused, Some(stored));
            }
        }
        Ok(())
    }

    /// Ends waits, leases and keeping whose time has come. It may leave some for the next call.
    pub fn sweep(&mut self) -> Result<()> {
        for (timer, key) in self.store.range(Index::Timers, 0, self.now.0, MOST_SWEPT)? {
            let Some((job, mut queue)) = self.load(key)? else {
                self.store.rescore(Index::Timers, key, Some(timer), None);
                continue;
            };
            match job.state {
                State::Waiting => self.end(key, &job, &mut queue, State::Expired, None),
                State::Running => self.interrupt(key, &job, &mut queue),
                _ => self.change(key, Some(&job), None, &mut queue),
            }
        }
        Ok(())
    }

    fn interrupt(&mut self, key: JobKey, job: &Job, queue: &mut Queue) {
        if job.resends == 0 || self.now >= job.deadline {
            return self.end(key, job, queue, State::Interrupted, None);
        }
        let resends = job.resends - 1;
        self.put_back(key, &Job { resends, ..*job }, queue, Span::ZERO);
    }

    /// It is first in its queue again, so the offer of any later job is void.
    fn put_back(&mut self, key: JobKey, job: &Job, queue: &mut Queue, pause: Span) {
        let waiting = Job {
            state: State::Waiting,
            timer: job.deadline,
            nonce: 0,
            ..*job
        };
        queue.offer = None;
        self.change(key, Some(job), Some(&waiting), queue);
        self.schedule(queue, Some(self.now + pause.min(LONGEST_PAUSE)));
    }
}

/// A response that comes after its lease has lapsed is still worth having.
fn standing(key: JobKey, nonce: u128, job: &Job, queue: &Queue) -> Standing {
    match job.state {
        State::Waiting if queue.offer == Some((key, nonce)) => Standing::Offered,
        State::Running | State::Interrupted if job.nonce == nonce => Standing::Started,
        _ => Standing::Void,
    }
}
