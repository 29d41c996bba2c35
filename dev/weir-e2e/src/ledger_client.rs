//! A proxy without Envoy: the core, calling a real ledger. Its clock stands still during a call,
//! so a slow machine cannot make one time out.

use std::net::SocketAddr;

use weir_core::wire::{self, Answer, Item, LeaseTotals};
use weir_core::{Action, Decision, End, Instant, Limiter, MemoryCells, Now, PlainRequest, Setup};
use weir_policy::{Amount, Span};

use crate::{Call, Ledger, eventually};

const START: Now = Now {
    monotonic: Instant(1_000_000),
    wall: Span::ZERO,
};

pub struct LedgerClient {
    limiter: Limiter,
    ledger: SocketAddr,
    now: Now,
    requests: u64,
}

impl LedgerClient {
    /// Each user may make `limit` requests a day. Every client needs a seed of its own.
    pub fn new(ledger: &Ledger, limit: usize, seed: u128) -> Self {
        Self {
            limiter: limiter(limit, seed),
            ledger: ledger.address,
            now: START,
            requests: 0,
        }
    }

    /// Makes one request for each name, all at once, and says how many pass.
    pub async fn admits(&mut self, users: &[String]) -> usize {
        let (mut passed, mut held) = (0, 0);
        for user in users {
            self.requests += 1;
            match self
                .limiter
                .handle_request(self.now, self.requests, &request(user))
            {
                Decision::Admit(admission) => {
                    self.limiter.handle_end(self.now, admission, End::Complete);
                    passed += 1;
                }
                Decision::Hold => held += 1,
                Decision::Refuse(_) => {}
            }
        }
        loop {
            match self.limiter.poll_action() {
                Some(Action::Release { admission, .. }) => {
                    self.limiter.handle_end(self.now, admission, End::Complete);
                    (passed, held) = (passed + 1, held - 1);
                }
                Some(Action::Refuse { .. }) => held -= 1,
                Some(Action::Call { id, body }) => self.call(id, body).await,
                Some(Action::Wake { line, .. }) => self.limiter.handle_wake(self.now, line),
                Some(Action::Listen { .. }) => {}
                None if held == 0 => return passed,
                None => {
                    self.now.monotonic = self
                        .now
                        .monotonic
                        .max(self.limiter.next_tick().expect("a deadline"));
                    self.limiter.handle_tick(self.now);
                }
            }
        }
    }

    /// Goes on until every one of the users is refused.
    pub async fn drain(&mut self, users: &[String]) -> usize {
        let mut total = 0;
        while let passed @ 1.. = self.admits(users).await {
            total += passed;
        }
        total
    }

    /// Repeats the call until it is answered, which must do no harm.
    async fn call(&mut self, id: u64, body: Vec<u8>) {
        let call = lease_call(body);
        eventually("the ledger's answer", async || {
            let reply = call.send(self.ledger).await;
            assert!([200, 503].contains(&reply.status), "{}", reply.text());
            if reply.status == 200 {
                self.limiter
                    .handle_ledger_reply(self.now, id, Some(&reply.body));
            }
            reply.status == 200
        })
        .await;
    }
}

fn limiter(limit: usize, seed: u128) -> Limiter {
    let policy = format!(
        "{{ name: shop, fleet: {{ cluster: ledger, on_failure: closed }}, keys: {{ user: {{ header: x-user }} }},
           limits: [{{ name: daily, per: user, sliding_window: {{ limit: {limit}, window: 1d }} }}] }}"
    );
    limiter_of(&policy, seed)
}

fn limiter_of(policy: &str, seed: u128) -> Limiter {
    let policy = weir_policy::parse(policy).expect("a valid policy");
    let setup = Setup {
        default_name: "",
        digest_key: Some(Ledger::DIGEST_KEY.as_bytes()),
        seed,
        ..Setup::default()
    };
    Limiter::new(policy, setup, MemoryCells::default())
}

fn request(user: &str) -> PlainRequest {
    PlainRequest {
        headers: vec![("x-user".into(), user.into())],
        ..PlainRequest::default()
    }
}

/// The body of the call that a new client makes once each of the users has sent a request.
pub fn first_call(limit: usize, seed: u128, users: &[String]) -> Vec<u8> {
    let mut limiter = limiter(limit, seed);
    for (id, user) in (0..).zip(users) {
        limiter.handle_request(START, id, &request(user));
    }
    next_call(&mut limiter)
}

fn asks(body: &[u8]) -> bool {
    let items = wire::decode(body).expect("a call");
    matches!(items[..], [Item::Ask(_) | Item::AnnotatedAsk(..), ..])
}

/// The first that is about leases.
fn next_call(limiter: &mut Limiter) -> Vec<u8> {
    let monotonic = limiter.next_tick().expect("a deadline");
    limiter.handle_tick(Now { monotonic, ..START });
    let mut actions = std::iter::from_fn(|| limiter.poll_action());
    let body = actions.find_map(|action| match action {
        Action::Call { body, .. } => Some(body).filter(|body| asks(body)),
        _ => None,
    });
    body.expect("a call")
}

/// Asks as a proxy would, but for nothing.
pub(crate) async fn usage(ledger: SocketAddr, policy: &str, limit: &str, user: &str) -> (u64, u64) {
    let mut limiter = limiter_of(&policy.replace("shadow: true", "shadow: false"), 0);
    let request = PlainRequest {
        path: format!("/{limit}"),
        ..request(user)
    };
    let capacity = limiter.peek(START, &request)[0].capacity;
    limiter.handle_request(START, 0, &request);
    let items = wire::decode(&next_call(&mut limiter)).expect("a call");
    let (Item::Ask(mut ask) | Item::AnnotatedAsk(mut ask, _)) = items[0] else {
        panic!("no ask in {items:?}");
    };
    (ask.need, ask.want, ask.totals) = (Amount::ZERO, Amount::ZERO, LeaseTotals::default());
    let reply = lease_call(wire::encode(&[Item::Ask(ask)]))
        .send(ledger)
        .await;
    let answers = wire::decode_answers(&reply.body).unwrap_or_else(|_| panic!("{reply:?}"));
    let Answer::Grant(grant) = answers[0] else {
        panic!("no grant in {answers:?}");
    };
    let lent = capacity - grant.counted - grant.free;
    (grant.counted.whole_units(), lent.whole_units())
}

pub fn lease_call(body: Vec<u8>) -> Call {
    Call::post(weir_core::wire::PATH, body)
        .header("content-type", "application/octet-stream")
        .header("authorization", format!("Bearer {}", Ledger::TOKEN))
}

/// `count` names that start with `prefix`.
pub fn users(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}-{n}")).collect()
}
