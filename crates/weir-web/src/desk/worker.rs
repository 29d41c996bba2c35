//! One policy's limiter, with the requests that it has held or admitted.

use std::collections::VecDeque;

use weir_core::{Action, Admission, Decision, End, Instant, Limiter, Now, Refusal};
use weir_policy::Span;
use weir_sim::outcome::{self, Check, Reply};

use super::call::{Call, Exchange, News, Phase};
use super::span;

struct Open {
    call: Call,
    exchange: Exchange,
}

pub struct Worker {
    pub limiter: Limiter,
    pub mailbox: Option<u32>,
    held: Vec<Open>,
    /// In the order in which their replies are due.
    in_flight: VecDeque<(Instant, Open, Admission)>,
}

impl Worker {
    pub fn new(limiter: Limiter) -> Self {
        Self {
            limiter,
            mailbox: None,
            held: Vec::new(),
            in_flight: VecDeque::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.held.is_empty() && self.in_flight.is_empty()
    }

    pub fn next_event(&self) -> Option<Instant> {
        let reply = self.in_flight.front().map(|(due, ..)| *due);
        reply.into_iter().chain(self.limiter.next_tick()).min()
    }

    pub fn handle_call(&mut self, now: Now, id: u32, call: Call, news: &mut News) {
        let limits = &self.limiter.policy().limits;
        let exchange = Exchange {
            id,
            sent_at: Span(now.monotonic.0).as_secs_f64(),
            request: format!("{} {}", call.request.method, call.request.path),
            phase: Phase::Held,
            waited: 0.0,
            why: "It is waiting for its turn.".into(),
            checks: Vec::new(),
            limits: limits.iter().map(|limit| limit.name.clone()).collect(),
            reply: None,
        };
        let decision = self.limiter.handle_request(now, id.into(), &call.request);
        let open = Open { call, exchange };
        match decision {
            Decision::Admit(admission) => self.admit(now, open, admission, news),
            Decision::Refuse(refusal) => self.refuse(open, &refusal, news),
            Decision::Hold => {
                news.changed.push(open.exchange.clone());
                self.held.push(open);
            }
        }
    }

    pub fn handle_time(&mut self, now: Now, news: &mut News) {
        while let Some((_, open, admission)) = self
            .in_flight
            .pop_front_if(|(due, ..)| *due <= now.monotonic)
        {
            self.answer(now, open, admission, news);
        }
        if self
            .limiter
            .next_tick()
            .is_some_and(|tick| tick <= now.monotonic)
        {
            self.limiter.handle_tick(now);
        }
    }

    /// Carries out the limiter's actions, up to a wake: that may be for another worker.
    pub fn poll_wake(&mut self, now: Now, news: &mut News) -> Option<(u32, u64)> {
        loop {
            match self.limiter.poll_action()? {
                Action::Wake { mailbox, line } => return Some((mailbox, line)),
                Action::Call { .. } => unreachable!("one proxy has no ledger"),
                Action::Listen { mailbox } => self.mailbox = Some(mailbox),
                Action::Release { id, admission } => {
                    let open = self.end_wait(now, id)?;
                    self.admit(now, open, admission, news);
                }
                Action::Refuse { id, refusal } => {
                    let open = self.end_wait(now, id)?;
                    self.refuse(open, &refusal, news);
                }
            }
        }
    }

    fn end_wait(&mut self, now: Now, id: u64) -> Option<Open> {
        let place = self
            .held
            .iter()
            .position(|open| u64::from(open.exchange.id) == id)?;
        let mut open = self.held.remove(place);
        open.exchange.waited = Span(now.monotonic.0).as_secs_f64() - open.exchange.sent_at;
        Some(open)
    }

    fn admit(&mut self, now: Now, mut open: Open, admission: Admission, news: &mut News) {
        open.exchange.phase = Phase::InFlight;
        open.exchange.why = outcome::why_admitted(self.limiter.policy(), &admission);
        open.exchange.checks = admission.limits().map(Check::from).collect();
        news.admitted += 1;
        news.changed.push(open.exchange.clone());
        let due = now.monotonic + span(open.call.takes);
        let place = self
            .in_flight
            .partition_point(|(earlier, ..)| *earlier <= due);
        self.in_flight.insert(place, (due, open, admission));
    }

    fn refuse(&mut self, open: Open, refusal: &Refusal, news: &mut News) {
        news.refused += 1;
        news.changed.push(Exchange {
            phase: Phase::Refused,
            why: outcome::why_refused(self.limiter.policy(), refusal),
            checks: refusal.limits().map(Check::from).collect(),
            reply: Some(self.limiter.reply(refusal).into()),
            ..open.exchange
        });
    }

    fn answer(&mut self, now: Now, open: Open, mut admission: Admission, news: &mut News) {
        let Call { response, body, .. } = open.call;
        self.limiter.handle_response(now, &mut admission, &response);
        let mut reply = Reply {
            status: response.status,
            headers: response.headers.clone(),
            body,
        };
        reply.add_quotas(&self.limiter, &admission, &response);
        admission.handle_body(reply.body.as_bytes());
        self.limiter.handle_end(now, admission, End::Complete);
        news.changed.push(Exchange {
            phase: Phase::Answered,
            reply: Some(reply),
            ..open.exchange
        });
    }
}
