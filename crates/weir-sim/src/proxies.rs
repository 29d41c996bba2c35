//! The proxies, each with workers that share a store as Envoy's do.

use weir_core::{Limiter, MemoryCells, Now, Setup};
use weir_policy::{Policy, Span};

use crate::Dice;
use crate::agenda::NEVER;
use crate::clock::Clock;
use crate::scenario::Scenario;

/// The same on every proxy, as a fleet requires.
const DIGEST_KEY: &[u8] = b"a simulation holds no secrets";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WorkerId {
    pub proxy: u32,
    pub worker: u32,
}

pub(crate) struct Worker {
    pub limiter: Limiter,
    pub clock: Clock,
    /// The earliest tick that is scheduled.
    pub tick_at: Span,
}

#[derive(Default)]
pub(crate) struct Proxy {
    /// Empty while it is down.
    workers: Vec<Worker>,
    /// How many times it has crashed.
    pub incarnation: u32,
    /// Mailboxes and the workers that listen to them. The latest to ask has the mailbox.
    pub mailboxes: Vec<(u32, WorkerId)>,
}

pub(crate) struct Proxies {
    pub policy: Policy,
    pub all: Vec<Proxy>,
    up: Vec<u32>,
    workers_each: u32,
    clock_skew: Span,
    dice: Dice,
}

impl Proxies {
    /// None has started yet.
    pub fn new(policy: &Policy, scenario: &Scenario) -> Self {
        Self {
            policy: policy.clone(),
            all: (0..scenario.proxies.count)
                .map(|_| Proxy::default())
                .collect(),
            up: Vec::new(),
            workers_each: scenario.proxies.workers,
            clock_skew: scenario.proxies.clock_skew,
            dice: Dice::named(scenario.seed, "the proxies"),
        }
    }

    pub fn is_up(&self, proxy: u32) -> bool {
        !self.all[proxy as usize].workers.is_empty()
    }

    pub fn start(&mut self, proxy: u32) {
        let store = MemoryCells::default();
        let clock = Clock::of_machine(self.clock_skew, &mut self.dice);
        let workers = (0..self.workers_each).map(|_| {
            let setup = Setup {
                default_name: "simulation",
                digest_key: Some(DIGEST_KEY),
                seed: self.dice.bits().into(),

                ..Setup::default()
            };
            let limiter = Limiter::new(self.policy.clone(), setup, store.clone());
            Worker {
                limiter,
                clock,
                tick_at: NEVER,
            }
        });
        self.all[proxy as usize].workers = workers.collect();
        self.up.push(proxy);
    }

    pub fn crash(&mut self, proxy: u32) {
        let incarnation = self.all[proxy as usize].incarnation + 1;
        self.all[proxy as usize] = Proxy {
            incarnation,
            ..Proxy::default()
        };
        self.up.retain(|up| *up != proxy);
    }

    /// `None` if its proxy is down.
    pub fn worker(&mut self, id: WorkerId) -> Option<&mut Worker> {
        self.all[id.proxy as usize]
            .workers
            .get_mut(id.worker as usize)
    }

    /// The worker's limiter and what its clocks read; `None` if its proxy is down.
    pub fn limiter(&mut self, id: WorkerId, time: Span) -> Option<(&mut Limiter, Now)> {
        self.worker(id)
            .map(|worker| (&mut worker.limiter, worker.clock.read(time)))
    }

    /// Where an attempt goes; `None` if every proxy is down.
    pub fn choose(&self, balance: &[f64], mut dice: Dice) -> Option<WorkerId> {
        let count = self.all.len() as u32;
        if count == 1 && self.workers_each == 1 {
            return self.is_up(0).then(WorkerId::default);
        }
        let mut luck = dice.unit();
        let favoured = balance.iter().position(|share| {
            luck -= share;
            luck < 0.0
        });
        let shared = balance.len() as u32;
        let mut proxy = match favoured {
            Some(proxy) => proxy as u32,
            None => (shared + dice.below(count - shared)).min(count - 1),
        };
        if !self.is_up(proxy) {
            proxy = *self.up.get(dice.below(self.up.len() as u32) as usize)?;
        }
        Some(WorkerId {
            proxy,
            worker: dice.below(self.workers_each),
        })
    }
}
