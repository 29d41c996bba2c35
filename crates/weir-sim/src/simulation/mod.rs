//! The event loop. Callers, the upstream, the network and the proxies' timers each know what is
//! due next; the loop jumps to the earliest.

mod attempts;
mod faults;
mod results;
mod workers;

use std::fmt;

use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;
use weir_core::Admission;
use weir_policy::{Policy, Span};

use crate::agenda::Agenda;
use crate::callers::{Callers, Try};
use crate::message::{Message, Response};
use crate::network::Network;
use crate::outcome::Outcome;
use crate::proxies::{Proxies, WorkerId};
use crate::record::{Journeys, Note, Tally, Timeline};
use crate::scenario::Scenario;
use crate::upstream::{JobKey, Upstream};

/// Keeps a storm that grows without bound from taking all the memory there is.
const MOST_ALIVE: usize = 1_000_000;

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
            "stopped at {:.1} s, with over {MOST_ALIVE} attempts in flight, queued or waiting to \
             retry; shorten the run, or bound the retries or the upstream's queue",
            self.at.as_secs_f64()
        )
    }
}

impl std::error::Error for Overrun {}

/// An attempt that has been sent.
struct Flight {
    attempt: Try,
    worker: WorkerId,
    sent_at: Span,
    note: Option<Note>,
}

enum Event {
    Tick(WorkerId),
    Wake(WorkerId, u64),
    LeaveQueue(u64),
    LeaveUpstream(JobKey),
    ProxyTimeout(JobKey),
    FaultsChange,
}

pub struct Simulation {
    scenario: Scenario,
    now: Span,
    callers: Callers,
    proxies: Proxies,
    network: Network,
    upstream: Upstream,
    /// The attempts that wait for the upstream. Kept apart, each is small enough to move quickly.
    flights: SecondaryMap<JobKey, Flight>,
    admissions: SecondaryMap<JobKey, Admission>,
    events: Agenda<Event>,
    held: FxHashMap<u64, Flight>,
    /// Attempts sent so far, which also names the latest.
    sent: u64,
    /// By group.
    messages: Vec<Message>,
    responses: Vec<Response>,
    tally: Tally,
    timeline: Timeline,
    journeys: Journeys,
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
            flights: SecondaryMap::new(),
            admissions: SecondaryMap::new(),
            events: Agenda::default(),
            held: FxHashMap::default(),
            sent: 0,
            messages: scenario.groups.iter().map(Message::new).collect(),
            responses: scenario
                .groups
                .iter()
                .map(|group| Response::new(&group.response))
                .collect(),
            tally: Tally::new(policy, scenario),
            timeline: Timeline::new(scenario, detail.points),
            journeys: Journeys::new(detail.journeys),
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
            let alive =
                self.callers.backing_off() + self.held.len() + self.upstream.in_flight as usize;
            if alive > MOST_ALIVE {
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

    /// At the same instant, work ends before any begins, so a slot that is just freed is free.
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
            Some(Event::Tick(worker)) => self.tick(worker),
            Some(Event::Wake(worker, line)) => self.wake(worker, line),
            Some(Event::LeaveQueue(id)) => self.leave_queue(id),
            Some(Event::LeaveUpstream(job)) => self.leave_upstream(job),
            Some(Event::ProxyTimeout(job)) => self.time_out_upstream(job),
            Some(Event::FaultsChange) => self.apply_faults(),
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
