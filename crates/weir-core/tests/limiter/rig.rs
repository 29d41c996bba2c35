//! A proxy of several workers on one store, with a clock that the test moves.

use std::collections::{HashMap, VecDeque};

use weir_core::store::CellStore;
use weir_core::{
    Action, Admission, Decision, End, Instant, Limiter, Now, PlainRequest, PlainResponse, Refusal,
    Retry, Setup,
};
use weir_policy::Span;

use crate::stores::AnyStore;

/// 2027-01-01T00:00:00Z.
pub const NEW_YEAR: Span = Span::secs(1_798_761_600);
const BOOT: Span = Span::secs(1000);

pub fn limiter<S: CellStore>(policy: &str, seed: usize, store: S) -> Limiter<S> {
    let policy = weir_policy::parse(policy).unwrap_or_else(|errors| panic!("{errors:#?}"));
    let setup = Setup {
        default_name: "test",
        digest_key: policy.fleet.as_ref().map(|_| b"key".as_slice()),
        seed: seed as u128,
        reporting: true,
        heartbeats: true,
        answers_per_call: Some(48),
        ..Setup::default()
    };
    Limiter::new(policy, setup, store)
}

/// A policy of one limit, named `only`, with these fields.
pub fn only(fields: &str) -> String {
    format!(
        "keys: {{ user: {{ header: x-user, show: true }} }}\nlimits: [{{ name: only, {fields} }}]"
    )
}

pub fn get(path: &str) -> PlainRequest {
    PlainRequest {
        path: path.into(),
        ..PlainRequest::default()
    }
}

pub fn user(name: &str) -> PlainRequest {
    with(get("/"), "x-user", name)
}

pub fn with(mut request: PlainRequest, name: &str, value: &str) -> PlainRequest {
    request.headers.push((name.into(), value.into()));
    request
}

pub fn response(status: u16, headers: &[(&str, &str)]) -> PlainResponse {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    PlainResponse { status, headers }
}

pub fn wait_of(refusal: &Refusal) -> Span {
    match refusal.retry {
        Retry::After(wait) => wait,
        Retry::Never => panic!("no time was given"),
    }
}

/// An admitted request that has not ended.
#[derive(Debug)]
pub struct Open {
    pub worker: usize,
    pub admission: Admission,
}

pub type Verdict = Result<Open, Refusal>;

pub struct Proxy {
    /// Since the test began.
    pub elapsed: Span,
    pub wall_at_start: Span,
    pub store: AnyStore,
    /// `None` once dead.
    pub workers: Vec<Option<Limiter<AnyStore>>>,
    /// The verdicts of held requests.
    pub late: VecDeque<(u64, Verdict)>,
    /// Calls to the ledger: each is a worker, an id and a body.
    pub calls: VecDeque<(usize, u64, Vec<u8>)>,
    seed: usize,
    pub last_id: u64,
    pub ticks: u64,
    current: std::ops::Range<usize>,
    mailboxes: HashMap<u32, usize>,
}

impl Proxy {
    pub fn new(policy: &str) -> Self {
        Self::with_workers(policy, 4)
    }

    pub fn with_workers(policy: &str, workers: usize) -> Self {
        Self::seeded(policy, workers, 0)
    }

    pub fn seeded(policy: &str, workers: usize, seed: usize) -> Self {
        let mut proxy = Self {
            elapsed: Span::ZERO,
            wall_at_start: NEW_YEAR,
            store: AnyStore::default(),
            workers: Vec::new(),
            late: VecDeque::new(),
            calls: VecDeque::new(),
            seed,
            last_id: 0,
            ticks: 0,
            current: 0..workers,
            mailboxes: HashMap::new(),
        };
        proxy.reload(policy);
        proxy
    }

    /// As in Envoy, the old limiters stay for the requests that they hold.
    pub fn reload(&mut self, policy: &str) {
        let first = self.workers.len();
        self.current = first..first + self.current.len();
        let new = self
            .current
            .clone()
            .map(|seed| Some(limiter(policy, self.seed + seed, self.store.clone())));
        self.workers.extend(new);
    }

    pub fn now(&self) -> Now {
        Now {
            monotonic: Instant(0) + BOOT + self.elapsed,
            wall: self.wall_at_start + self.elapsed,
        }
    }

    pub fn worker(&mut self, index: usize) -> &mut Limiter<AnyStore> {
        self.workers[index].as_mut().expect("a live worker")
    }

    pub fn newest(&mut self) -> &mut Limiter<AnyStore> {
        self.worker(self.current.end - 1)
    }

    /// `None` if the request is held.
    pub fn offer_on(&mut self, worker: usize, request: &PlainRequest) -> Option<Verdict> {
        self.last_id += 1;
        let (now, id) = (self.now(), self.last_id);
        let decision = self.worker(worker).handle_request(now, id, request);
        self.follow_up(worker);
        match decision {
            Decision::Admit(admission) => Some(Ok(Open { worker, admission })),
            Decision::Refuse(refusal) => Some(Err(refusal)),
            Decision::Hold => None,
        }
    }

    /// To each worker in turn.
    pub fn offer(&mut self, request: &PlainRequest) -> Option<Verdict> {
        self.offer_on(
            self.current.start + self.last_id as usize % self.current.len(),
            request,
        )
    }

    pub fn open(&mut self, request: &PlainRequest) -> Verdict {
        self.offer(request).expect("an immediate verdict")
    }

    pub fn respond(&mut self, open: &mut Open, response: &PlainResponse) {
        let now = self.now();
        self.worker(open.worker)
            .handle_response(now, &mut open.admission, response);
        self.follow_up(open.worker);
    }

    pub fn end(&mut self, open: Open, end: End) {
        let now = self.now();
        self.worker(open.worker)
            .handle_end(now, open.admission, end);
        self.follow_up(open.worker);
    }

    pub fn finish(&mut self, mut open: Open, response: &PlainResponse) {
        self.respond(&mut open, response);
        self.end(open, End::Complete);
    }

    pub fn cancel(&mut self, worker: usize, id: u64) {
        let now = self.now();
        self.worker(worker).handle_cancel(now, id);
        self.follow_up(worker);
    }

    /// A whole request, which the upstream answers at once.
    pub fn call(
        &mut self,
        request: &PlainRequest,
        response: &PlainResponse,
    ) -> Result<(), Refusal> {
        self.open(request).map(|open| self.finish(open, response))
    }

    pub fn send(&mut self, request: &PlainRequest) -> Result<(), Refusal> {
        self.call(request, &PlainResponse::default())
    }

    /// How many of `count` pass.
    pub fn burst(&mut self, request: &PlainRequest, count: usize) -> usize {
        (0..count).filter(|_| self.send(request).is_ok()).count()
    }

    /// What the request's first limit has left.
    pub fn remaining(&mut self, request: &PlainRequest) -> f64 {
        let now = self.now();
        self.newest().peek(now, request)[0].remaining.as_f64()
    }

    /// The soonest tick, as time since the test began, and whose it is.
    pub fn next_tick(&self) -> Option<(Span, usize)> {
        let ticks = self.workers.iter().enumerate();
        ticks
            .filter_map(|(index, it)| Some((Span(it.as_ref()?.next_tick()?.0) - BOOT, index)))
            .min()
    }

    pub fn sleep(&mut self, span: Span) {
        self.sleep_until(self.elapsed + span);
    }

    pub fn sleep_until(&mut self, elapsed: Span) {
        while let Some((due, worker)) = self.next_tick().filter(|tick| tick.0 <= elapsed) {
            self.elapsed = self.elapsed.max(due);
            self.ticks += 1;
            let now = self.now();
            self.worker(worker).handle_tick(now);
            self.follow_up(worker);
        }
        self.elapsed = self.elapsed.max(elapsed);
    }

    pub fn report(&mut self) -> weir_core::report::Report {
        self.sleep(Span::millis(300));
        let now = self.now();
        self.newest().report(now)
    }

    pub fn follow_up(&mut self, first: usize) {
        let now = self.now();
        let mut wakes = VecDeque::new();
        let mut worker = first;
        loop {
            while let Some(action) = self.worker(worker).poll_action() {
                match action {
                    Action::Release { id, admission } => {
                        self.late.push_back((id, Ok(Open { worker, admission })))
                    }
                    Action::Refuse { id, refusal } => self.late.push_back((id, Err(refusal))),
                    Action::Call { id, body } => self.calls.push_back((worker, id, body)),
                    Action::Listen { mailbox } => drop(self.mailboxes.insert(mailbox, worker)),
                    Action::Wake { mailbox, line } => {
                        wakes.push_back((self.mailboxes[&mailbox], line))
                    }
                }
            }
            wakes.retain(|wake| self.workers[wake.0].is_some());
            let Some((woken, line)) = wakes.pop_front() else {
                return;
            };
            worker = woken;
            self.worker(worker).handle_wake(now, line);
        }
    }
}
