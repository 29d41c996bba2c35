//! The event loop. Callers, the upstream, the network and the proxies' timers each know what is
//! due next; the loop jumps to the earliest.

mod attempts;
mod faults;
mod jobs;
mod proxy_events;
mod results;

use std::fmt;
use std::num::NonZeroU32;

use slotmap::SecondaryMap;
use weir_core::Admission;
use weir_policy::{Policy, Span};

use self::jobs::{JobEvent, Jobs};
use crate::callers::{Attempt, Callers};
use crate::message::{Message, Response};
use crate::network::Network;
use crate::outcome::Outcome;
use crate::proxies::{Proxies, WorkerAddress};
use crate::record::{Counters, JourneyRef, Journeys, Timeline};
use crate::scenario::Scenario;
use crate::upstream::{JobKey, Upstream};
use weir_core::host::EventQueue;

/// Stops an unbounded retry storm before it takes all the memory.
const MAX_ALIVE: usize = 1_000_000;

/// How much of a run to keep, beyond its totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    /// The most steps in the time series.
    pub points: u32,
    /// The most journeys.
    pub journeys: u32,
}

impl Default for Detail {
    fn default() -> Self {
        Self {
            points: 300,
            journeys: 600,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// Of the scenario's duration.
    pub fraction: f64,
    pub attempts: u64,
    pub done: bool,
}

/// The run stopped early, because too many attempts were alive at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overrun {
    pub at: Span,
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "stopped at {:.1} s, with over {MAX_ALIVE} attempts in sent, queued or waiting to \
             retry; shorten the run, or bound the retries or the upstream's queue",
            self.at.as_secs_f64()
        )
    }
}

impl std::error::Error for Overrun {}

#[derive(Clone)]
struct SentAttempt {
    attempt: Attempt,
    worker: WorkerAddress,
    sent_at: Span,
    journey: Option<JourneyRef>,
    /// Set if it is the ledger that sends it, as a job.
    job_send: Option<NonZeroU32>,
}

enum Event {
    /// A proxy's timer is due.
    Tick(u32),
    /// The caller of a held attempt times out: its proxy, and its id.
    LeaveQueue(u32, u64),
    LeaveUpstream(JobKey),
    ProxyTimeout(JobKey),
    FaultsChange,
    Job(Box<JobEvent>),
}

pub struct Simulation {
    scenario: Scenario,
    now: Span,
    callers: Callers,
    proxies: Proxies<SentAttempt>,
    network: Network,
    upstream: Upstream,
    /// The attempts that wait for the upstream.
    at_upstream: SecondaryMap<JobKey, (SentAttempt, Admission)>,
    events: EventQueue<Event>,
    /// How many attempts the proxies hold.
    held: usize,
    /// How many attempts have been sent, which is also the id of the latest.
    sent: u64,
    /// By group.
    messages: Vec<Message>,
    responses: Vec<Response>,
    counters: Counters,
    timeline: Timeline,
    journeys: Journeys,
    jobs: Box<Jobs>,
    /// How many times a job has been sent. Their ids count down from the highest.
    sent_jobs: u64,
}

impl Simulation {
    pub fn new(policy: &Policy, scenario: &Scenario, detail: Detail) -> Self {
        let mut simulation = Self {
            scenario: scenario.clone(),
            now: Span::ZERO,
            callers: Callers::new(scenario),
            proxies: Proxies::new(policy, scenario),
            network: Network::new(scenario),
            upstream: Upstream::new(scenario),
            at_upstream: SecondaryMap::new(),
            events: EventQueue::default(),
            held: 0,
            sent: 0,
            messages: scenario.groups.iter().map(Message::new).collect(),
            responses: scenario
                .groups
                .iter()
                .map(|group| Response::new(&group.response))
                .collect(),
            counters: Counters::new(policy, scenario),
            timeline: Timeline::new(scenario, detail.points),
            journeys: Journeys::new(detail.journeys),
            jobs: Box::default(),
            sent_jobs: 0,
        };
        simulation.schedule_faults();
        (0..scenario.proxies.count).for_each(|proxy| simulation.start(proxy));
        simulation.choose_gauges();
        simulation
    }

    /// Runs at most `events` events. How a run is sliced does not change its outcome.
    pub fn advance(&mut self, events: u32) -> Result<Progress, Overrun> {
        for _ in 0..events {
            if self.now == self.scenario.duration {
                break;
            }
            let alive = self.callers.backing_off() + self.held + self.upstream.in_flight as usize;
            if alive + self.jobs.polled() > MAX_ALIVE {
                return Err(Overrun { at: self.now });
            }
            self.step();
        }
        Ok(Progress {
            fraction: self.now.0 as f64 / self.scenario.duration.0 as f64,
            attempts: self.sent,
            done: self.now == self.scenario.duration,
        })
    }

    /// At the same instant, responses come before arrivals, so that an arrival can use a slot just freed.
    fn step(&mut self) {
        let (answer, event) = (self.upstream.next_at(), self.events.next_at());
        let packet = self.network.next_at();
        let next = answer.min(packet).min(event).min(self.callers.next_at());
        if next >= self.timeline.step_end {
            self.now = self.timeline.step_end;
            return self.close_step();
        }
        self.now = next;
        if next == answer {
            self.answer();
        } else if next == packet {
            self.deliver();
        } else if next == event {
            self.handle_event();
        } else if let Some(attempt) = self.callers.take(next) {
            self.send(attempt);
        }
    }

    fn handle_event(&mut self) {
        match self.events.pop() {
            Some(Event::Tick(proxy)) => self.tick(proxy),
            Some(Event::LeaveQueue(proxy, id)) => self.leave_queue(proxy, id),
            Some(Event::LeaveUpstream(job)) => self.leave_upstream(job),
            Some(Event::ProxyTimeout(job)) => self.time_out_upstream(job),
            Some(Event::FaultsChange) => self.apply_faults(),
            Some(Event::Job(event)) => self.handle_job_event(*event),
            None => {}
        }
    }
}

/// Runs a scenario to its end.
pub fn run(policy: &Policy, scenario: &Scenario, detail: Detail) -> Result<Outcome, Overrun> {
    let mut simulation = Simulation::new(policy, scenario, detail);
    while !simulation.advance(u32::MAX)?.done {}
    Ok(simulation.finish())
}
