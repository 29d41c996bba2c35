//! The life of an attempt: sent, judged, perhaps held, passed upstream, and ended.

use weir_core::{Admission, Decision, End, Refusal, Retry};
use weir_policy::Span;

use super::{Event, SentAttempt, Simulation};
use crate::callers::{Attempt, Conclusion};
use crate::message::Response;
use crate::proxies::WorkerAddress;
use crate::retry::{Cause, Failure};
use crate::upstream::{Answer, JobKey};
use weir_core::host::NEVER;

impl Simulation {
    pub(super) fn send(&mut self, mut attempt: Attempt) {
        let group = attempt.info.group;
        let worker = self
            .proxies
            .choose(&self.scenario.groups[group].balance, attempt.rng.fork());
        let message = &mut self.messages[group];
        message.fill(&attempt.info, attempt.number);
        let id = worker.unwrap_or_default();
        let journey = self.journeys.begin(self.now, &attempt, id.proxy, message);
        let sent = SentAttempt {
            attempt,
            worker: id,
            sent_at: self.now,
            journey,
            job_send: None,
        };
        let proxy = self.proxies.get(id.proxy);
        self.sent += u64::from(!sent.attempt.throttled);
        let Some(proxy) = proxy.filter(|_| !sent.attempt.throttled) else {
            return self.end(sent, Err(Cause::Failed.into()));
        };
        let (worker, keep) = (id.worker as usize, || sent.clone());
        match proxy.handle_request(self.now, worker, self.sent, message, keep) {
            Decision::Admit(admission) => self.admit(sent, admission),
            Decision::Refuse(refusal) => self.refuse(sent, &refusal),
            Decision::Hold => self.start_wait(&sent),
        }
        self.poll_proxy(id.proxy);
    }

    fn start_wait(&mut self, sent: &SentAttempt) {
        let deadline = self.deadline(sent);
        if deadline < NEVER {
            self.set_timer(deadline, Event::LeaveQueue(sent.worker.proxy, self.sent));
        }
        self.journeys.hold(sent.journey);
        self.counters.held_until(self.now, self.held);
        self.held += 1;
        self.counters.hold(self.held);
    }

    pub(super) fn end_wait(&mut self, sent: &SentAttempt) {
        if sent.job_send.is_none() {
            self.leave_held();
            self.counters.waits.record(self.now - sent.sent_at);
        }
    }

    pub(super) fn leave_held(&mut self) {
        self.counters.held_until(self.now, self.held);
        self.held -= 1;
    }

    pub(super) fn admit(&mut self, mut sent: SentAttempt, admission: Admission) {
        let (info, rng) = (sent.attempt.info, sent.attempt.rng.fork());
        self.counters.admit(self.now, info.group, &admission);
        self.journeys
            .admit(sent.journey, self.now, &admission, &self.proxies.policy);
        let caller_leaves = self.deadline(&sent);
        let proxy_quits = self
            .scenario
            .proxies
            .timeout
            .map_or(NEVER, |timeout| self.now + timeout);
        let job = self.upstream.receive(self.now, &info, rng);
        self.at_upstream.insert(job, (sent, admission));
        // Most answers are known to come in time, and need no timer.
        let limit = caller_leaves.min(proxy_quits);
        if limit < self.upstream.ends_at(job) {
            let event = if limit == caller_leaves {
                Event::LeaveUpstream
            } else {
                Event::ProxyTimeout
            };
            self.set_timer(limit, event(job));
        }
    }

    pub(super) fn refuse(&mut self, sent: SentAttempt, refusal: &Refusal) {
        if let Some(reply) = refusal.job_reply() {
            return self.handle_job_reply(sent, reply);
        }
        self.counters.refuse(sent.attempt.info.group, refusal);
        if let Some(journey) = sent.journey
            && let Some(proxy) = self.proxies.get(sent.worker.proxy)
        {
            let limiter = proxy.limiter(sent.worker.worker as usize);
            self.journeys.refuse(journey, self.now, refusal, limiter);
        }
        self.end(
            sent,
            Err(Failure {
                cause: Cause::Refused,
                status: Some(refusal.status),
                retry_after: Some(refusal.retry),
            }),
        );
    }

    pub(super) fn answer(&mut self) {
        let Some((key, job)) = self.upstream.complete(self.now) else {
            return;
        };
        match self.at_upstream.remove(key) {
            Some((sent, admission)) => {
                self.journeys.start(sent.journey, job.started_at);
                self.respond(sent, admission, job.answer);
            }
            None => {
                self.upstream.counts.wasted += u64::from(matches!(job.answer, Answer::Good { .. }))
            }
        }
    }

    fn respond(&mut self, sent: SentAttempt, mut admission: Admission, answer: Answer) {
        let info = &sent.attempt.info;
        let (response, result) = match answer {
            Answer::Good { cost } => {
                let response = &mut self.responses[info.group];
                response.fill(crate::callers::RequestInfo { cost, ..*info }.placeholders());
                (&*response, Ok(()))
            }
            Answer::Limited {
                retry_after_seconds,
            } => {
                let retry_after =
                    retry_after_seconds.map(|seconds| Retry::After(Span::secs(seconds)));
                let failure = Failure {
                    cause: Cause::Limited,
                    status: Some(429),
                    retry_after,
                };
                let is_aws = self.scenario.groups[info.group].retry.quirks.aws;
                (
                    &Response::bare(429, retry_after_seconds, is_aws),
                    Err(failure),
                )
            }
            Answer::Error { status } => {
                let failure = Failure {
                    status: Some(status),
                    ..Cause::Failed.into()
                };
                (&Response::bare(status, None, false), Err(failure))
            }
        };
        let WorkerAddress {
            proxy: index,
            worker,
        } = sent.worker;
        if let Some(proxy) = self.proxies.get(index) {
            let mut reply = sent.journey.map(|_| response.to_reply());
            let sent_on = reply.as_mut().map(|reply| &mut reply.headers);
            let response = (response, response.body().as_bytes());
            proxy.handle_response(self.now, worker as usize, &mut admission, response, sent_on);
            proxy.handle_end(
                self.now,
                worker as usize,
                admission,
                End::Complete,
                |settled| {
                    self.journeys.settle(sent.journey, &settled);
                },
            );
            if let (Some(journey), Some(reply)) = (sent.journey, reply) {
                self.journeys.reply(journey, reply);
            }
        }
        self.end(sent, result);
        self.poll_proxy(index);
    }

    pub(super) fn leave_queue(&mut self, index: u32, id: u64) {
        let proxy = self.proxies.get(index);
        if let Some(sent) = proxy.and_then(|proxy| proxy.cancel(self.now, id)) {
            self.end_wait(&sent);
            self.end(sent, Err(Cause::TimedOut.into()));
            self.poll_proxy(index);
        }
    }

    /// The proxy frees what the attempt held, though the upstream may go on working.
    pub(super) fn leave_upstream(&mut self, job: JobKey) {
        let Some((sent, admission)) = self.abandon(job) else {
            return;
        };
        let WorkerAddress {
            proxy: index,
            worker,
        } = sent.worker;
        if let Some(proxy) = self.proxies.get(index) {
            proxy.handle_end(self.now, worker as usize, admission, End::HungUp, |_| ());
        }
        self.end(sent, Err(Cause::TimedOut.into()));
        self.poll_proxy(index);
    }

    pub(super) fn time_out_upstream(&mut self, job: JobKey) {
        if let Some((sent, admission)) = self.abandon(job) {
            self.respond(sent, admission, Answer::Error { status: 504 });
        }
    }

    pub(super) fn abandon(&mut self, job: JobKey) -> Option<(SentAttempt, Admission)> {
        let (sent, admission) = self.at_upstream.remove(job)?;
        self.journeys
            .start(sent.journey, self.upstream.started_at(job));
        self.upstream.abandon(self.now, job);
        Some((sent, admission))
    }

    pub(super) fn end(&mut self, sent: SentAttempt, result: Result<(), Failure>) {
        if let Some(number) = sent.job_send {
            return self.end_job_send(number.get(), result);
        }
        let SentAttempt {
            attempt, journey, ..
        } = sent;
        let (seed, throttled) = (attempt.info.seed, attempt.throttled);
        let conclusion = self.callers.handle_end(self.now, attempt, result);
        let cause = result.err().map(|failure| failure.cause);
        self.counters.failed +=
            u64::from(!throttled && cause.is_some_and(|cause| cause != Cause::Refused));
        self.upstream.counts.wasted += u64::from(conclusion == Conclusion::ServedAgain);
        self.journeys.end(journey, self.now, cause, throttled);
        self.journeys.conclude(seed, self.now, conclusion);
    }

    /// Most timers outlive their attempts, and a long timeout would pile them up.
    fn set_timer(&mut self, at: Span, event: Event) {
        self.events.prune(|event| match event {
            Event::LeaveQueue(index, id) => {
                let proxy = self.proxies.all[*index as usize].proxy.as_ref();
                proxy.is_some_and(|proxy| proxy.is_held(*id))
            }
            Event::LeaveUpstream(job) | Event::ProxyTimeout(job) => {
                self.at_upstream.contains_key(*job)
            }
            Event::Tick(_) | Event::FaultsChange | Event::Job(_) => true,
        });
        self.events.push(at, event);
    }

    fn deadline(&self, sent: &SentAttempt) -> Span {
        let timeout = self.scenario.groups[sent.attempt.info.group].timeout;
        let timeout = timeout.filter(|_| sent.job_send.is_none());
        timeout.map_or(NEVER, |timeout| sent.sent_at + timeout)
    }
}
