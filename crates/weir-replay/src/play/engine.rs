//! Hosts one limiter in the log's time: requests arrive, wait, end, and come back if asked to.

use std::collections::HashMap;
use std::rc::Rc;

use weir_core::{
    Action, Admission, Decision, End, Instant, Limiter, MemoryCells, Now, Refusal, Setup,
};
use weir_policy::{Policy, Span};
use weir_sim::retry::{Cause, Retrier, Retry, Setback};
use weir_sim::{Agenda, Dice, NEVER};

use super::tally::Tally;
use crate::entry::{Entry, Layout};
use crate::{Error, Result};

const MOST_UNFINISHED: usize = 2_000_000;

/// How a request of the log came out in the end.
pub struct Fate {
    pub id: u64,
    /// The limit and the caller's digest under it.
    pub refused_by: Option<(usize, u64)>,
}

#[derive(Clone, Copy)]
struct Attempt {
    id: u64,
    /// From 1.
    number: u32,
    first_sent: Span,
}

enum Event {
    End(Box<Admission>, Vec<u8>),
    Retry(Attempt, Vec<u8>),
}

pub struct Engine {
    limiter: Limiter,
    layout: Rc<Layout>,
    now: Span,
    agenda: Agenda<Event>,
    held: HashMap<u64, (Attempt, Vec<u8>)>,
    retrier: Option<Retrier>,
    dice: Dice,
    pub tally: Tally,
    /// Since they were last taken.
    pub fates: Vec<Fate>,
}

impl Engine {
    pub fn new(
        policy: Policy,
        layout: Rc<Layout>,
        tally: Tally,
        retry: Option<Retry>,
        digest_key: Option<&[u8]>,
    ) -> Self {
        let setup = Setup {
            default_name: "replay",
            digest_key,
            ..Setup::default()
        };
        Self {
            limiter: Limiter::new(policy.on_one_proxy(), setup, MemoryCells::default()),
            layout,
            now: Span::ZERO,
            agenda: Agenda::default(),
            held: HashMap::new(),
            retrier: retry.map(Retrier::new),
            dice: Dice::new(0),
            tally,
            fates: Vec::new(),
        }
    }

    pub fn arrive(&mut self, time: Span, id: u64, entry: &[u8]) -> Result<()> {
        self.run_until(time);
        self.now = time;
        self.send(
            Attempt {
                id,
                number: 1,
                first_sent: time,
            },
            entry,
        );
        if self.agenda.pending() > MOST_UNFINISHED {
            return Err(Error(format!(
                "more than {MOST_UNFINISHED} requests are in flight or waiting to retry at once"
            )));
        }
        Ok(())
    }

    pub fn run_until(&mut self, end: Span) {
        loop {
            self.act();
            let event = self.agenda.next_at();
            let tick = self.limiter.next_tick().map_or(NEVER, |tick| Span(tick.0));
            let next = event.min(tick);
            if next > end || next == NEVER {
                return;
            }
            self.now = self.now.max(next);
            match (event == next).then(|| self.agenda.pop()).flatten() {
                Some(Event::End(admission, entry)) => self.end(*admission, &entry),
                Some(Event::Retry(attempt, entry)) => self.send(attempt, &entry),
                None => self.limiter.handle_tick(self.clock()),
            }
        }
    }

    fn clock(&self) -> Now {
        Now {
            monotonic: Instant(self.now.0),
            wall: self.now,
        }
    }

    fn act(&mut self) {
        while let Some(action) = self.limiter.poll_action() {
            match action {
                Action::Release { id, admission } => {
                    if let Some((attempt, entry)) = self.held.remove(&id) {
                        self.admit(attempt, admission, &entry);
                    }
                }
                Action::Refuse { id, refusal } => {
                    if let Some((attempt, entry)) = self.held.remove(&id) {
                        self.refuse(attempt, &refusal, &entry);
                    }
                }
                Action::Wake { line, .. } => self.limiter.handle_wake(self.clock(), line),
                Action::Listen { .. } | Action::Call { .. } => {}
            }
        }
    }

    fn send(&mut self, attempt: Attempt, bytes: &[u8]) {
        self.tally.sent(self.now, attempt.number == 1);
        let request = Entry {
            layout: &self.layout,
            bytes,
        };
        match self
            .limiter
            .handle_request(self.clock(), attempt.id, &request)
        {
            Decision::Admit(admission) => self.admit(attempt, admission, bytes),
            Decision::Refuse(refusal) => self.refuse(attempt, &refusal, bytes),
            Decision::Hold => _ = self.held.insert(attempt.id, (attempt, bytes.to_vec())),
        }
    }

    fn admit(&mut self, attempt: Attempt, admission: Admission, bytes: &[u8]) {
        let entry = Entry {
            layout: &self.layout,
            bytes,
        };
        self.tally.admitted(self.now, &admission, |limit| {
            self.limiter.caller(limit, &entry)
        });
        self.fates.push(Fate {
            id: attempt.id,
            refused_by: None,
        });
        match entry.duration() {
            Span::ZERO => self.end(admission, bytes),
            duration => self.plan(duration, Event::End(Box::new(admission), bytes.to_vec())),
        }
    }

    fn end(&mut self, mut admission: Admission, bytes: &[u8]) {
        let (now, response) = (
            self.clock(),
            Entry {
                layout: &self.layout,
                bytes,
            },
        );
        let end = if response.was_answered() {
            self.limiter.handle_response(now, &mut admission, &response);
            End::Complete
        } else {
            End::HungUp
        };
        self.tally
            .settled(self.now, &self.limiter.handle_end(now, admission, end));
    }

    fn refuse(&mut self, attempt: Attempt, refusal: &Refusal, bytes: &[u8]) {
        let entry = Entry {
            layout: &self.layout,
            bytes,
        };
        self.tally.refused(self.now, refusal, |limit| {
            self.limiter.caller(limit, &entry)
        });
        let setback = Setback {
            cause: Cause::Refused,
            told: Some(refusal.retry),
        };
        let elapsed = self.now - attempt.first_sent;
        let wait = (self.retrier.as_mut()).and_then(|retrier| {
            retrier.handle_setback(self.now, attempt.number, elapsed, setback, &mut self.dice)
        });
        if let Some(wait) = wait {
            let retry = Attempt {
                number: attempt.number + 1,
                ..attempt
            };
            return self.plan(wait, Event::Retry(retry, bytes.to_vec()));
        }
        let deciding = refusal
            .limits()
            .find(|standing| Some(standing.limit) == refusal.limit);
        let refused_by = deciding
            .map(|standing| (standing.limit, standing.caller))
            .unwrap_or_default();
        self.tally.gave_up += 1;
        self.fates.push(Fate {
            id: attempt.id,
            refused_by: Some(refused_by),
        });
    }

    fn plan(&mut self, after: Span, event: Event) {
        self.agenda.push(self.now + after, event);
    }
}
