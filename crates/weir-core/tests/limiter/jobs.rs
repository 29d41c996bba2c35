//! A proxy's part in jobs, with the test as its ledger.

use weir_core::jobs::wire::{Answer, Call, NewJob, State, Status, StoredRequest, decode, encode};
use weir_core::jobs::{JobReply, TICKET, Ticket, is_call};
use weir_core::{Action, Decision, Headers, Limiter, MemoryCells, Now, PlainRequest, Setup};
use weir_policy::Span;

const DEFERS: &str = "concurrency: { limit: 1 }, defer: { when: always }";

struct Proxy(Limiter, u64);

impl Proxy {
    fn new(top: &str, limit: &str, sends_headers_early: bool) -> Self {
        let keys = "keys: { user: { header: x-user } }";
        let text = format!("{{ {top} {keys}, limits: [{{ name: l, scope: proxy, {limit} }}] }}");
        let setup = Setup {
            digest_key: Some(b"key"),
            jobs: true,
            sends_headers_early,
            ..Setup::default()
        };
        let policy = weir_policy::parse_in_fleet(&text, "ledger").unwrap();
        Self(Limiter::new(policy, setup, MemoryCells::default()), 0)
    }

    /// Gives any call about jobs, and the status or admission that `answer` leads to.
    fn send(&mut self, request: &PlainRequest, answer: Answer) -> (Option<Call>, Option<JobReply>) {
        self.1 += 1;
        let (now, limiter, mut made) = (Now::default(), &mut self.0, None);
        let mut refusal = match limiter.handle_request(now, self.1, request) {
            Decision::Refuse(refusal) => Some(refusal),
            _ => None,
        };
        while let Some(action) = limiter.poll_action() {
            match action {
                Action::Call { id, body } if is_call(id) => {
                    made = decode(&body);
                    limiter.handle_ledger_reply(now, id, Some(&encode(&answer)));
                }
                Action::Refuse { refusal: held, .. } => refusal = Some(held),
                _ => {}
            }
        }
        (
            made,
            refusal.and_then(|mut it| limiter.take_job_reply(&mut it)),
        )
    }

    fn submit(&mut self, request: &PlainRequest) -> (NewJob, StoredRequest, JobReply) {
        match self.send(request, waiting()) {
            (Some(Call::Submit(job, request)), Some(reply)) => (job, request, reply),
            other => panic!("{other:?}"),
        }
    }
}

fn waiting() -> Answer {
    Answer::Status(Status {
        state: State::Waiting,
        place: Some(1),
        ask_again: Span::SECOND,
    })
}

fn get(path: &str, headers: &[(&str, &str)]) -> PlainRequest {
    PlainRequest {
        path: path.into(),
        headers: headers
            .iter()
            .map(|it| (it.0.into(), it.1.into()))
            .collect(),
        ..PlainRequest::default()
    }
}

fn text<'a>(reply: &'a JobReply, name: &str) -> &'a str {
    str::from_utf8(reply.message.first(name).unwrap()).unwrap()
}

#[test]
fn one_callers_polls_are_bounded_and_leave_room_for_others() {
    let mut proxy = Proxy::new("", &format!("per: user, {DEFERS}"), false);
    let polls = ["ann", "bob"].map(|user| {
        let reply = proxy.submit(&get("/", &[("x-user", user)])).2;
        get(text(&reply, "location"), &[("x-user", user)])
    });
    let mut status = |poll| proxy.send(poll, waiting()).1.unwrap().status;
    assert!((0..200).all(|_| status(&polls[0]) == 202));
    assert_eq!([status(&polls[0]), status(&polls[1])], [429, 202]);
}

#[test]
fn callers_whom_the_limit_cannot_tell_apart_do_not_share_an_idempotency_key() {
    for per in ["", "per: user,"] {
        let mut proxy = Proxy::new("", &format!("{per} {DEFERS}"), false);
        let mut key = |token| {
            let headers = [("idempotency-key", "1"), ("authorization", token)];
            proxy.submit(&get("/", &headers)).0.key
        };
        assert_eq!(key("a"), key("a"));
        assert_ne!(key("a"), key("b"));
    }
}

#[test]
fn a_ticket_is_used_up_after_defer_has_gone_but_not_for_another_policy_or_a_lost_caller() {
    let per_user = &format!("per: user, {DEFERS}");
    let (_, request, _) = Proxy::new("", per_user, false).submit(&get("/", &[("x-user", "ann")]));
    let ticket = Ticket {
        voucher: request.voucher,
        nonce: 7,
        hold: Span::SECOND,
        patience: Span::SECOND,
    };
    let ticket = ticket.to_header();
    let outcome = |top, limit, user| {
        let job = get("/", &[(TICKET, &ticket), ("x-user", user)]);
        let (call, reply) = Proxy::new(top, limit, false).send(&job, Answer::Started);
        (
            matches!(call, Some(Call::Start { nonce: 7, .. })),
            reply.map(|it| it.status),
        )
    };
    assert_eq!(
        outcome(
            "",
            "match: { path: /other }, concurrency: { limit: 1 }",
            "ann"
        ),
        (true, None)
    );
    assert_eq!(outcome("name: other,", per_user, "ann"), (false, Some(403)));
    assert_eq!(outcome("", per_user, ""), (false, Some(401)));
}

#[test]
fn what_makes_no_sense_later_or_has_reached_the_upstream_is_not_deferred() {
    let with_body = PlainRequest {
        body: "x".into(),
        ..get("/", &[])
    };
    assert_eq!(
        Proxy::new("", DEFERS, false)
            .submit(&with_body)
            .1
            .message
            .body,
        b"x"
    );
    let preflight = PlainRequest {
        method: "OPTIONS".into(),
        ..get("/", &[])
    };
    let [grpc, upgrade] = [
        ("content-type", "application/grpc"),
        ("upgrade", "websocket"),
    ]
    .map(|it| get("/", &[it]));
    for request in [with_body, preflight, grpc, upgrade] {
        assert_eq!(
            Proxy::new("", DEFERS, true).send(&request, waiting()),
            (None, None)
        );
    }
}

#[test]
fn a_page_of_another_origin_can_read_the_location() {
    let mut proxy = Proxy::new("cors: { origins: ['https://shop.test'] },", DEFERS, false);
    let reply = proxy
        .submit(&get("/", &[("origin", "https://shop.test")]))
        .2;
    assert_eq!(
        text(&reply, "access-control-allow-origin"),
        "https://shop.test"
    );
    assert!(text(&reply, "access-control-expose-headers").contains("location"));
}
