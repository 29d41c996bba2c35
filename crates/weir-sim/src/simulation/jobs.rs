//! Deferred attempts: the ledger's real queues, the sending of their jobs, and callers who poll.

use std::collections::BTreeMap;

use weir_core::host::NEVER;
use weir_core::jobs::wire::{Answer, Call, JobKey, State, StoredRequest, TIMEOUT, decode, encode};
use weir_core::jobs::{JobReply, NOT_RUN, NotRun, TICKET, Ticket};
use weir_core::{Decision, Headers};
use weir_jobs_core::{MemoryStore, Offer, Outcome, Queues, Standing};
use weir_policy::Span;

use super::{Event, SentAttempt, Simulation};
use crate::network::Packet;
use crate::outcome::JobSummary;
use crate::retry::{Cause, Failure};

/// As a ledger does.
const RENEWAL: Span = Span::SECOND;
const TICK: Span = Span::millis(50);

#[derive(Default)]
pub(super) struct Jobs {
    store: MemoryStore,
    jobs: BTreeMap<JobKey, Job>,
    /// By the number that is also the nonce of their tickets.
    sends: BTreeMap<u128, Send>,
    last_send: u32,
    /// The earliest [`JobEvent::Tick`] in the event queue.
    tick_at: Option<Span>,
    renewed: Span,
    pub summary: JobSummary,
    pub waiting: u64,
}

struct Job {
    attempt: SentAttempt,
    /// How many attempts poll for it. An idempotency key can make that several.
    pollers: u32,
    result: Option<Result<(), Failure>>,
}

struct Send {
    job: JobKey,
    has_started: bool,
    /// Its proxy, and its id there.
    held_as: (u32, u64),
}

pub(super) enum JobEvent {
    /// A proxy's call ends, and whether it was answered.
    Call(Packet, bool),
    Poll(JobKey, SentAttempt),
    Tick,
}

impl Jobs {
    pub fn polled(&self) -> usize {
        self.jobs.len()
    }

    fn transact<R: Default>(
        &mut self,
        now: Span,
        steps: impl FnOnce(&mut Queues<'_>) -> weir_jobs_core::Result<R>,
    ) -> R {
        let (mut steps, mut result) = (Some(steps), None);
        self.run(now, &mut |queues| {
            result = steps.take().and_then(|it| it(queues).ok())
        });
        result.unwrap_or_default()
    }

    /// Not generic, which keeps the page small.
    fn run(&mut self, now: Span, steps: &mut dyn FnMut(&mut Queues<'_>)) {
        let waiting = self.store.transact(now, u64::MAX, |queues| {
            steps(queues);
            Ok(queues.totals().limits.iter().map(|it| it.2.waiting).sum())
        });
        self.waiting = waiting.unwrap_or_default();
        self.summary.peak_waiting = self.summary.peak_waiting.max(self.waiting);
    }
}

impl Simulation {
    /// A call either fails before the ledger has it, or takes effect as its answer arrives.
    pub(super) fn call_about_job(&mut self, packet: Packet) {
        let round_trip = self.network.round_trip(packet.worker.proxy);
        let event = JobEvent::Call(packet, round_trip.is_some());
        self.schedule_job_event(round_trip.unwrap_or(TIMEOUT), event);
    }

    fn schedule_job_event(&mut self, after: Span, event: JobEvent) {
        self.events
            .push(self.now + after, Event::Job(Box::new(event)));
    }

    pub(super) fn handle_job_event(&mut self, event: JobEvent) {
        match event {
            JobEvent::Call(mut packet, is_answered) => {
                let call = decode(&packet.body).filter(|_| is_answered);
                let answer = call.and_then(|call| self.answer_job_call(call));
                packet.body = answer.map(|it| encode(&it)).unwrap_or_default();
                self.receive(&packet);
            }
            JobEvent::Poll(key, sent) => return self.poll(key, sent),
            JobEvent::Tick if self.jobs.tick_at == Some(self.now) => self.jobs.tick_at = None,
            JobEvent::Tick => return,
        }
        self.dispatch();
    }

    fn answer_job_call(&mut self, call: Call) -> Option<Answer> {
        if let Call::Start { nonce, .. } = call
            && let Some(send) = self.jobs.sends.get_mut(&nonce)
        {
            send.has_started = true;
        }
        self.jobs.transact(self.now, |queues| {
            Ok(Some(match call {
                Call::Submit(job, StoredRequest { voucher, .. }) => {
                    queues.submit(job, voucher)?.into()
                }
                Call::Find(job) => queues.status(job)?.map_or(Answer::Unknown, Answer::Status),
                Call::Start { job, nonce } if queues.start(job, nonce)? => Answer::Started,
                _ => Answer::Unknown,
            }))
        })
    }

    /// The proxy has answered a caller or the ledger about a job.
    pub(super) fn handle_job_reply(&mut self, sent: SentAttempt, reply: &JobReply) {
        if let (Some(number), Some(not_run)) = (sent.job_send, reply.message.first(NOT_RUN)) {
            let retry = NotRun::from_header(not_run).map_or(TICK, |it| it.retry);
            return self.finish_send(number.get(), Outcome::NotRun(retry), None);
        }
        let Some((key, ask_again)) = reply.accepted else {
            let failure = Failure {
                status: Some(reply.status),
                ..Cause::Failed.into()
            };
            return self.end(sent, Err(failure));
        };
        self.jobs.summary.deferred += 1;
        let job = self.jobs.jobs.entry(key).or_insert_with(|| Job {
            attempt: sent.clone(),
            pollers: 0,
            result: None,
        });
        job.pollers += 1;
        self.schedule_job_event(ask_again, JobEvent::Poll(key, sent));
    }

    fn poll(&mut self, key: JobKey, mut sent: SentAttempt) {
        self.jobs.summary.polls += 1;
        let status = self.jobs.transact(self.now, |queues| queues.status(key));
        if let Some(status) = status.filter(|it| !it.state.has_ended()) {
            let wait = status.spread(sent.attempt.rng.bits());
            return self.schedule_job_event(wait, JobEvent::Poll(key, sent));
        }
        let Some(job) = self.jobs.jobs.get_mut(&key) else {
            return;
        };
        let (state, response) = (status.map(|it| it.state), job.result);
        job.pollers -= 1;
        if job.pollers == 0 {
            self.jobs.jobs.remove(&key);
        }
        self.jobs.summary.failed += u64::from(state != Some(State::Done));
        let failure = Failure {
            status: Some(state.map_or(404, JobReply::status_of_failure)),
            ..Cause::Failed.into()
        };
        let has_response = matches!(state, Some(State::Done | State::Refused));
        self.end(
            sent,
            response.filter(|_| has_response).unwrap_or(Err(failure)),
        );
    }

    /// The sending of a job has ended as an attempt does.
    pub(super) fn end_job_send(&mut self, number: u32, result: Result<(), Failure>) {
        let outcome = match result {
            Err(Failure { status: None, .. }) => Outcome::Broken,
            _ => Outcome::Response {
                stored: Vec::new(),
                is_transient: false,
            },
        };
        self.finish_send(number, outcome, Some(result));
    }

    fn finish_send(&mut self, number: u32, outcome: Outcome, result: Option<Result<(), Failure>>) {
        let Some(send) = self.jobs.sends.remove(&number.into()) else {
            return;
        };
        if let Some(job) = self.jobs.jobs.get_mut(&send.job) {
            job.result = result;
        }
        (self.jobs).transact(self.now, |queues| {
            queues.finish(send.job, number.into(), outcome)
        });
        self.tick_jobs_by(self.now);
    }

    fn tick_jobs_by(&mut self, at: Span) {
        if at < self.jobs.tick_at.unwrap_or(NEVER) {
            self.jobs.tick_at = Some(at);
            self.schedule_job_event(at - self.now, JobEvent::Tick);
        }
    }

    fn dispatch(&mut self) {
        let now = self.now;
        if now >= self.jobs.renewed + RENEWAL {
            self.renew_sends();
        }
        self.jobs.transact(now, |queues| queues.sweep());
        loop {
            let open = self
                .jobs
                .sends
                .values()
                .filter(|it| !it.has_started)
                .count();
            let number = self.jobs.last_send.wrapping_add(1).max(1);
            let Some(offer) = self
                .jobs
                .transact(now, |queues| queues.offer(open, number.into()))
            else {
                break;
            };
            self.jobs.last_send = number;
            self.send_job(offer, number);
        }
        let due = self.jobs.store.next_due().unwrap_or(NEVER);
        let renewal = (!self.jobs.sends.is_empty()).then_some(self.jobs.renewed + RENEWAL);
        self.tick_jobs_by(if due > now { due } else { now + TICK }.min(renewal.unwrap_or(NEVER)));
    }

    fn renew_sends(&mut self) {
        self.jobs.renewed = self.now;
        let sends = self.jobs.sends.iter();
        let sends: Vec<_> = sends
            .map(|(nonce, it)| (*nonce, it.job, it.held_as))
            .collect();
        for (nonce, job, (proxy, id)) in sends {
            let standing =
                (self.jobs).transact(self.now, |it| it.renew(job, nonce, false).map(Some));
            if standing == Some(Standing::Void) {
                self.leave_queue(proxy, id);
            }
        }
    }

    fn send_job(&mut self, offer: Offer, number: u32) {
        let Some(job) = self.jobs.jobs.get_mut(&offer.job) else {
            // Its caller left before the 202, and nothing is known of the request.
            self.jobs
                .transact(self.now, |queues| queues.cancel(offer.job).map(drop));
            return;
        };
        let mut sent = job.attempt.clone();
        let worker = self.proxies.choose(&[], job.attempt.attempt.rng.fork());
        self.sent_jobs += 1;
        let id = u64::MAX - self.sent_jobs;
        (sent.worker, sent.job_send) = (worker.unwrap_or_default(), number.try_into().ok());
        let (index, worker) = (sent.worker.proxy, sent.worker.worker as usize);
        let send = Send {
            job: offer.job,
            has_started: false,
            held_as: (index, id),
        };
        self.jobs.sends.insert(number.into(), send);
        let Some(proxy) = self.proxies.get(index) else {
            return self.end(sent, Err(Cause::Failed.into()));
        };
        let ticket = Ticket {
            voucher: offer.request,
            nonce: offer.nonce,
            hold: offer.hold,
            patience: offer.patience,
        };
        let mut message = self.messages[sent.attempt.info.group].clone();
        message.fill(&sent.attempt.info, sent.attempt.number);
        message.add_header(TICKET, ticket.to_header());
        // A job is always held before it starts, while its ticket is used up.
        if let Decision::Refuse(refusal) =
            proxy.handle_request(self.now, worker, id, &message, || sent.clone())
        {
            self.refuse(sent, &refusal);
        }
        self.poll_proxy(index);
    }
}
