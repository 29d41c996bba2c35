//! Runs one proxy in the log's time: requests arrive, wait, end, and come back if asked to.

use weir_core::host::{Clock, EventQueue, NEVER, Proxy, ProxyEvent, WorkerId};
use weir_core::{Admission, Decision, End, Refusal, Setup};
use weir_policy::{Policy, Span};
use weir_sim::Rng;
use weir_sim::retry::{Cause, Failure, Retrier, Retry};

use super::counters::Counters;
use crate::entry::{Entry, Layout};
use crate::{Error, Result};

const MAX_UNFINISHED: usize = 2_000_000;

/// How a request of the log came out in the end.
pub struct FinalVerdict {
    pub id: u64,
    /// The caller's name, if it was refused.
    pub refused: Option<String>,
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
    /// Keeps a held request's entry.
    proxy: Proxy<(Attempt, Vec<u8>)>,
    worker: WorkerId,
    layout: Layout,
    now: Span,
    events: EventQueue<Event>,
    retrier: Option<Retrier>,
    rng: Rng,
    pub counters: Counters,
    /// If they are wanted, the verdicts reached since they were last taken.
    pub verdicts: Option<Vec<FinalVerdict>>,
}

impl Engine {
    pub fn new(
        policy: Policy,
        layout: Layout,
        counters: Counters,
        retry: Option<Retry>,
        digest_key: Option<&[u8]>,
    ) -> Self {
        let setup = Setup {
            default_name: "replay",
            digest_key,
            ..Setup::default()
        };
        let mut proxy = Proxy::new(Clock::default(), Span::ZERO);
        Self {
            worker: proxy.start_worker(Span::ZERO, policy.on_one_proxy(), setup),
            proxy,
            layout,
            now: Span::ZERO,
            events: EventQueue::default(),
            retrier: retry.map(Retrier::new),
            rng: Rng::new(0),
            counters,
            verdicts: None,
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
        if self.events.pending() > MAX_UNFINISHED {
            return Err(Error(format!(
                "more than {MAX_UNFINISHED} requests are in flight or waiting to retry at once"
            )));
        }
        Ok(())
    }

    /// Lets every request run to its end, and counts them all.
    pub fn finish(&mut self) {
        self.run_until(NEVER);
        self.counters.flush(&self.layout);
    }

    fn run_until(&mut self, end: Span) {
        loop {
            self.handle_proxy_events();
            let event = self.events.next_at();
            let next = event.min(self.proxy.next_tick());
            if next > end || next == NEVER {
                return;
            }
            self.now = self.now.max(next);
            match (event == next).then(|| self.events.pop()).flatten() {
                Some(Event::End(admission, entry)) => self.end(*admission, &entry),
                Some(Event::Retry(attempt, entry)) => self.send(attempt, &entry),
                None => self.proxy.handle_tick(self.now),
            }
        }
    }

    fn handle_proxy_events(&mut self) {
        while let Some(event) = self.proxy.poll_event(self.now) {
            match event {
                ProxyEvent::Released((attempt, entry), admission) => {
                    self.admit(attempt, admission, &entry)
                }
                ProxyEvent::Refused((attempt, entry), refusal) => {
                    self.refuse(attempt, &refusal, &entry)
                }
                ProxyEvent::LedgerCall { .. } => unreachable!("one proxy has no ledger"),
            }
        }
    }

    fn send(&mut self, attempt: Attempt, bytes: &[u8]) {
        self.counters.sent(self.now, attempt.number == 1);
        let request = Entry {
            layout: &self.layout,
            bytes,
        };
        let keep = || (attempt, bytes.to_vec());
        match self
            .proxy
            .handle_request(self.now, self.worker, attempt.id, &request, keep)
        {
            Decision::Admit(admission) => self.admit(attempt, admission, bytes),
            Decision::Refuse(refusal) => self.refuse(attempt, &refusal, bytes),
            Decision::Hold => {}
        }
    }

    fn admit(&mut self, attempt: Attempt, admission: Admission, bytes: &[u8]) {
        let entry = Entry {
            layout: &self.layout,
            bytes,
        };
        self.counters.admitted(self.now, &admission, &entry);
        let duration = entry.duration();
        self.conclude(attempt, None);
        match duration {
            Span::ZERO => self.end(admission, bytes),
            duration => self.schedule(duration, Event::End(Box::new(admission), bytes.to_vec())),
        }
    }

    fn end(&mut self, mut admission: Admission, bytes: &[u8]) {
        let (now, worker, layout) = (self.now, self.worker, &self.layout);
        let response = Entry { layout, bytes };
        let end = if response.was_answered() {
            self.proxy
                .handle_response(now, worker, &mut admission, (&response, &[]), None);
            End::Complete
        } else {
            End::HungUp
        };
        self.proxy
            .handle_end(now, worker, admission, end, |settled| {
                self.counters.settled(now, &settled, &response)
            });
    }

    fn refuse(&mut self, attempt: Attempt, refusal: &Refusal, bytes: &[u8]) {
        let entry = Entry {
            layout: &self.layout,
            bytes,
        };
        self.counters.refused(self.now, refusal, &entry);
        let failure = Failure {
            cause: Cause::Refused,
            status: Some(refusal.status),
            retry_after: Some(refusal.retry),
        };
        let elapsed = self.now - attempt.first_sent;
        let method = weir_core::Headers::first(&entry, ":method").unwrap_or(b"GET");
        let retrier = self.retrier.as_mut().filter(|it| it.resends(method));
        let wait = retrier.and_then(|retrier| {
            retrier.handle_failure(self.now, attempt.number, elapsed, failure, &mut self.rng)
        });
        if let Some(wait) = wait {
            let retry = Attempt {
                number: attempt.number + 1,
                ..attempt
            };
            return self.schedule(wait, Event::Retry(retry, bytes.to_vec()));
        }
        self.counters.gave_up += 1;
        if self.verdicts.is_some() {
            let caller = refusal
                .limit
                .map(|limit| self.counters.caller(limit, &entry));
            let caller = caller
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| "all".to_owned());
            self.conclude(attempt, Some(caller));
        }
    }

    fn conclude(&mut self, attempt: Attempt, refused: Option<String>) {
        if let Some(verdicts) = &mut self.verdicts {
            verdicts.push(FinalVerdict {
                id: attempt.id,
                refused,
            });
        }
    }

    fn schedule(&mut self, after: Span, event: Event) {
        self.events.push(self.now + after, event);
    }
}
