//! Several proxies and a ledger, a fixed delay apart.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use weir_core::wire::{self, Answer};
use weir_core::{PlainRequest, PlainResponse, Refusal};
use weir_ledger_core::{Figures, MemoryLedger};
use weir_policy::{Amount, Span};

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
        sent: Span,
    },
    AtProxy {
        worker: usize,
        id: u64,
        body: Option<Vec<u8>>,
    },
    /// With its place among the admissions.
    Finish(Open, usize),
}

/// What the first limit took from an admitted request, and how the upstream answered it.
pub struct Served {
    pub reserved: Amount,
    pub response: Option<PlainResponse>,
    /// When it was answered, or its proxy died.
    pub ended: Option<Span>,
}

/// What the network has seen of one proxy.
#[derive(Clone, Copy, Default)]
pub struct Trace {
    /// When it sent the newest report on a present lease that has reached the ledger.
    pub reported: Span,
    pub most_waiting: usize,
}

pub struct Fleet {
    pub proxies: Vec<Proxy>,
    pub traces: Vec<Trace>,
    pub ledger: MemoryLedger,
    pub elapsed: Span,
    wall_at_start: Span,
    /// The chance that a message is lost, and that one comes again late.
    pub loss: f64,
    pub echo: f64,
    /// Calls to the ledger fail at once.
    pub is_ledger_down: bool,
    /// The ledger takes this long for each item, and answers one call at a time.
    pub item_time: Span,
    busy_until: Span,
    /// How the upstream answers, and after how long.
    pub response: PlainResponse,
    pub service: Span,
    pub admitted: Vec<(Span, usize)>,
    pub served: Vec<Served>,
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
        Self::starting_at(policy, proxies, NEW_YEAR, 5)
    }

    pub fn starting_at(policy: &str, proxies: usize, wall_at_start: Span, seed: u64) -> Self {
        let mut fleet = Self {
            proxies: Vec::new(),
            traces: Vec::new(),
            wall_at_start,
            is_ledger_down: false,
            item_time: Span::ZERO,
            busy_until: Span::ZERO,
            served: Vec::new(),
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
            random: Rng::with_seed(seed),
            scheduled: 0,
        };
        (0..proxies).for_each(|_| _ = fleet.start(policy));
        fleet.sleep(Span::millis(6500));
        fleet
    }

    /// Adds a proxy, and returns its index.
    pub fn start(&mut self, policy: &str) -> usize {
        let mut proxy = Proxy::seeded(policy, 2, 100 * self.proxies.len());
        (proxy.wall_at_start, proxy.elapsed) = (self.wall_at_start, self.elapsed);
        self.proxies.push(proxy);
        self.traces.push(Trace::default());
        self.proxies.len() - 1
    }

    pub fn reload(&mut self, proxy: usize, policy: &str) {
        self.proxies[proxy].elapsed = self.elapsed;
        self.proxies[proxy].reload(policy);
        self.retire_drained(proxy);
    }

    /// As in Envoy, an old configuration goes once its last request has.
    fn retire_drained(&mut self, index: usize) {
        let old = self.proxies[index].workers.len() - 2;
        for worker in 0..old {
            if self.proxies[index].workers[worker].is_some() && !self.is_busy(index, Some(worker)) {
                let now = self.proxies[index].now();
                self.proxies[index].workers[worker]
                    .take()
                    .unwrap()
                    .retire(now);
            }
        }
    }

    pub fn wall(&self) -> Span {
        self.wall_at_start + self.elapsed
    }

    pub fn waiting(&self) -> usize {
        self.held.len()
    }

    fn is_busy(&self, proxy: usize, worker: Option<usize>) -> bool {
        let is_open = |event: &(usize, Event)| matches!(event, (at, Event::Finish(open, _)) if *at == proxy && worker.is_none_or(|it| it == open.worker));
        self.held.keys().any(|held| held.0 == proxy) || self.events.values().any(is_open)
    }

    /// As `weir run` does on a signal. The ledger must be up.
    pub fn stop(&mut self, proxy: usize) -> weir_core::report::Report {
        while self.is_busy(proxy, None) {
            self.sleep(Span::millis(500));
        }
        for _ in 0..100 {
            self.sleep(Span::millis(300));
            let report = self.report(proxy);
            if report.fleet.as_ref().unwrap().open_leases == 0 {
                self.kill(proxy);
                return report;
            }
        }
        panic!("its leases are still open");
    }

    pub fn report(&mut self, proxy: usize) -> weir_core::report::Report {
        let proxy = &mut self.proxies[proxy];
        proxy.elapsed = self.elapsed;
        let now = proxy.now();
        proxy.newest().report(now)
    }

    /// What the ledger says of the only budget that has been used.
    pub fn figures(&self) -> Figures {
        let all = self.ledger.figures(self.wall_at_start + self.elapsed);
        all.map(|it| it.1)
            .find(|it| it.used + it.held > Amount::ZERO || !it.closed.is_empty())
            .unwrap_or_default()
    }

    /// Used and held, in whole units.
    pub fn usage(&self) -> (u64, u64) {
        let figures = self.figures();
        (figures.used.whole_units(), figures.held.whole_units())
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
        let waiting = self.held.keys().filter(|held| held.0 == proxy).count();
        self.traces[proxy].most_waiting = self.traces[proxy].most_waiting.max(waiting);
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
            self.retire_drained(index);
        }
        self.elapsed = end;
    }

    pub fn lose_answers(&mut self) {
        self.events
            .retain(|_, event| !matches!(event.1, Event::AtProxy { .. }));
    }

    pub fn kill(&mut self, proxy: usize) {
        self.proxies[proxy]
            .workers
            .iter_mut()
            .for_each(|worker| *worker = None);
        // Its calls may still reach the ledger.
        self.events
            .retain(|_, event| event.0 != proxy || matches!(event.1, Event::AtLedger { .. }));
        self.held.retain(|held, _| held.0 != proxy);
        let own = self.admitted.iter().zip(&mut self.served);
        for (_, served) in own.filter(|it| it.0.1 == proxy) {
            served.ended.get_or_insert(self.elapsed);
        }
    }

    fn happen(&mut self) -> usize {
        let (_, (index, event)) = self.events.pop_first().unwrap();
        let proxy = &mut self.proxies[index];
        proxy.elapsed = self.elapsed;
        match event {
            Event::AtLedger {
                worker,
                id,
                body,
                sent,
            } => {
                let now = self.wall_at_start + self.elapsed;
                let items = self.ledger.items();
                let body = (!self.is_ledger_down).then(|| self.ledger.handle(&body, now).unwrap());
                let mut answers = body.iter().flat_map(|it| wire::decode_answers(it).unwrap());
                if answers.any(|it| matches!(it, Answer::Grant(grant) if !grant.is_past)) {
                    self.traces[index].reported = self.traces[index].reported.max(sent);
                }
                let work = self.item_time * (self.ledger.items() - items);
                self.busy_until = self.busy_until.max(self.elapsed) + work;
                self.transmit(index, self.busy_until - self.elapsed, || Event::AtProxy {
                    worker,
                    id,
                    body: body.clone(),
                });
            }
            Event::AtProxy { worker, id, body } => {
                let now = proxy.now();
                if let Some(limiter) = &mut proxy.workers[worker] {
                    limiter.handle_ledger_reply(now, id, body.as_deref());
                    proxy.follow_up(worker);
                }
            }
            Event::Finish(open, place) => {
                self.served[place].response = Some(self.response.clone());
                self.served[place].ended = Some(self.elapsed);
                self.in_flight -= 1;
                proxy.finish(open, &self.response);
            }
        }
        index
    }

    fn collect(&mut self, proxy: usize) {
        let sent = self.elapsed;
        while let Some((worker, id, body)) = self.proxies[proxy].calls.pop_front() {
            self.transmit(proxy, Span::ZERO, || Event::AtLedger {
                sent,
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
                let first = open.admission.limits().next().unwrap();
                self.served.push(Served {
                    reserved: first.cost,
                    response: None,
                    ended: None,
                });
                self.in_flight += 1;
                self.peak_in_flight = self.peak_in_flight.max(self.in_flight);
                self.schedule(
                    self.service,
                    proxy,
                    Event::Finish(open, self.served.len() - 1),
                );
            }
            Err(refusal) => self.refused.push(refusal),
        }
    }

    fn transmit(&mut self, proxy: usize, after: Span, event: impl Fn() -> Event) {
        if self.random.f64() >= self.loss {
            self.schedule(after + ONE_WAY, proxy, event());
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
