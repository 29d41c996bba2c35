//! What the ledger tells its operator, as Prometheus text and in its log.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};
use weir_core::wire::Membership;
use weir_jobs::Totals;

use crate::log::log;

const BUCKET_SECONDS: [f64; 10] = [0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0];
/// Policy names come from proxies, so their number is bounded and they are forgotten.
const MAX_FLEETS: usize = 1000;
const FLEET_MEMORY: Duration = Duration::from_secs(60);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Rejection {
    Unauthorized,
    Malformed,
    TooLarge,
    Overloaded,
    TimedOut,
    StoreFailed,
    /// This and the next are of one item, not of a whole request.
    UnreadableRecord,
    NodeFailed,
    NoJobs,
}

/// The label and cause of each [`Rejection`], in its order.
const REJECTIONS: [(&str, &str); 9] = [
    (
        "unauthorized",
        "the token is not this ledger's WEIR_LEDGER_TOKEN",
    ),
    (
        "malformed",
        "the request is not from a filter that this ledger understands",
    ),
    ("too_large", "the request is larger than any filter sends"),
    ("overloaded", "too many requests are waiting for the store"),
    ("timed_out", "the request was not committed in time"),
    ("store_failed", "the store is failing"),
    (
        "unreadable_record",
        "a record was written by a newer ledger; upgrade this one",
    ),
    (
        "node_failed",
        "the node of the cluster that holds a record is failing",
    ),
    (
        "no_jobs",
        "its policy has `defer`; start this ledger with --jobs-proxy and WEIR_JOB_KEY",
    ),
];

impl Rejection {
    pub fn cause(self) -> &'static str {
        REJECTIONS[self as usize].1
    }
}

pub struct Metrics {
    pub items: IntCounter,
    pub commits: IntCounter,
    pub conflicts: IntCounter,
    store_errors: IntCounter,
    store_up: IntGauge,
    answer_seconds: Histogram,
    rejected: IntCounterVec,
    proxies: IntGaugeVec,
    digest_keys_disagree: IntGaugeVec,
    jobs: IntGaugeVec,
    job_bytes: IntGaugeVec,
    registry: Registry,
    rejections_logged: Mutex<[Option<Instant>; REJECTIONS.len()]>,
    fleets: Mutex<BTreeMap<String, (Membership, Instant)>>,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("weir_ledger".into()), None)?;
        let counter = |name, help| register(&registry, IntCounter::new(name, help));
        let gauges = |name, help, labels: &[&str]| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels))
        };
        let by_policy = |name, help| gauges(name, help, &["policy"]);
        let store_up = IntGauge::new("store_up", "Whether the store last worked.");
        let answers = HistogramOpts::new("answer_seconds", "Time to answer a proxy.");
        let answers = Histogram::with_opts(answers.buckets(BUCKET_SECONDS.into()));
        let rejected = Opts::new("rejected_total", "Requests or items turned away.");
        let metrics = Self {
            items: counter("items_total", "Items committed.")?,
            commits: counter("commits_total", "Batches committed.")?,
            conflicts: counter(
                "conflicts_total",
                "Records that another ledger changed first.",
            )?,
            store_errors: counter("store_errors_total", "Failed uses of the store.")?,
            store_up: register(&registry, store_up)?,
            answer_seconds: register(&registry, answers)?,
            rejected: register(&registry, IntCounterVec::new(rejected, &["reason"]))?,
            proxies: by_policy("proxies", "Live proxies that run a policy.")?,
            digest_keys_disagree: by_policy(
                "digest_keys_disagree",
                "Whether they differ in WEIR_DIGEST_KEY.",
            )?,
            jobs: gauges("jobs", "Jobs in the store.", &["policy", "limit", "state"])?,
            job_bytes: gauges("job_bytes", "What the jobs take in the store.", &["of"])?,
            registry,
            rejections_logged: Mutex::default(),
            fleets: Mutex::default(),
        };
        metrics.store_up.set(1);
        // Every reason is listed from the start, so that its first increase can be seen.
        for (reason, _) in REJECTIONS {
            metrics.rejected.with_label_values(&[reason]);
        }
        Ok(metrics)
    }

    pub fn store_is_up(&self) -> bool {
        self.store_up.get() == 1
    }

    /// Returns whether the store's health has changed.
    pub fn record_store_result(&self, worked: bool) -> bool {
        let has_changed = self.store_is_up() != worked;
        self.store_errors.inc_by((!worked).into());
        self.store_up.set(worked.into());
        has_changed
    }

    pub fn record_answer(&self, took: Duration) {
        self.answer_seconds.observe(took.as_secs_f64());
    }

    pub fn record_rejection(&self, rejection: Rejection) {
        let (reason, cause) = REJECTIONS[rejection as usize];
        self.rejected.with_label_values(&[reason]).inc();
        self.log_rejection(rejection, cause);
    }

    /// At most once a minute for each kind of rejection.
    pub fn log_rejection(&self, rejection: Rejection, cause: impl std::fmt::Display) {
        let logged = &mut lock(&self.rejections_logged)[rejection as usize];
        if logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL) {
            *logged = Some(Instant::now());
            log(format_args!("warning: a proxy was turned away: {cause}"));
        }
    }

    pub fn record_fleet(&self, policy: &str, membership: Membership) {
        let mut fleets = lock(&self.fleets);
        if !fleets.contains_key(policy) {
            fleets.retain(|_, (_, heard)| heard.elapsed() < FLEET_MEMORY);
            if fleets.len() >= MAX_FLEETS {
                return;
            }
        }
        let agree = membership.digests_agree;
        let before = fleets.insert(policy.to_owned(), (membership, Instant::now()));
        match (before.is_none_or(|(before, _)| before.digests_agree), agree) {
            (true, false) => log(format_args!(
                "warning: the proxies of {policy:?} differ in WEIR_DIGEST_KEY, \
                 so a caller has one budget for each key in use"
            )),
            (false, true) => log(format_args!(
                "The proxies of {policy:?} agree on WEIR_DIGEST_KEY again."
            )),
            _ => {}
        }
    }

    fn record_jobs(&self, totals: &Totals) {
        for (policy, limit, counts) in &totals.limits {
            for (state, count) in [
                ("waiting", counts.waiting),
                ("running", counts.running),
                ("done", counts.done),
                ("failed", counts.failed),
                ("cancelled", counts.cancelled),
            ] {
                (self
                    .jobs
                    .with_label_values(&[policy.as_str(), limit, state]))
                .set(count as i64);
            }
        }
        for (of, bytes) in [
            ("requests", totals.open_bytes),
            ("responses", totals.ended_bytes),
        ] {
            self.job_bytes.with_label_values(&[of]).set(bytes as i64);
        }
    }

    /// In Prometheus's text format.
    pub fn render(&self, jobs: Option<Totals>) -> String {
        self.jobs.reset();
        jobs.inspect(|totals| self.record_jobs(totals));
        self.proxies.reset();
        self.digest_keys_disagree.reset();
        for (policy, (fleet, heard)) in lock(&self.fleets).iter() {
            if heard.elapsed() < FLEET_MEMORY {
                let set =
                    |gauges: &IntGaugeVec, value| gauges.with_label_values(&[policy]).set(value);
                set(&self.proxies, fleet.proxies.into());
                set(&self.digest_keys_disagree, (!fleet.digests_agree).into());
            }
        }
        let text = TextEncoder::new().encode_to_string(&self.registry.gather());
        text.unwrap_or_default()
    }
}

fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
