//! What one seed makes happen. Nothing here depends on the limiter's answers.

use fastrand::Rng;
use weir_core::{End, PlainRequest};
use weir_policy::{Amount, Span};

use super::policy::{PATHS, PLANS, Policy, one_in, pick, quarters};
use crate::rig::{get, with};

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub worker: usize,
    pub path: &'static str,
    pub user: &'static str,
    pub plan: &'static str,
    pub stated: Option<Amount>,
    pub timeout: Option<Span>,
    pub query: &'static str,
}

impl Request {
    fn random(rng: &mut Rng, workers: usize) -> Self {
        let mut mostly_first = |choices: &[&'static str]| match rng.bool() {
            true => choices[0],
            false => pick(rng, choices),
        };
        Self {
            path: mostly_first(&PATHS),
            user: mostly_first(&["ann", "bob"]),
            plan: mostly_first(&PLANS),
            query: mostly_first(&["", "?tag=a", "?tag=a&tag=b"]),
            worker: rng.usize(..workers),
            stated: one_in(rng, 4).then(|| quarters(rng, 5)),
            timeout: one_in(rng, 8).then(|| Span::millis(rng.u64(1..2000))),
        }
    }

    pub fn plain(&self) -> PlainRequest {
        let mut request = get(&[self.path, self.query].concat());
        request = with(with(request, "x-user", self.user), "x-plan", self.plan);
        if let Some(stated) = self.stated {
            request = with(request, "x-size", &stated.to_string());
        }
        if let Some(timeout) = self.timeout {
            request = with(request, "grpc-timeout", &format!("{}u", timeout.0));
        }
        request
    }
}

/// `nth` counts round and round the requests that are in flight, or waiting.
#[derive(Clone, Debug)]
pub enum Event {
    Send(Request),
    /// If it is refused, the caller tries just before the stated time, and at it.
    SendAndRetry(Request),
    /// The reply's headers arrive, and with `ends` all the rest of it.
    Respond {
        nth: usize,
        status: u16,
        cost: Option<Amount>,
        ends: bool,
    },
    End {
        nth: usize,
        end: End,
        trailer: Option<Amount>,
    },
    Cancel {
        nth: usize,
    },
    Sleep(Span),
    /// The whole process stops. The next event comes before the ticks that were missed.
    Pause(Span),
    Reload(Policy),
}

#[derive(Clone)]
pub struct Case {
    pub policy: Policy,
    pub workers: usize,
    /// Ticks come only at multiples of this, and so up to this late.
    pub timer: Span,
    pub events: Vec<Event>,
}

impl Case {
    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (policy, workers) = (Policy::random(rng), rng.usize(1..4));
        let timer = Span(pick(rng, &[1, 1, 1000, 7000, 60_000]));
        let longest_sleep = pick(rng, &[30_000, 400_000, 400_000, 2_500_000]);
        let cost = |rng: &mut Rng| {
            let largest = pick(rng, &[1, 1, 4, 14]);
            (!one_in(rng, 4)).then(|| quarters(rng, largest))
        };
        let event = |_| match (rng.u32(..100), rng.usize(..1000)) {
            (0..38, _) => Event::Send(Request::random(rng, workers)),
            (38..43, _) => Event::SendAndRetry(Request::random(rng, workers)),
            (43..65, nth) => Event::Respond {
                nth,
                status: pick(rng, &[200, 401]),
                cost: cost(rng),
                ends: !one_in(rng, 4),
            },
            (65..72, nth) => Event::End {
                nth,
                end: pick(
                    rng,
                    &[End::Complete, End::Complete, End::HungUp, End::Reset],
                ),
                trailer: cost(rng),
            },
            (72..74, nth) => Event::Cancel { nth },
            (74..96, _) => Event::Sleep(Span(rng.u64(..longest_sleep))),
            (96..99, _) => Event::Pause(Span(pick(rng, &[500, 20_000, 1_200_000, 6_000_000]))),
            _ => Event::Reload(policy.edited(rng)),
        };
        let events = (0..80).map(event).collect();
        Self {
            policy,
            workers,
            timer,
            events,
        }
    }

    /// `None` if it has none.
    pub fn without_shadows(&self) -> Option<Self> {
        self.policy.limits.iter().find(|limit| limit.is_shadow)?;
        let mut case = self.clone();
        let reloaded = case.events.iter_mut().filter_map(|event| match event {
            Event::Reload(policy) => Some(policy),
            _ => None,
        });
        for policy in reloaded.chain([&mut case.policy]) {
            policy.limits.retain(|limit| !limit.is_shadow);
        }
        Some(case)
    }
}
