//! The service behind the proxies: its own limit, a cache, a queue and a pool.

use std::collections::VecDeque;

use slotmap::{SlotMap, new_key_type};
use weir_core::{Decision, End, Limiter, MemoryCells, PlainRequest, Setup};
use weir_policy::{Amount, Span};

use crate::callers::RequestInfo;
use crate::clock::TRUE_CLOCK;
use crate::distribution::micros;
use crate::outcome::ServiceView;
use crate::rng::Rng;
use crate::scenario::{self, Health, Scenario};
use crate::statistics::{Costs, Timings};
use weir_core::host::{EventQueue, NEVER};

new_key_type! {
    pub struct JobKey;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Good { cost: Amount },
    Limited { retry_after_seconds: Option<u64> },
    Error { status: u16 },
}

pub struct Job {
    pub answer: Answer,
    pub started_at: Option<Span>,
    received_at: Span,
    /// In microseconds, before any slowdown.
    work: f64,
    needs_pool: bool,
    ends_at: Span,
}

pub struct Upstream {
    config: scenario::Upstream,
    health: Health,
    limiter: Option<(Limiter, PlainRequest)>,
    jobs: SlotMap<JobKey, Job>,
    /// May hold the keys of cancelled jobs, as `endings` may.
    queue: VecDeque<JobKey>,
    endings: EventQueue<JobKey>,
    busy: u32,
    queued: u32,
    pub in_flight: u32,
    /// The most in flight and the most queued, since they were last taken.
    peaks: (u32, u32),
    pub counts: ServiceView,
    /// By group.
    pub costs: Vec<Costs>,
    latency: Timings,
    usage: Usage,
}

/// Levels integrated over time.
#[derive(Default)]
struct Usage {
    until: Span,
    in_flight: f64,
    busy: f64,
    pool: f64,
}

impl Upstream {
    pub fn new(scenario: &Scenario) -> Self {
        let limiter = scenario.upstream.limit.as_ref().map(|limit| {
            let setup = Setup {
                default_name: "upstream",
                digest_key: None,
                seed: 0,

                ..Setup::default()
            };
            (
                Limiter::new(limit.policy.clone(), setup, MemoryCells::default()),
                PlainRequest::default(),
            )
        });
        Self {
            config: scenario.upstream.clone(),
            health: scenario.upstream.health,
            limiter,
            jobs: SlotMap::with_key(),
            queue: VecDeque::new(),
            endings: EventQueue::default(),
            busy: 0,
            queued: 0,
            in_flight: 0,
            peaks: (0, 0),
            counts: ServiceView::default(),
            costs: vec![Costs::default(); scenario.groups.len()],
            latency: Timings::default(),
            usage: Usage::default(),
        }
    }

    pub fn next_at(&self) -> Span {
        self.endings.next_at()
    }

    pub fn take_peaks(&mut self) -> (u32, u32) {
        std::mem::replace(&mut self.peaks, (self.in_flight, self.queued))
    }

    /// The number in flight, integrated over microseconds.
    pub fn in_flight_until(&self, now: Span) -> f64 {
        self.usage.in_flight + (now - self.usage.until).0 as f64 * f64::from(self.in_flight)
    }

    pub fn pool(&self) -> Option<u32> {
        self.health.pool
    }

    /// When the job will be answered, or [`NEVER`] while it is queued.
    pub fn ends_at(&self, job: JobKey) -> Span {
        self.jobs[job].ends_at
    }

    pub fn started_at(&self, job: JobKey) -> Option<Span> {
        self.jobs[job].started_at
    }

    pub fn receive(&mut self, now: Span, info: &RequestInfo, mut rng: Rng) -> JobKey {
        self.integrate(now);
        self.counts.received += 1;
        let hit = rng.chance(self.health.hit_ratio);
        let fails = rng.chance(self.health.failure_ratio) && !hit;
        let overflows = !hit
            && !self.has_free_slot()
            && self.config.queue.is_some_and(|size| self.queued >= size);
        let rejection = self
            .apply_limit(now)
            .or(overflows.then_some(Answer::Error { status: 503 }));
        let mut job = Job {
            answer: Answer::Error { status: 500 },
            started_at: None,
            received_at: now,
            work: 0.0,
            needs_pool: false,
            ends_at: NEVER,
        };
        self.in_flight += 1;
        if let Some(answer) = rejection {
            let key = self.jobs.insert(Job {
                answer,
                ends_at: now,
                ..job
            });
            self.endings.push(now, key);
            return key;
        }

        self.counts.peak_in_flight = self.counts.peak_in_flight.max(self.in_flight.into());
        self.counts.cache_hits += u64::from(hit);
        let cost = if hit { Amount::ZERO } else { info.cost };
        self.costs[info.group].record(cost.as_f64());
        let service = if hit {
            &self.config.cache_service
        } else {
            &self.config.service
        };
        job.work = service.draw(&mut rng) + self.config.per_cost.0 as f64 * cost.as_f64();
        job.needs_pool = !hit;
        if !fails {
            job.answer = Answer::Good { cost };
        }
        let key = self.jobs.insert(job);
        if hit || self.has_free_slot() {
            self.start(now, key);
        } else {
            self.queue.push_back(key);
            self.queued += 1;
        }
        self.peaks = (
            self.peaks.0.max(self.in_flight),
            self.peaks.1.max(self.queued),
        );
        key
    }

    /// Ends the job that is due, unless it was cancelled.
    pub fn complete(&mut self, now: Span) -> Option<(JobKey, Job)> {
        let key = self.endings.pop()?;
        let job = self.remove(now, key)?;
        match job.answer {
            Answer::Good { .. } => {
                self.counts.succeeded += 1;
                self.latency.record(now - job.received_at);
            }
            Answer::Limited { .. } => self.counts.limited += 1,
            Answer::Error { .. } => self.counts.failed += 1,
        }
        Some((key, job))
    }

    /// Nobody waits for the job any more.
    pub fn abandon(&mut self, now: Span, job: JobKey) {
        if self.config.cancels {
            self.remove(now, job);
            self.endings.prune(|key| self.jobs.contains_key(*key));
            if self.queue.len() > 2 * self.queued as usize {
                self.queue.retain(|key| self.jobs.contains_key(*key));
            }
        }
    }

    /// Jobs that have already started keep their end times.
    pub fn set_health(&mut self, now: Span, health: Health) {
        self.integrate(now);
        self.health = health;
        self.fill_pool(now);
    }

    pub fn view(&mut self, now: Span) -> ServiceView {
        self.integrate(now);
        let Usage {
            in_flight,
            busy,
            pool,
            ..
        } = self.usage;
        ServiceView {
            cost: self.costs.iter().map(|costs| costs.total).sum(),
            mean_in_flight: in_flight / now.0.max(1) as f64,
            utilisation: (pool > 0.0).then(|| busy / pool),
            latency: self.latency.latency(),
            ..self.counts.clone()
        }
    }

    fn apply_limit(&mut self, now: Span) -> Option<Answer> {
        let (limiter, request) = self.limiter.as_mut()?;
        let now = TRUE_CLOCK.read(now);
        match limiter.handle_request(now, 0, request) {
            Decision::Admit(admission) => _ = limiter.handle_end(now, admission, End::Complete),
            Decision::Hold => unreachable!("the upstream's limit has no queue"),
            Decision::Refuse(refusal) => {
                let tells = self
                    .config
                    .limit
                    .as_ref()
                    .is_some_and(|limit| limit.retry_after);
                let retry_after_seconds = match refusal.retry {
                    weir_core::Retry::After(wait) if tells => Some(wait.ceil_secs().max(1)),
                    _ => None,
                };
                return Some(Answer::Limited {
                    retry_after_seconds,
                });
            }
        }
        None
    }

    fn has_free_slot(&self) -> bool {
        self.health.pool.is_none_or(|pool| self.busy < pool)
    }

    fn start(&mut self, now: Span, key: JobKey) {
        let job = &mut self.jobs[key];
        self.busy += u32::from(job.needs_pool);
        job.started_at = Some(now);
        job.ends_at = now + micros(job.work * self.health.slowdown);
        self.endings.push(job.ends_at, key);
    }

    fn remove(&mut self, now: Span, key: JobKey) -> Option<Job> {
        let job = self.jobs.remove(key)?;
        self.integrate(now);
        self.in_flight -= 1;
        match job.started_at {
            _ if !job.needs_pool => {}
            Some(_) => self.busy -= 1,
            None => self.queued -= 1,
        }
        if !self.queue.is_empty() {
            self.fill_pool(now);
        }
        Some(job)
    }

    fn fill_pool(&mut self, now: Span) {
        while self.has_free_slot()
            && let Some(key) = self.queue.pop_front()
        {
            if self.jobs.contains_key(key) {
                self.queued -= 1;
                self.start(now, key);
            }
        }
    }

    fn integrate(&mut self, now: Span) {
        let elapsed = (now - self.usage.until).0 as i64 as f64;
        self.usage.until = now;
        self.usage.in_flight += elapsed * f64::from(self.in_flight);
        if let Some(pool) = self.health.pool {
            self.usage.busy += elapsed * f64::from(self.busy.min(pool));
            self.usage.pool += elapsed * f64::from(pool);
        }
    }
}
