//! The least host that takes a request through the whole of the core.

use std::borrow::Cow;
use std::net::IpAddr;

use weir_core::report::Report;
use weir_core::store::CellStore;
use weir_core::{
    Action, Admission, Attribute, Decision, End, Headers, Instant, Limiter, Now, Refusal, Request,
    Setup,
};
use weir_policy::{Policy, Span};

const POLICY: &str = include_str!("policy.yaml");

pub struct Message<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Message<'a> {
    pub fn of(text: &'a [u8]) -> Self {
        let lines = text.split(|&byte| byte == b'\n').map(|line| {
            let mut halves = line.splitn(2, |&byte| byte == b' ');
            (
                halves.next().unwrap_or_default(),
                halves.next().unwrap_or_default(),
            )
        });
        Self(lines.collect())
    }
}

impl Headers for Message<'_> {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter().copied()
    }
}

impl Request for Message<'_> {
    fn address(&self) -> Option<IpAddr> {
        str::from_utf8(self.first("ip")?).ok()?.parse().ok()
    }

    fn attribute(&self, _: Attribute<'_>) -> Option<Cow<'_, [u8]>> {
        self.first("attribute").map(Cow::Borrowed)
    }
}

pub struct Host<S> {
    pub ledger_answer: Vec<u8>,
    limiter: Limiter<S>,
    now: Now,
    requests: u64,
    verdicts: u64,
}

thread_local! {
    static POLICIES: [Policy; 2] = ["", "fleet: { cluster: ledger }"]
        .map(|fleet| weir_policy::parse(&[POLICY, fleet].concat()).expect("a sound policy"));
}

impl<S: CellStore> Host<S> {
    pub fn new(in_fleet: bool, store: S) -> Self {
        Self::with_policy(
            POLICIES.with(|policies| policies[usize::from(in_fleet)].clone()),
            store,
        )
    }

    pub fn with_policy(policy: Policy, store: S) -> Self {
        let setup = Setup {
            digest_key: Some(b"key"),
            reporting: true,
            ..Setup::default()
        };
        Self {
            ledger_answer: Vec::new(),
            limiter: Limiter::new(policy, setup, store),
            now: Now {
                monotonic: Instant(1),
                wall: Span::secs(1_800_000_000),
            },
            requests: 0,
            verdicts: 0,
        }
    }

    pub fn exchange(&mut self, message: &Message<'_>) {
        self.requests += 1;
        match self
            .limiter
            .handle_request(self.now, self.requests, message)
        {
            Decision::Admit(admission) => self.serve(admission, message),
            Decision::Refuse(refusal) => self.refuse(&refusal),
            Decision::Hold => {}
        }
        self.sleep(Span::millis(15), message);
    }

    /// Every request has had its verdict, and nothing is left in flight.
    pub fn assert_settles(&mut self) {
        let report = self.rest();
        assert_eq!(self.verdicts, self.requests);
        assert!(report.limits.iter().all(|limit| limit.in_flight == 0));
    }

    /// Lets every wait run out.
    pub fn rest(&mut self) -> Report {
        (0..8).for_each(|_| self.sleep(Span::millis(300), &Message::of(b"")));
        self.limiter.report(self.now)
    }

    fn sleep(&mut self, span: Span, response: &Message<'_>) {
        self.now = Now {
            monotonic: self.now.monotonic + span,
            wall: self.now.wall + span,
        };
        self.limiter.handle_tick(self.now);
        // A ledger that answers at once and grants nothing is asked again at once, with no time passing here.
        for _ in 0..200 {
            match self.limiter.poll_action() {
                Some(Action::Release { admission, .. }) => self.serve(admission, response),
                Some(Action::Refuse { refusal, .. }) => self.refuse(&refusal),
                Some(Action::Wake { line, .. }) => self.limiter.handle_wake(self.now, line),
                Some(Action::Call { id, .. }) => {
                    self.limiter
                        .handle_ledger_reply(self.now, id, Some(&self.ledger_answer))
                }
                Some(Action::Listen { .. }) => {}
                None => return,
            }
        }
    }

    fn serve(&mut self, mut admission: Admission, response: &Message<'_>) {
        self.verdicts += 1;
        admission
            .request_headers()
            .for_each(|header| assert_plain(&header.1));
        self.limiter
            .handle_response(self.now, &mut admission, response);
        self.limiter
            .response_headers(&admission, response, |_, value, _| assert_plain(value));
        admission.handle_body(response.first("body").unwrap_or_default());
        admission.handle_trailers(response);
        let end = if response.first("reset").is_some() {
            End::Reset
        } else {
            End::Complete
        };
        self.limiter.handle_end(self.now, admission, end);
    }

    fn refuse(&mut self, refusal: &Refusal) {
        self.verdicts += 1;
        assert_plain(refusal.log().unwrap_or_default());
        self.limiter
            .reply(refusal)
            .headers
            .iter()
            .for_each(|header| assert_plain(&header.1));
    }
}

/// Fit for a header or a log line.
fn assert_plain(text: &str) {
    assert!(
        text.bytes()
            .all(|byte| byte == b' ' || byte.is_ascii_graphic()),
        "{text:?}"
    );
}
