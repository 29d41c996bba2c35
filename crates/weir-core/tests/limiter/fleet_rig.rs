//! Several proxies and a ledger, a fixed delay apart.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use weir_core::{PlainRequest, PlainResponse, Refusal};
use weir_ledger_core::MemoryLedger;
use weir_policy::Span;

use crate::rig::*;

pub const ONE_WAY: Span = Span(400);

/// A policy of one fleet-wide limit.
pub fn shared(fields: &str) -> String {
    format!(
        "name: test\nfleet: {{ cluster: ledger }}\ncosts: {{ c: {{ estimate: 10, learn: false, response_header: x-cost }} }}\n{}",
        only(fields)
    )
}

enum Event {
    AtLedger {
        worker: usize,
        id: u64,
        body: Vec<u8>,
    },
    AtProxy {
        worker: usize,
        id: u64,
        body: Vec<u8>,
    },
    Finish(Open),
}

pub struct Fleet {
    pub proxies: Vec<Proxy>,
    pub ledger: MemoryLedger,
    pub elapsed: Span,
    /// The chance that a message is lost, and that one comes again late.
    pub loss: f64,
    pub echo: f64,
    /// How the upstream answers, and after how long.
    pub response: PlainResponse,
    pub service: Span,
    pub admitted: Vec<(Span, usize)>,
    pub refused: Vec<Refusal>,
    pub peak_in_flight: usize,
    pub longest_hold: Span,
    in_flight: usize,
    held: HashMap<(usize, u64), Span>,
    events: BTreeMap<(Span, u64), (usize, Event)>,
    random: Rng,
    scheduled: u64,
}

impl Fleet {
    /// Begins 6 s into a minute, when every proxy has heard of the others.
    pub fn new(policy: &str, proxies: usize) -> Self {
        let mut fleet = Self {
            proxies: (0..proxies)
                .map(|index| Proxy::seeded(policy, 2, 100 * index))
                .collect(),
            ledger: MemoryLedger::default(),
            elapsed: Span::ZERO,
            loss: 0.0,
            echo: 0.0,
            response: PlainResponse::default(),
            service: Span::ZERO,
            admitted: Vec::new(),
            refused: Vec::new(),
            peak_in_flight: 0,
            longest_hold: Span::ZERO,
            in_flight: 0,
            held: HashMap::new(),
            events: BTreeMap::new(),
            random: Rng::with_seed(5),
            scheduled: 0,
        };
        fleet.sleep(Span::millis(6500));
        fleet
    }

    pub fn offer(&mut self, proxy: usize, request: &PlainRequest) {
        self.proxies[proxy].elapsed = self.elapsed;
        match self.proxies[proxy].offer(request) {
            Some(verdict) => self.decided(proxy, verdict),
            None => drop(
                self.held
                    .insert((proxy, self.proxies[proxy].last_id), self.elapsed),
            ),
        }
        self.collect(proxy);
    }

    /// Sends requests one after another, each when the last has its verdict. Returns how many pass.
    pub fn burst(&mut self, proxy: usize, request: &PlainRequest, count: usize) -> usize {
        let before = self.admitted.len();
        for _ in 0..count {
            self.offer(proxy, request);
            self.sleep(ONE_WAY * 5);
            while !self.held.is_empty() {
                self.sleep(ONE_WAY);
            }
        }
        self.admitted.len() - before
    }

    /// Poisson arrivals, of which `skew` go to the first proxy and the rest to any. Returns their times.
    pub fn play(&mut self, seconds: u64, per_second: f64, skew: f64) -> Vec<Span> {
        let end = self.elapsed + Span::secs(seconds);
        let mut times = Vec::new();
        while self.elapsed < end {
            let pause = Span((-1e6 / per_second * (1.0 - self.random.f64()).ln()) as u64);
            self.sleep(pause);
            let proxy = if self.random.f64() < skew {
                0
            } else {
                self.random.usize(..self.proxies.len())
            };
            self.offer(proxy, &user("a"));
            times.push(self.elapsed);
        }
        times
    }

    pub fn sleep(&mut self, span: Span) {
        let end = self.elapsed + span;
        loop {
            let ticks = self
                .proxies
                .iter()
                .enumerate()
                .filter_map(|(index, it)| Some((it.next_tick()?.0, index)));
            let event = self.events.keys().next().map(|event| (event.0, usize::MAX));
            let Some((at, index)) = ticks.chain(event).min().filter(|next| next.0 <= end) else {
                break;
            };
            self.elapsed = self.elapsed.max(at);
            let index = match index {
                usize::MAX => self.happen(),
                _ => {
                    self.proxies[index].elapsed = self.elapsed;
                    self.proxies[index].sleep(Span::ZERO);
                    index
                }
            };
            self.collect(index);
        }
        self.elapsed = end;
    }

    pub fn kill(&mut self, proxy: usize) {
        self.proxies[proxy]
            .workers
            .iter_mut()
            .for_each(|worker| *worker = None);
        self.events.retain(|_, event| event.0 != proxy);
    }

    fn happen(&mut self) -> usize {
        let (_, (index, event)) = self.events.pop_first().unwrap();
        let proxy = &mut self.proxies[index];
        proxy.elapsed = self.elapsed;
        match event {
            Event::AtLedger { worker, id, body } => {
                let body = self.ledger.handle(&body, NEW_YEAR + self.elapsed).unwrap();
                self.transmit(index, || Event::AtProxy {
                    worker,
                    id,
                    body: body.clone(),
                });
            }
            Event::AtProxy { worker, id, body } => {
                let now = proxy.now();
                if let Some(limiter) = &mut proxy.workers[worker] {
                    limiter.handle_ledger_reply(now, id, Some(&body));
                    proxy.follow_up(worker);
                }
            }
            Event::Finish(open) => {
                self.in_flight -= 1;
                proxy.finish(open, &self.response);
            }
        }
        index
    }

    fn collect(&mut self, proxy: usize) {
        while let Some((worker, id, body)) = self.proxies[proxy].calls.pop_front() {
            self.transmit(proxy, || Event::AtLedger {
                worker,
                id,
                body: body.clone(),
            });
        }
        while let Some((id, verdict)) = self.proxies[proxy].late.pop_front() {
            let since = self
                .held
                .remove(&(proxy, id))
                .expect("one verdict for each held request");
            self.longest_hold = self.longest_hold.max(self.elapsed - since);
            self.decided(proxy, verdict);
        }
    }

    fn decided(&mut self, proxy: usize, verdict: Verdict) {
        match verdict {
            Ok(open) => {
                self.admitted.push((self.elapsed, proxy));
                self.in_flight += 1;
                self.peak_in_flight = self.peak_in_flight.max(self.in_flight);
                self.schedule(self.service, proxy, Event::Finish(open));
            }
            Err(refusal) => self.refused.push(refusal),
        }
    }

    fn transmit(&mut self, proxy: usize, event: impl Fn() -> Event) {
        if self.random.f64() >= self.loss {
            self.schedule(ONE_WAY, proxy, event());
        }
        if self.random.f64() < self.echo {
            let delay = Span(self.random.u64(..3_000_000) >> self.random.u32(..12));
            self.schedule(delay, proxy, event());
        }
    }

    fn schedule(&mut self, delay: Span, proxy: usize, event: Event) {
        self.scheduled += 1;
        self.events
            .insert((self.elapsed + delay, self.scheduled), (proxy, event));
    }
}
