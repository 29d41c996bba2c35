//! Gives a case's events to the core and the reference, and checks every verdict.

use std::fmt::{self, Display};

use weir_core::{End, PlainResponse, Reply, Retry, Verdict};
use weir_policy::{Amount, Span};

use super::events::{Case, Event, Request};
use super::policy::Policy;
use super::properties::{Check, Checked, Pending, Violation, ensure};
use super::reference::{Claim, Reference, Reservation};
use crate::rig::{Open, Proxy, response};

/// A longer sleep would cost too many heartbeats.
const LONGEST_RETRY: Span = Span::secs(12);

/// What callers and operators can see of the enforced limits.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Admitted(u64, Span, Vec<(&'static str, String)>),
    Refused(u64, Span, Reply),
    Remaining(Vec<Amount>),
}

/// A line of the story that a failure prints.
pub struct Line(Span, Step);

enum Step {
    Event(Event),
    Admitted(u64, Vec<Amount>),
    Held(u64),
    Refused(u64, weir_core::Reason, Retry),
    Concerns(u64),
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:11.6} ", self.0.as_secs_f64())?;
        match &self.1 {
            Step::Event(Event::Reload(policy)) => write!(f, "Reload\n{policy}"),
            Step::Event(event) => write!(f, "{event:?}"),
            Step::Admitted(id, costs) => write!(f, "  #{id} admitted, reserving {costs:?}"),
            Step::Held(id) => write!(f, "  #{id} held"),
            Step::Refused(id, reason, retry) => write!(f, "  #{id} refused: {reason:?}, {retry:?}"),
            Step::Concerns(id) => write!(f, "  of #{id}"),
        }
    }
}

struct InFlight {
    id: u64,
    open: Open,
    reservations: Vec<Reservation>,
    has_reply: bool,
    cost: Option<Amount>,
}

enum Answer {
    Admitted,
    Held,
    Refused(Retry),
}

pub struct Driver<'a> {
    case: &'a Case,
    policy: &'a Policy,
    proxy: Proxy,
    reference: Reference,
    waiting: Vec<Pending>,
    in_flight: Vec<InFlight>,
    seen: Vec<Seen>,
    log: &'a mut Vec<Line>,
}

impl<'a> Driver<'a> {
    pub fn run(case: &'a Case, log: &'a mut Vec<Line>) -> Result<Vec<Seen>, Violation> {
        let mut driver = Self {
            case,
            policy: &case.policy,
            proxy: Proxy::with_workers(&case.policy.to_string(), case.workers),
            reference: Reference::default(),
            waiting: Vec::new(),
            in_flight: Vec::new(),
            seen: Vec::new(),
            log,
        };
        for event in &case.events {
            driver.note(Step::Event(event.clone()));
            driver.apply(event)?;
            if !matches!(event, Event::Pause(_)) {
                driver.sleep(Span::ZERO)?;
            }
        }
        while !driver.waiting.is_empty() {
            driver.sleep(Span::millis(420))?;
        }
        Ok(driver.seen)
    }

    fn note(&mut self, step: Step) {
        self.log.push(Line(self.proxy.elapsed, step));
    }

    fn apply(&mut self, event: &'a Event) -> Checked {
        let (flying, waiting) = (self.in_flight.len(), self.waiting.len());
        match *event {
            Event::Send(ref request) => self.arrive(request).map(drop)?,
            Event::SendAndRetry(ref request) => self.send_and_retry(request)?,
            Event::Respond {
                nth,
                status,
                cost,
                ends,
            } if flying > 0 => {
                self.respond(nth % flying, status, cost)?;
                if ends {
                    self.end(nth % flying, End::Complete, None)?;
                }
            }
            Event::End { nth, end, trailer } if flying > 0 => {
                if end == End::Complete {
                    self.respond(nth % flying, 401, None)?;
                }
                self.end(nth % flying, end, trailer)?;
            }
            Event::Cancel { nth } if waiting > 0 => self.cancel(nth % waiting)?,
            Event::Sleep(span) => self.sleep(span)?,
            Event::Pause(span) => self.proxy.elapsed += span,
            Event::Reload(ref policy) => {
                self.policy = policy;
                self.proxy.reload(&policy.to_string());
            }
            Event::Respond { .. } | Event::End { .. } | Event::Cancel { .. } => {}
        }
        Ok(())
    }

    /// Lets time pass. Whenever no tick is overdue, nobody who fits may still be waiting.
    fn sleep(&mut self, span: Span) -> Checked {
        let (until, timer) = (self.proxy.elapsed + span, self.case.timer);
        loop {
            let due = self.proxy.next_tick().map_or(Span(u64::MAX), |tick| tick.0);
            let fires = timer * due.0.div_ceil(timer.0);
            if due > self.proxy.elapsed {
                self.proxy.elapsed = until.min(due - Span(1));
                self.waiting
                    .iter()
                    .try_for_each(|it| self.check(it).held())?;
            }
            if fires > until {
                self.proxy.elapsed = until;
                return Ok(());
            }
            self.proxy.elapsed = self.proxy.elapsed.max(fires);
            let now = self.proxy.now();
            for worker in 0..self.proxy.workers.len() {
                if self
                    .proxy
                    .worker(worker)
                    .next_tick()
                    .is_some_and(|due| due <= now.monotonic)
                {
                    self.proxy.worker(worker).handle_tick(now);
                    self.proxy.follow_up(worker);
                    self.take_late_verdicts()?;
                }
            }
        }
    }

    fn check<'b>(&'b self, request: &'b Pending) -> Check<'b> {
        Check {
            reference: &self.reference,
            waiting: &self.waiting,
            request,
            now: self.proxy.elapsed,
        }
    }

    /// Waiters who came in the same microsecond have no order, so none do.
    fn arrive(&mut self, request: &Request) -> Result<Answer, Violation> {
        if self.waiting.iter().any(|it| it.since == self.proxy.elapsed) {
            self.proxy.elapsed += Span(1);
        }
        let worker = self.proxy.workers.len() - self.case.workers + request.worker;
        let (plain, since) = (request.plain(), self.proxy.elapsed);
        let verdict = self.proxy.offer_on(worker, &plain);
        let pending = Pending {
            id: self.proxy.last_id,
            worker,
            claims: Claim::all(self.policy, request),
            since,
            timeout: request.timeout.map(|timeout| since + timeout),
        };
        let answer = match verdict {
            Some(verdict) => self.conclude(pending, verdict)?,
            None => {
                self.note(Step::Held(pending.id));
                self.waiting.push(pending);
                Answer::Held
            }
        };
        self.take_late_verdicts()?;
        Ok(answer)
    }

    fn send_and_retry(&mut self, request: &Request) -> Checked {
        let claims = Claim::all(self.policy, request);
        let is_lone = claims
            .iter()
            .all(|it| self.reference.is_lone(it, self.proxy.elapsed));
        let Answer::Refused(Retry::After(told)) = self.arrive(request)? else {
            return Ok(());
        };
        let is_busy = !self.in_flight.is_empty();
        let is_estimate = |it: &Claim| (it.is_permit() && is_busy) || self.reference.has_open(it);
        if !self.waiting.is_empty() || claims.iter().any(is_estimate) || told > LONGEST_RETRY {
            return Ok(());
        }
        self.sleep(told - Span(1))?;
        if is_lone {
            match self.arrive(request)? {
                Answer::Admitted => return Err(Violation(3, "admitted before its time".into())),
                Answer::Held => self.cancel(0)?,
                Answer::Refused(_) => {}
            }
        }
        self.sleep(Span(1))?;
        let is_served = match self.arrive(request)? {
            Answer::Admitted => true,
            // By another limit than the one that refused it.
            Answer::Held => claims.len() > 1,
            Answer::Refused(_) => false,
        };
        ensure(3, is_served, || "not admitted at its time".into())
    }

    fn take_late_verdicts(&mut self) -> Checked {
        loop {
            // The core may look at a waiter's budgets again at any time.
            for claim in self.waiting.iter().flat_map(|it| &it.claims) {
                self.reference.touch(claim, self.proxy.elapsed);
            }
            let Some((id, verdict)) = self.proxy.late.pop_front() else {
                return Ok(());
            };
            let position = self.waiting.iter().position(|it| it.id == id);
            let pending = self
                .waiting
                .remove(position.expect("one verdict for a waiter"));
            self.conclude(pending, verdict)?;
        }
    }

    fn conclude(
        &mut self,
        pending: Pending,
        verdict: Result<Open, weir_core::Refusal>,
    ) -> Result<Answer, Violation> {
        let (id, now) = (pending.id, self.proxy.elapsed);
        let open = match verdict {
            Ok(open) => open,
            Err(refusal) => {
                self.note(Step::Refused(id, refusal.reason, refusal.retry));
                let reply = self.proxy.worker(pending.worker).reply(&refusal);
                ensure(4, reply.status != 400, || {
                    "a shadow's key caused a 400".into()
                })?;
                self.check(&pending).refused(&refusal, &reply)?;
                let told = match refusal.retry {
                    Retry::After(told) => told,
                    Retry::Never => Span::ZERO,
                };
                for claim in &pending.claims {
                    let refuses = refusal
                        .limits()
                        .any(|it| it.limit == claim.position && it.verdict == Verdict::Refuses);
                    self.reference
                        .refuse(claim, if refuses { told } else { Span::ZERO }, now);
                }
                self.seen.push(Seen::Refused(id, now, reply));
                return Ok(Answer::Refused(refusal.retry));
            }
        };
        let status = |claim: &Claim| {
            let found = open
                .admission
                .limits()
                .find(|it| it.limit == claim.position);
            found.expect("a status for each limit that applies")
        };
        let statuses = Vec::from_iter(pending.claims.iter().map(status));
        self.note(Step::Admitted(
            id,
            statuses.iter().map(|it| it.cost).collect(),
        ));
        let mut reservations = Vec::new();
        for (claim, status) in pending.claims.iter().zip(&statuses) {
            self.check(&pending).admitted(claim, status.cost)?;
            reservations.push(self.reference.admit(*claim, status.cost, now));
        }
        let mut headers = Vec::from_iter(open.admission.request_headers());
        let emit = |name, value: &str, _| headers.push((name, value.into()));
        let limiter = self.proxy.worker(pending.worker);
        limiter.response_headers(&open.admission, &PlainResponse::default(), emit);
        self.seen.push(Seen::Admitted(id, now, headers));
        self.seen.push(Seen::Remaining(
            statuses.iter().map(|it| it.remaining).collect(),
        ));
        self.in_flight.push(InFlight {
            id,
            open,
            reservations,
            has_reply: false,
            cost: None,
        });
        Ok(Answer::Admitted)
    }

    fn cancel(&mut self, index: usize) -> Checked {
        let Pending { id, worker, .. } = self.waiting.remove(index);
        self.note(Step::Concerns(id));
        self.proxy.cancel(worker, id);
        self.take_late_verdicts()
    }

    fn respond(&mut self, index: usize, status: u16, cost: Option<Amount>) -> Checked {
        if self.in_flight[index].has_reply {
            return Ok(());
        }
        self.note(Step::Concerns(self.in_flight[index].id));
        let request = &mut self.in_flight[index];
        (request.has_reply, request.cost) = (true, cost);
        self.proxy
            .respond(&mut request.open, &stating(status, cost));
        for reservation in &mut request.reservations {
            self.reference
                .respond(reservation, status, cost, self.proxy.elapsed);
        }
        self.take_late_verdicts()
    }

    fn end(&mut self, index: usize, end: End, trailer: Option<Amount>) -> Checked {
        let mut request = self.in_flight.remove(index);
        self.note(Step::Concerns(request.id));
        if end == End::Complete && request.cost.is_none() {
            request.cost = trailer;
            request
                .open
                .admission
                .handle_trailers(&stating(200, trailer));
        }
        self.proxy.end(request.open, end);
        for reservation in request.reservations {
            self.reference.end(
                reservation,
                request.cost,
                end == End::Complete,
                self.proxy.elapsed,
            );
        }
        self.take_late_verdicts()
    }
}

fn stating(status: u16, cost: Option<Amount>) -> PlainResponse {
    match cost {
        Some(cost) => response(status, &[("x-cost", &cost.to_string())]),
        None => response(status, &[]),
    }
}
