//! A proxy on the page's clock, for trying requests by hand. Times are in seconds since it started.

mod form;
mod updates;

use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_core::host::{Clock, EventQueue, NEVER, Proxy, ProxyEvent, WorkerId};
use weir_core::{Admission, Decision, End, Reason, Refusal, Setup};
use weir_policy::Span;
use weir_sim::envoy::{self, Rejection};
use weir_sim::outcome::{self, Check, Reply};

use form::Call;
pub use form::{CallForm, check_call};
pub use updates::{Budget, Exchange, Phase, Updates};

use crate::js::list_to_js;
use crate::problems;

/// A request that is held or in flight.
#[derive(Clone)]
struct OpenRequest {
    worker: WorkerId,
    call: Call,
    exchange: Exchange,
}

#[wasm_bindgen]
pub struct LiveProxy {
    proxy: Proxy<OpenRequest>,
    /// The worker of the newest policy, which takes all new requests.
    worker: WorkerId,
    seed: u128,
    now: Span,
    responses: EventQueue<Box<(OpenRequest, Admission)>>,
    sent: u32,
    updates: Updates,
}

#[wasm_bindgen]
impl LiveProxy {
    /// `epoch` is the Unix time at which it starts, and `seed` is 16 random bytes.
    #[wasm_bindgen(constructor)]
    pub fn new(policy: &str, epoch: f64, seed: &[u8]) -> Result<Self, JsError> {
        let clock = Clock {
            wall: span(epoch),
            ..Clock::default()
        };
        let mut live = Self {
            proxy: Proxy::new(clock, Span::ZERO),
            worker: 0,
            seed: u128::from_le_bytes(seed.try_into()?),
            now: Span::ZERO,
            responses: EventQueue::default(),
            sent: 0,
            updates: Updates::default(),
        };
        live.reload(policy)?;
        Ok(live)
    }

    pub fn reload(&mut self, policy: &str) -> Result<(), JsError> {
        let mut policy = problems::policy(policy)?.on_one_proxy();
        policy.match_digests_as_logged(|_| true);
        self.seed = self.seed.wrapping_add(1);
        let setup = Setup {
            default_name: "weir",
            digest_key: Some(b"playground"),
            seed: self.seed,
            ..Setup::default()
        };
        self.worker = self.proxy.reload(self.now, policy, setup);
        Ok(())
    }

    pub fn send(&mut self, at: f64, form: Ts<CallForm>) -> Result<(), JsError> {
        let mut call = Call::read(form)?;
        self.run_until(at);
        self.sent += 1;
        let (worker, id) = (self.worker, self.sent);
        let limits = &self.proxy.limiter(worker).policy().limits;
        let exchange = Exchange {
            id,
            sent_at: self.now.as_secs_f64(),
            request: format!("{} {}", call.request.method, call.request.path),
            phase: Phase::Held,
            waited: 0.0,
            why: "It is waiting for its turn.".into(),
            checks: Vec::new(),
            limits: limits.iter().map(|limit| limit.name.clone()).collect(),
            reply: None,
        };
        call.request = match envoy::receive(&call.request, id) {
            Ok(request) => request,
            Err(Rejection { why, reply }) => {
                self.conclude(Exchange {
                    phase: Phase::Refused,
                    why: why.into(),
                    reply: Some(reply),
                    ..exchange
                });
                return Ok(());
            }
        };
        let open = OpenRequest {
            worker,
            call,
            exchange,
        };
        let (request, keep) = (&open.call.request, || open.clone());
        match (self.proxy).handle_request(self.now, worker, id.into(), request, keep) {
            Decision::Admit(admission) => self.admit(open, admission),
            Decision::Refuse(refusal) => self.refuse(open, &refusal),
            Decision::Hold => self.updates.changed.push(open.exchange),
        }
        self.handle_proxy_events();
        Ok(())
    }

    pub fn advance(&mut self, to: f64) -> Result<Ts<Updates>, JsError> {
        self.run_until(to);
        let updates = self.updates.into_ts()?;
        self.updates.changed.clear();
        Ok(updates)
    }

    /// Each budget that the call would draw on now.
    pub fn budgets(&mut self, form: Ts<CallForm>) -> Result<Vec<Ts<Budget>>, JsError> {
        let Ok(request) = envoy::receive(&Call::read(form)?.request, self.sent + 1) else {
            return Ok(Vec::new());
        };
        let statuses = self.proxy.peek(self.now, self.worker, &request);
        let budgets = statuses.iter().map(|status| {
            let limit = &self.proxy.limiter(self.worker).policy().limits[status.limit];
            Budget {
                name: limit.name.clone(),
                kind: limit.kind.name().into(),
                shadow: limit.shadow,
                capacity: status.capacity.as_f64(),
                remaining: status.remaining.as_f64(),
            }
        });
        list_to_js(&budgets.collect::<Vec<_>>())
    }

    /// Each event happens at its own time, however seldom the page calls.
    fn run_until(&mut self, time: f64) {
        let end = self.now.max(span(time));
        loop {
            let next = self.responses.next_at().min(self.proxy.next_tick());
            if next > end || next == NEVER {
                break;
            }
            self.now = next;
            if next < self.responses.next_at() {
                self.proxy.handle_tick(next);
            } else if let Some(response) = self.responses.pop() {
                self.respond(response.0, response.1);
            }
            self.handle_proxy_events();
        }
        self.now = end;
    }

    fn handle_proxy_events(&mut self) {
        while let Some(event) = self.proxy.poll_event(self.now) {
            match event {
                ProxyEvent::Released(open, admission) => self.admit(open, admission),
                ProxyEvent::Refused(open, refusal) => self.refuse(open, &refusal),
                ProxyEvent::LedgerCall { .. } => unreachable!("one proxy has no ledger"),
            }
        }
    }

    fn admit(&mut self, mut open: OpenRequest, admission: Admission) {
        let policy = self.proxy.limiter(open.worker).policy();
        open.exchange.phase = Phase::InFlight;
        open.exchange.waited = self.now.as_secs_f64() - open.exchange.sent_at;
        open.exchange.why = outcome::why_admitted(policy, &admission);
        open.exchange.checks = (admission.limits().map(|it| Check::new(policy, it))).collect();
        self.conclude(open.exchange.clone());
        let due = self.now + open.call.takes;
        self.responses.push(due, Box::new((open, admission)));
    }

    fn refuse(&mut self, open: OpenRequest, refusal: &Refusal) {
        let limiter = self.proxy.limiter(open.worker);
        let policy = limiter.policy();
        let Reply {
            status,
            headers,
            body,
        } = limiter.reply(refusal).into();
        let reply = envoy::local_reply(&open.call.request, status, headers, &body);
        self.conclude(Exchange {
            phase: match refusal.reason {
                Reason::UsageQuery => Phase::Answered,
                _ => Phase::Refused,
            },
            waited: self.now.as_secs_f64() - open.exchange.sent_at,
            why: outcome::why_refused(policy, refusal),
            checks: refusal.limits().map(|it| Check::new(policy, it)).collect(),
            reply: Some(reply),
            ..open.exchange
        });
    }

    fn conclude(&mut self, exchange: Exchange) {
        self.updates.count(&exchange);
        self.updates.changed.push(exchange);
    }

    fn respond(&mut self, open: OpenRequest, mut admission: Admission) {
        let OpenRequest {
            worker,
            call,
            mut exchange,
        } = open;
        let (head, body) = envoy::from_service(&call.request, &call.response, &call.body);
        let mut headers = head.headers.clone();
        let (proxy, response) = (&mut self.proxy, (&head, body.as_bytes()));
        proxy.handle_response(
            self.now,
            worker,
            &mut admission,
            response,
            Some(&mut headers),
        );
        proxy.handle_end(self.now, worker, admission, End::Complete, |settled| {
            outcome::settle_checks(&mut exchange.checks, &settled);
        });
        self.updates.changed.push(Exchange {
            phase: Phase::Answered,
            reply: Some(envoy::to_caller(&call.request, head.status, headers, body)),
            ..exchange
        });
    }
}

fn span(seconds: f64) -> Span {
    Span((seconds * 1e6).round() as u64)
}
