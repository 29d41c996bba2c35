//! What callers do with jobs, and the one step through which a job changes.

use weir_core::jobs::wire::{Answer, Counts, JobKey, NewJob, State, Status};
use weir_policy::Span;

use crate::record::{Job, Queue, Totals};
use crate::store::{Changes, Error, Index, Key, Result, Source, Transaction};

/// How often an idempotent job is sent again after an interruption.
const RESENDS: u8 = 2;
const LONGEST_POLL: Span = Span::secs(30);
/// A store may drop a request this long after its job's deadline.
pub(crate) const GRACE: Span = Span::secs(60);
pub(crate) const HIGHEST_SCORE: u64 = (1 << 53) - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Submitted {
    New(Status),
    /// Its key was in the store, for the same request.
    Repeated(Status),
    Full,
    Conflict,
}

impl From<Submitted> for Answer {
    fn from(submitted: Submitted) -> Self {
        match submitted {
            Submitted::New(status) | Submitted::Repeated(status) => Self::Status(status),
            Submitted::Full => Self::Full,
            Submitted::Conflict => Self::Conflict,
        }
    }
}

/// All the queues, in one transaction. If any step fails, nothing may be committed.
pub struct Queues<'a> {
    pub(crate) store: Transaction<'a>,
    pub(crate) now: Span,
    /// The bytes that all jobs may take together.
    pub(crate) capacity: u64,
    pub(crate) totals: Totals,
    stored_totals: Totals,
}

impl<'a> Queues<'a> {
    pub fn new(source: &'a mut dyn Source, now: Span, capacity: u64) -> Result<Self> {
        let changes = Changes::default();
        let mut store = Transaction { source, changes };
        let totals: Totals = store.get(Key::Totals)?.unwrap_or_default();
        Ok(Self {
            store,
            now,
            capacity,
            stored_totals: totals.clone(),
            totals,
        })
    }

    pub fn into_changes(mut self) -> Changes {
        if self.totals != self.stored_totals {
            self.store.put(Key::Totals, &self.totals);
        }
        self.store.changes
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Fails if the jobs are encrypted under none of the keys with these checks. The first is the
    /// one that new jobs are encrypted under.
    pub fn use_keys(&mut self, checks: &[u64]) -> Result<()> {
        if !self.totals.limits.is_empty() && !checks.contains(&self.totals.key_check) {
            let cause = "the store holds jobs that were encrypted under another WEIR_JOB_KEY";
            return Err(Error(cause.into()));
        }
        self.totals.key_check = checks.first().copied().unwrap_or_default();
        Ok(())
    }

    pub fn submit(&mut self, new: NewJob, request: Vec<u8>) -> Result<Submitted> {
        if let Some((job, queue)) = self.load(new.key)? {
            return Ok(match job.fingerprint == new.fingerprint {
                true => Submitted::Repeated(self.status_of(&job, &queue)?),
                false => Submitted::Conflict,
            });
        }
        let (id, bytes) = (new.queue.id, request.len() as u64);
        let mut queue: Queue = self.store.get(Key::Queue(id))?.unwrap_or_default();
        let is_store_full =
            self.totals.open_bytes + self.totals.ended_bytes + bytes > self.capacity;
        if queue.counts.waiting >= new.size.into() || is_store_full {
            return Ok(Submitted::Full);
        }
        let job = Job {
            queue: id,
            number: queue.next_number,
            state: State::Waiting,
            since: self.now,
            timer: self.now + new.wait,
            deadline: self.now + new.wait,
            keep: new.keep,
            fingerprint: new.fingerprint,
            resends: if new.is_idempotent { RESENDS } else { 0 },
            nonce: 0,
            bytes,
        };
        (queue.name, queue.next_number) = (new.queue, queue.next_number + 1);
        (self.store).put_until(Key::Request(new.key), request, job.deadline + GRACE);
        self.change(new.key, None, Some(&job), &mut queue);
        Ok(Submitted::New(self.status_at(
            &job,
            &queue,
            queue.counts.waiting,
        )))
    }

    pub fn status(&mut self, key: JobKey) -> Result<Option<Status>> {
        let found = self.load(key)?;
        found.map(|it| self.status_of(&it.0, &it.1)).transpose()
    }

    /// As it was given to [`Self::finish`].
    pub fn response(&mut self, key: JobKey) -> Result<Option<Vec<u8>>> {
        self.store.bytes(Key::Response(key))
    }

    /// Stops a job that waits, and forgets one that has ended. One that runs goes on.
    pub fn cancel(&mut self, key: JobKey) -> Result<Answer> {
        let Some((job, mut queue)) = self.load(key)? else {
            return Ok(Answer::Unknown);
        };
        match job.state {
            State::Running => return Ok(Answer::Status(self.status_of(&job, &queue)?)),
            State::Waiting => self.end(key, &job, &mut queue, State::Cancelled, None),
            _ => self.change(key, Some(&job), None, &mut queue),
        }
        Ok(Answer::Removed)
    }

    pub fn counts(&self, policy: &str) -> Vec<(String, Counts)> {
        let limits = self.totals.limits.iter().filter(|it| it.0 == policy);
        limits.map(|it| (it.1.clone(), it.2)).collect()
    }

    /// About `count` of the queues, and where the next page starts. The first starts at 0.
    pub fn page(&mut self, start: u64, count: usize) -> Result<(Vec<Queue>, Option<u64>)> {
        let mut entries = (self.store).range(Index::Queues, start, HIGHEST_SCORE, count + 1)?;
        let next = entries.get(count).map(|it| it.0.max(start + 1));
        entries.retain(|entry| next.is_none_or(|next| entry.0 < next));
        let read = |(_, id)| self.store.get(Key::Queue(id)).transpose();
        Ok((
            entries
                .into_iter()
                .filter_map(read)
                .collect::<Result<_>>()?,
            next,
        ))
    }

    pub(crate) fn load(&mut self, key: JobKey) -> Result<Option<(Job, Queue)>> {
        let Some(job) = self.store.get::<Job>(Key::Job(key))? else {
            return Ok(None);
        };
        let mut queue: Queue = self.store.get(Key::Queue(job.queue))?.unwrap_or_default();
        queue.name.id = job.queue;
        Ok(Some((job, queue)))
    }

    pub(crate) fn end(
        &mut self,
        key: JobKey,
        job: &Job,
        queue: &mut Queue,
        state: State,
        response: Option<Vec<u8>>,
    ) {
        let ended = Job {
            state,
            since: self.now,
            timer: self.now + job.keep,
            bytes: response.as_ref().map_or(0, |it| it.len() as u64),
            ..*job
        };
        self.store.delete(Key::Request(key));
        if let Some(response) = response {
            (self.store).put_until(Key::Response(key), response, ended.timer + GRACE);
        }
        self.change(key, Some(job), Some(&ended), queue);
    }

    /// Creates, changes or removes a job, and keeps its queue, the indexes and the counts in step.
    pub(crate) fn change(
        &mut self,
        key: JobKey,
        old: Option<&Job>,
        new: Option<&Job>,
        queue: &mut Queue,
    ) {
        let (id, existed) = (queue.name.id, queue.counts != Counts::default());
        for (job, sign) in [(old, -1), (new, 1)] {
            if let Some(job) = job {
                let count = queue.counts.of(job.state);
                *count = count.saturating_add_signed(sign);
                self.totals.count(&queue.name, job, sign);
            }
        }
        let number = |job: Option<&Job>| {
            job.filter(|it| it.state == State::Waiting)
                .map(|it| it.number)
        };
        (self.store).rescore(Index::Waiting(id), key, number(old), number(new));
        let timer = |job: Option<&Job>| job.map(|it| it.timer.0);
        self.store
            .rescore(Index::Timers, key, timer(old), timer(new));
        match new {
            Some(job) => self.store.put(Key::Job(key), job),
            None => [Key::Job, Key::Response]
                .into_iter()
                .for_each(|it| self.store.delete(it(key))),
        }

        let was_offered = queue.offer.take_if(|offer| offer.0 == key).is_some();
        let due = queue.due.filter(|_| !was_offered).unwrap_or(self.now);
        let exists = queue.counts != Counts::default();
        let score = (id as u64) >> 12;
        (self.store).rescore(
            Index::Queues,
            id,
            existed.then_some(score),
            exists.then_some(score),
        );
        self.schedule(queue, (queue.counts.waiting > 0).then_some(due));
    }

    /// Sets when the queue is due, and stores it.
    pub(crate) fn schedule(&mut self, queue: &mut Queue, due: Option<Span>) {
        let (id, before) = (queue.name.id, std::mem::replace(&mut queue.due, due));
        (self.store).rescore(Index::Due, id, before.map(|it| it.0), due.map(|it| it.0));
        match queue.counts == Counts::default() {
            true => self.store.delete(Key::Queue(id)),
            false => self.store.put(Key::Queue(id), queue),
        }
    }

    /// The number and key of the queue's first job.
    pub(crate) fn first(&mut self, queue: u128) -> Result<Option<(u64, JobKey)>> {
        Ok(self
            .store
            .range(Index::Waiting(queue), 0, HIGHEST_SCORE, 1)?
            .pop())
    }

    fn status_of(&mut self, job: &Job, queue: &Queue) -> Result<Status> {
        let first = match job.state {
            State::Waiting => self.first(job.queue)?,
            _ => None,
        };
        // Jobs that were cancelled between the first and this one still count.
        let place = first.map_or(1, |first| job.number.saturating_sub(first.0) + 1);
        Ok(self.status_at(job, queue, place.min(queue.counts.waiting)))
    }

    /// A caller comes back after half of the expected wait, or else a quarter of the time so far.
    fn status_at(&self, job: &Job, queue: &Queue, place: u64) -> Status {
        let is_waiting = job.state == State::Waiting;
        let expected = queue.pace.filter(|_| is_waiting).unwrap_or_default() * place;
        let wait = Span((expected.0 / 2).max((self.now - job.since).0 / 4));
        Status {
            state: job.state,
            place: is_waiting.then_some(place),
            ask_again: match job.state.has_ended() {
                true => Span::SECOND,
                // It must not sleep through the time for which the response is kept.
                false => wait
                    .min(Span(job.keep.0 / 4))
                    .clamp(Span::SECOND, LONGEST_POLL),
            },
        }
    }
}
