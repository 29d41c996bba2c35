//! Plays a case on one proxy, in virtual time.

use std::rc::Rc;

use weir_core::host::{Clock, EventQueue, NEVER, Proxy, ProxyEvent};
use weir_core::{Admission, Decision, End, Limiter, Reason, Refusal, Setup};
use weir_policy::{Policy, Span, Starts};
use weir_sim::envoy;
use weir_sim::outcome::Reply;

use crate::case::{Case, Step};
use crate::expectation::Check;
use crate::outcome::{Group, Outcome, Sent, Verdict};

/// 2027-01-01T00:00:00Z, when hours, days and months all begin.
const DEFAULT_START: i64 = 1_798_761_600;
const WORKER: usize = 0;

/// A request that has not ended, and its step's place among those that send.
type Open = (usize, Outcome);

pub struct Player<'k> {
    proxy: Proxy<Open>,
    setup: Setup<'k>,
}

impl<'k> Player<'k> {
    pub fn new(policy: Policy, digest_key: Option<&'k [u8]>) -> Self {
        let mut policy = policy.on_one_proxy();
        policy.match_digests_as_logged(|_| digest_key.is_none());
        let setup = Setup {
            default_name: Policy::DEFAULT_NAME,
            digest_key: digest_key.or(Some(b"cases")),
            ..Setup::default()
        };
        let mut proxy = Proxy::new(Clock::default(), Span::ZERO);
        proxy.start_worker(Span::ZERO, policy, setup);
        Self { proxy, setup }
    }

    pub fn limiter(&self) -> &Limiter {
        self.proxy.limiter(WORKER)
    }

    /// Returns when every request has ended.
    pub fn play<'c>(&mut self, case: &'c Case, start: Option<Starts>) -> Vec<Sent<'c>> {
        let second = start.map_or(DEFAULT_START, |start| start.second);
        let clock = Clock {
            wall: Span::secs(second.try_into().unwrap_or_default()),
            ..Clock::default()
        };
        self.proxy.restart(clock, self.setup);
        let mut run = Run {
            proxy: &mut self.proxy,
            now: Span::ZERO,
            in_flight: EventQueue::default(),
            last_id: 0,
            open: 0,
            sent: Vec::new(),
        };
        for (index, step) in case.steps.iter().enumerate() {
            match step {
                Step::Wait(span) => run.wait(*span),
                Step::Send(requests) => {
                    run.sent.push(Sent {
                        step: index + 1,
                        requests,
                        admitted: Group::default(),
                        refused: Group::default(),
                    });
                    for number in 1..=requests.times {
                        run.send(number);
                        run.wait(if number < requests.times {
                            requests.every
                        } else {
                            Span::ZERO
                        });
                    }
                }
            }
        }
        while run.open > 0 && run.step(NEVER) {}
        run.sent
    }
}

struct Run<'p, 'c> {
    proxy: &'p mut Proxy<Open>,
    now: Span,
    in_flight: EventQueue<Box<(Open, Admission)>>,
    last_id: u64,
    /// How many requests have not ended.
    open: u64,
    sent: Vec<Sent<'c>>,
}

impl Run<'_, '_> {
    /// One of the latest step's requests.
    fn send(&mut self, number: u32) {
        let step = self.sent.len() - 1;
        let written = self.sent[step].requests.request.numbered(number);
        (self.last_id, self.open) = (self.last_id + 1, self.open + 1);
        let (request, rejection) = match envoy::receive(&written, self.last_id as u32) {
            Ok(request) => (Rc::new(request), None),
            Err(rejection) => (Rc::new(written), Some(rejection)),
        };
        let mut outcome = Outcome {
            number,
            request: request.clone(),
            sent: self.now,
            waited: Span::ZERO,
            verdict: Verdict::Admitted,
            reply: None,
            limits: Vec::new(),
            budgets: Vec::new(),
        };
        if let Some(rejection) = rejection {
            (outcome.verdict, outcome.reply) =
                (Verdict::Rejected(rejection.why), Some(rejection.reply));
            return self.end((step, outcome));
        }
        let keep = || (step, outcome.clone());
        match self
            .proxy
            .handle_request(self.now, WORKER, self.last_id, &*request, keep)
        {
            Decision::Admit(admission) => self.admit((step, outcome), admission),
            Decision::Refuse(refusal) => self.refuse((step, outcome), refusal),
            Decision::Hold => {}
        }
        self.take_answers();
    }

    fn wait(&mut self, span: Span) {
        let end = self.now + span;
        while self.step(end) {}
        self.now = end;
    }

    /// Carries out the next event, if it is due by `end`.
    fn step(&mut self, end: Span) -> bool {
        let next = self.in_flight.next_at().min(self.proxy.next_tick());
        if next > end || next == NEVER {
            return false;
        }
        self.now = next;
        if next < self.in_flight.next_at() {
            self.proxy.handle_tick(next);
        } else if let Some(due) = self.in_flight.pop() {
            self.respond(due.0, due.1);
        }
        self.take_answers();
        true
    }

    fn take_answers(&mut self) {
        while let Some(event) = self.proxy.poll_event(self.now) {
            match event {
                ProxyEvent::Released(open, admission) => self.admit(open, admission),
                ProxyEvent::Refused(open, refusal) => self.refuse(open, refusal),
                ProxyEvent::LedgerCall { .. } => unreachable!("one proxy has no ledger"),
            }
        }
    }

    fn admit(&mut self, (step, mut outcome): Open, admission: Admission) {
        outcome.waited = self.now - outcome.sent;
        let due = self.now + self.sent[step].requests.response.after;
        self.in_flight
            .push(due, Box::new(((step, outcome), admission)));
    }

    fn refuse(&mut self, (step, mut outcome): Open, refusal: Refusal) {
        let Reply {
            status,
            headers,
            body,
        } = self.proxy.limiter(WORKER).reply(&refusal).into();
        outcome.reply = Some(envoy::local_reply(&outcome.request, status, headers, &body));
        (outcome.waited, outcome.limits) = (self.now - outcome.sent, refusal.limits().collect());
        if refusal.reason != Reason::UsageQuery {
            outcome.verdict = Verdict::Refused(refusal);
        }
        self.end((step, outcome));
    }

    fn respond(&mut self, (step, mut outcome): Open, mut admission: Admission) {
        let response = &self.sent[step].requests.response;
        let end = if response.hangs_up {
            End::HungUp
        } else {
            End::Complete
        };
        if !response.hangs_up {
            let (head, body) =
                envoy::from_service(&outcome.request, &response.head, &response.body);
            let (mut headers, whole) = (head.headers.clone(), (&head, body.as_bytes()));
            self.proxy
                .handle_response(self.now, WORKER, &mut admission, whole, Some(&mut headers));
            outcome.reply = Some(envoy::to_caller(
                &outcome.request,
                head.status,
                headers,
                body,
            ));
        }
        self.proxy
            .handle_end(self.now, WORKER, admission, end, |settled| {
                outcome.limits = settled.limits().collect();
            });
        self.end((step, outcome));
    }

    fn end(&mut self, (step, mut outcome): Open) {
        let sent = &mut self.sent[step];
        if sent
            .requests
            .expect
            .has(|check| matches!(check, Check::Remaining(..)))
        {
            outcome.budgets = self.proxy.peek(self.now, WORKER, &*outcome.request);
        }
        self.open -= 1;
        sent.add(outcome);
    }
}
