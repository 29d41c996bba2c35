//! The callers: they make requests, retry them and give up. They have no clock and no network of
//! their own, so the same callers can be played against a real proxy.

mod demand;
mod sessions;

use slotmap::{DefaultKey, SlotMap};
use weir_policy::Span;

use crate::outcome::CallerView;
use crate::retry::{Cause, Failure, Retrier};
use crate::rng::Rng;
use crate::scenario::{Arrivals, Group, Scenario};
use crate::statistics::Timings;
use demand::Demand;
pub use demand::RequestInfo;
use weir_core::host::EventQueue;

/// The least time between a reply and its caller's next attempt.
const TURNAROUND: Span = Span::millis(1);

/// One attempt at a request. Hand it back to [`Callers::handle_end`].
#[derive(Clone, Debug)]
pub struct Attempt {
    pub info: RequestInfo,
    /// From 1.
    pub number: u32,
    /// The caller chose not to send it.
    pub throttled: bool,
    pub rng: Rng,
    request: DefaultKey,
}

/// What the end of an attempt meant for its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Served,
    /// Another attempt had already been served.
    ServedAgain,
    GaveUp,
    Unchanged,
}

struct OpenRequest {
    info: RequestInfo,
    made_at: Span,
    /// Attempts that are under way or waiting for their time.
    open: u32,
    served: bool,
}

struct DueAttempt {
    request: DefaultKey,
    attempt: u32,
    rng: Rng,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub requests: u64,
    pub attempts: u64,
    pub served: u64,
    pub gave_up: u64,
    pub timed_out: u64,
    pub throttled: u64,
}

struct GroupState {
    group: Group,
    demand: Demand,
    retrier: Retrier,
    counts: Counts,
    latency: Timings,
}

pub struct Callers {
    groups: Vec<GroupState>,
    requests: SlotMap<DefaultKey, OpenRequest>,
    /// The group whose request is due and, in a closed loop, the caller.
    arrivals: EventQueue<(usize, Option<u32>)>,
    retries: EventQueue<DueAttempt>,
    /// The latencies of requests served in the current step of the time series.
    pub(crate) recent_latency: Timings,
}

impl Callers {
    pub fn new(scenario: &Scenario) -> Self {
        let groups = scenario.groups.iter().map(|group| GroupState {
            demand: Demand::new(scenario.seed, group),
            retrier: Retrier::new(group.retry_for_its_method()),
            group: group.clone(),
            counts: Counts::default(),
            latency: Timings::default(),
        });
        let mut callers = Self {
            groups: groups.collect(),
            requests: SlotMap::new(),
            arrivals: EventQueue::default(),
            retries: EventQueue::default(),
            recent_latency: Timings::default(),
        };
        for (index, group) in scenario.groups.iter().enumerate() {
            match group.arrivals {
                Arrivals::ClosedLoop { .. } => (1..=group.count)
                    .for_each(|caller| callers.schedule(index, Some(caller), Span::ZERO)),
                _ => callers.schedule(index, None, Span::ZERO),
            }
        }
        callers
    }

    /// When the next attempt is due; later than any run if there is none.
    pub fn next_at(&self) -> Span {
        self.arrivals.next_at().min(self.retries.next_at())
    }

    /// Makes the attempt that is due next.
    pub fn take(&mut self, now: Span) -> Option<Attempt> {
        let DueAttempt {
            request,
            attempt,
            mut rng,
        } = if self.retries.next_at() <= self.arrivals.next_at() {
            self.retries.pop()?
        } else {
            self.make_request(now)?
        };
        let info = self.requests[request].info;
        let state = &mut self.groups[info.group];
        let throttled = !state.retrier.sends(now, attempt, &mut rng);
        state.counts.throttled += u64::from(throttled);
        state.counts.attempts += u64::from(!throttled);
        Some(Attempt {
            info,
            number: attempt,
            throttled,
            rng,
            request,
        })
    }

    /// `result` is ignored if the attempt was throttled.
    pub fn handle_end(
        &mut self,
        now: Span,
        mut ended: Attempt,
        result: Result<(), Failure>,
    ) -> Conclusion {
        let request = &mut self.requests[ended.request];
        let state = &mut self.groups[request.info.group];
        let elapsed = now - request.made_at;
        let mut conclusion = Conclusion::Unchanged;
        match result {
            _ if ended.throttled => {}
            Ok(()) => {
                state.retrier.handle_success(now);
                conclusion = if request.served {
                    Conclusion::ServedAgain
                } else {
                    Conclusion::Served
                };
                request.served = true;
            }
            Err(failure) => {
                state.counts.timed_out += u64::from(failure.cause == Cause::TimedOut);
                for _ in 0..state.group.retry.fan_out {
                    let (attempt, mut rng) = (ended.number, ended.rng.fork());
                    let wait = state
                        .retrier
                        .handle_failure(now, attempt, elapsed, failure, &mut rng);
                    let Some(wait) = wait else { continue };
                    let retry = DueAttempt {
                        request: ended.request,
                        attempt: attempt + 1,
                        rng,
                    };
                    self.retries.push(now + wait.max(TURNAROUND), retry);
                    request.open += 1;
                }
            }
        }
        if conclusion == Conclusion::Served {
            state.counts.served += 1;
            state.latency.record(elapsed);
            self.recent_latency.record(elapsed);
        }
        request.open -= 1;
        if request.open == 0 {
            if !request.served {
                state.counts.gave_up += 1;
                conclusion = Conclusion::GaveUp;
            }
            self.requests.remove(ended.request);
            if let Arrivals::ClosedLoop { .. } = state.group.arrivals {
                let free_at = if conclusion == Conclusion::Served && elapsed > Span::ZERO {
                    now
                } else {
                    now + TURNAROUND
                };
                self.schedule(ended.info.group, Some(ended.info.caller), free_at);
            }
        }
        conclusion
    }

    /// Retries that are waiting for their time.
    pub fn backing_off(&self) -> usize {
        self.retries.pending()
    }

    /// The totals so far of a range of groups.
    pub fn view(&self, range: std::ops::Range<usize>) -> CallerView {
        let groups = &self.groups[range];
        let sum = |count: fn(&Counts) -> u64| groups.iter().map(|state| count(&state.counts)).sum();
        let (requests, attempts): (u64, u64) = (sum(|c| c.requests), sum(|c| c.attempts));
        let (served, gave_up) = (sum(|c| c.served), sum(|c| c.gave_up));
        CallerView {
            requests,
            attempts,
            amplification: if requests == 0 {
                1.0
            } else {
                attempts as f64 / requests as f64
            },
            served,
            gave_up,
            unfinished: requests - served - gave_up,
            timed_out: sum(|c| c.timed_out),
            throttled: sum(|c| c.throttled),
            latency: groups
                .iter()
                .map(|state| &state.latency)
                .sum::<Timings>()
                .latency(),
        }
    }

    pub(crate) fn counts(&self, group: usize) -> Counts {
        self.groups[group].counts
    }

    fn make_request(&mut self, now: Span) -> Option<DueAttempt> {
        let (group, caller) = self.arrivals.pop()?;
        if caller.is_none() {
            self.schedule(group, None, now);
        }
        let state = &mut self.groups[group];
        state.counts.requests += 1;
        let info = state.demand.next_request(group, &state.group, caller);
        let request = self.requests.insert(OpenRequest {
            info,
            made_at: now,
            open: 1,
            served: false,
        });
        Some(DueAttempt {
            request,
            attempt: 1,
            rng: Rng::new(info.seed),
        })
    }

    fn schedule(&mut self, group: usize, caller: Option<u32>, now: Span) {
        let state = &mut self.groups[group];
        if let Some(at) = state.demand.next_time(&state.group, now) {
            self.arrivals.push(at, (group, caller));
        }
    }
}
