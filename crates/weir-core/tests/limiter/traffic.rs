//! Open-loop callers and an upstream with a pool, around a [`Proxy`].

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use fastrand::Rng;
use weir_core::{End, PlainRequest};
use weir_policy::Span;

use crate::rig::{Open, Proxy, Verdict, response};

#[derive(Clone, Copy)]
pub enum Work {
    /// Holds a place in the pool for this long.
    Fixed(Span),
    /// The same, exponentially distributed about this mean.
    Varied(Span),
    /// Answers with this status after this long, outside the pool.
    Answer(u16, Span),
    /// Sends its head at once, then goes on for this long.
    Stream(Span),
}

#[derive(Clone)]
pub struct Callers {
    pub request: PlainRequest,
    pub per_second: f64,
    pub work: Work,
    pub worker: Option<usize>,
}

pub fn callers(request: PlainRequest, per_second: f64, work: Work) -> Callers {
    Callers {
        request,
        per_second,
        work,
        worker: None,
    }
}

#[derive(Clone, Default, Debug)]
pub struct Outcome {
    pub admitted: usize,
    pub refused: usize,
    /// In the upstream.
    pub latencies: Vec<Span>,
}

impl Outcome {
    pub fn p99(&mut self) -> Span {
        self.latencies.sort();
        self.latencies[self.latencies.len() * 99 / 100]
    }
}

struct Job {
    open: Open,
    group: usize,
    work: Work,
    admitted: Span,
}

pub struct World {
    pub proxy: Proxy,
    pub pool: usize,
    pub peak_in_flight: usize,
    busy: usize,
    backlog: VecDeque<Job>,
    running: BTreeMap<(Span, u64), Job>,
    held: HashMap<u64, (usize, Work)>,
    random: Rng,
    started: u64,
    outcomes: [Outcome; 4],
}

impl World {
    pub fn new(policy: &str, pool: usize) -> Self {
        Self {
            proxy: Proxy::new(policy),
            pool,
            peak_in_flight: 0,
            busy: 0,
            backlog: VecDeque::new(),
            running: BTreeMap::new(),
            held: HashMap::new(),
            random: Rng::with_seed(7),
            started: 0,
            outcomes: Default::default(),
        }
    }

    fn exponential(&mut self, mean: f64) -> Span {
        Span((-mean * (1.0 - self.random.f64()).ln()) as u64)
    }

    /// Plays Poisson arrivals, and returns what became of each group's in that time.
    pub fn play(&mut self, seconds: u64, groups: &[Callers]) -> [Outcome; 4] {
        let Range { start, end } = self.proxy.elapsed..self.proxy.elapsed + Span::secs(seconds);
        let mut arrivals: Vec<_> = groups
            .iter()
            .map(|it| start + self.exponential(1e6 / it.per_second))
            .collect();
        while self.proxy.elapsed < end {
            let done = self.running.keys().next().map(|job| job.0);
            let tick = self.proxy.next_tick().map(|tick| tick.0);
            let now = arrivals
                .iter()
                .copied()
                .chain(done)
                .chain(tick)
                .fold(end, Span::min);
            self.proxy.sleep_until(now);
            if done == Some(now) {
                self.complete();
            }
            for (index, group) in groups.iter().enumerate() {
                if arrivals[index] == now {
                    arrivals[index] += self.exponential(1e6 / group.per_second);
                    self.arrive(index, group);
                }
            }
            while let Some((id, verdict)) = self.proxy.late.pop_front() {
                let (group, work) = self
                    .held
                    .remove(&id)
                    .expect("one verdict for each held request");
                self.decided(group, work, verdict);
            }
        }
        std::mem::take(&mut self.outcomes)
    }

    fn arrive(&mut self, index: usize, group: &Callers) {
        let worker = group.worker.unwrap_or_else(|| self.random.usize(..4));
        match self.proxy.offer_on(worker, &group.request) {
            Some(verdict) => self.decided(index, group.work, verdict),
            None => drop(self.held.insert(self.proxy.last_id, (index, group.work))),
        }
    }

    fn decided(&mut self, group: usize, work: Work, verdict: Verdict) {
        let Ok(open) = verdict else {
            return self.outcomes[group].refused += 1;
        };
        self.outcomes[group].admitted += 1;
        let mut job = Job {
            open,
            group,
            work,
            admitted: self.proxy.elapsed,
        };
        match work {
            Work::Answer(_, span) => self.start(job, span),
            Work::Stream(span) => {
                self.proxy.respond(&mut job.open, &response(200, &[]));
                self.start(job, span);
            }
            Work::Fixed(_) | Work::Varied(_) => {
                self.backlog.push_back(job);
                self.fill_pool();
            }
        }
        self.peak_in_flight = self
            .peak_in_flight
            .max(self.running.len() + self.backlog.len());
    }

    fn start(&mut self, job: Job, span: Span) {
        self.started += 1;
        self.running
            .insert((self.proxy.elapsed + span, self.started), job);
    }

    fn fill_pool(&mut self) {
        while self.busy < self.pool {
            let Some(job) = self.backlog.pop_front() else {
                return;
            };
            self.busy += 1;
            let span = match job.work {
                Work::Varied(mean) => self.exponential(mean.0 as f64),
                Work::Fixed(span) | Work::Answer(_, span) | Work::Stream(span) => span,
            };
            self.start(job, span);
        }
    }

    fn complete(&mut self) {
        let (_, mut job) = self.running.pop_first().unwrap();
        self.outcomes[job.group]
            .latencies
            .push(self.proxy.elapsed - job.admitted);
        match job.work {
            Work::Answer(status, _) => self.proxy.respond(&mut job.open, &response(status, &[])),
            Work::Stream(_) => {}
            Work::Fixed(_) | Work::Varied(_) => {
                self.busy -= 1;
                self.proxy.respond(&mut job.open, &response(200, &[]));
            }
        }
        self.proxy.end(job.open, End::Complete);
        self.fill_pool();
    }
}
