//! The proxies, which may crash and restart, and the load balancer in front of them.

use weir_core::Setup;
use weir_core::host::{NEVER, Proxy};
use weir_policy::{Policy, Span};

use crate::clock::skewed_clock;
use crate::rng::Rng;
use crate::scenario::Scenario;

/// The same on every proxy, as a fleet requires.
const DIGEST_KEY: &[u8] = b"a simulation holds no secrets";
/// Envoy's timers count whole milliseconds.
const TIMER_RESOLUTION: Span = Span::millis(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WorkerAddress {
    pub proxy: u32,
    pub worker: u32,
}

pub(crate) struct Replica<T> {
    /// `None` while it is down.
    pub proxy: Option<Proxy<T>>,
    /// How many times it has crashed.
    pub incarnation: u32,
    /// The earliest of its ticks in the simulation's event queue.
    pub tick_at: Span,
}

/// `T` is what is kept with a held request.
pub(crate) struct Proxies<T> {
    pub policy: Policy,
    pub all: Vec<Replica<T>>,
    up: Vec<u32>,
    workers_each: u32,
    clock_skew: Span,
    rng: Rng,
}

impl<T> Proxies<T> {
    /// None has started yet.
    pub fn new(policy: &Policy, scenario: &Scenario) -> Self {
        let down = |_| Replica {
            proxy: None,
            incarnation: 0,
            tick_at: NEVER,
        };
        let mut policy = policy.clone();
        policy.match_digests_as_logged(|_| true);
        policy.exempt_usage_path();
        Self {
            policy,
            all: (0..scenario.proxies.count).map(down).collect(),
            up: Vec::new(),
            workers_each: scenario.proxies.workers,
            clock_skew: scenario.proxies.clock_skew,
            rng: Rng::named(scenario.seed, "the proxies"),
        }
    }

    pub fn is_up(&self, proxy: u32) -> bool {
        self.all[proxy as usize].proxy.is_some()
    }

    /// `None` while it is down.
    pub fn get(&mut self, proxy: u32) -> Option<&mut Proxy<T>> {
        self.all[proxy as usize].proxy.as_mut()
    }

    pub fn start(&mut self, now: Span, index: u32) {
        let clock = skewed_clock(self.clock_skew, &mut self.rng);
        let mut proxy = Proxy::new(clock, TIMER_RESOLUTION);
        for _ in 0..self.workers_each {
            let setup = Setup {
                default_name: "simulation",
                digest_key: Some(DIGEST_KEY),
                jobs: self.policy.defers(),
                seed: self.rng.bits().into(),
                ..Setup::default()
            };
            proxy.start_worker(now, self.policy.clone(), setup);
        }
        self.all[index as usize].proxy = Some(proxy);
        self.up.push(index);
    }

    /// Returns the requests that it held.
    pub fn crash(&mut self, index: u32) -> Vec<T> {
        self.up.retain(|up| *up != index);
        let replica = &mut self.all[index as usize];
        replica.incarnation += 1;
        replica.tick_at = NEVER;
        let held = replica.proxy.take().map(|proxy| proxy.crash().collect());
        held.unwrap_or_default()
    }

    /// Where an attempt goes; `None` if every proxy is down.
    pub fn choose(&self, balance: &[f64], mut rng: Rng) -> Option<WorkerAddress> {
        let count = self.all.len() as u32;
        if count == 1 && self.workers_each == 1 {
            return self.is_up(0).then(WorkerAddress::default);
        }
        let mut draw = rng.unit();
        let favoured = balance.iter().position(|share| {
            draw -= share;
            draw < 0.0
        });
        let shared = balance.len() as u32;
        let mut proxy = match favoured {
            Some(proxy) => proxy as u32,
            None => (shared + rng.below(count - shared)).min(count - 1),
        };
        if !self.is_up(proxy) {
            proxy = *self.up.get(rng.below(self.up.len() as u32) as usize)?;
        }
        Some(WorkerAddress {
            proxy,
            worker: rng.below(self.workers_each),
        })
    }
}
