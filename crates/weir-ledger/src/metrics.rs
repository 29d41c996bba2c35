//! What the ledger tells its operator, as Prometheus text and in its log.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use weir_core::wire::Membership;

use crate::log;

const BUCKETS_MS: [u32; 10] = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000];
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
}

/// The label and cause of each [`Rejection`], in its order.
const REJECTIONS: [(&str, &str); 8] = [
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
];

impl Rejection {
    pub fn cause(self) -> &'static str {
        REJECTIONS[self as usize].1
    }
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Metrics {
    pub items: Counter,
    pub commits: Counter,
    pub conflicts: Counter,
    store_errors: Counter,
    store_is_down: AtomicBool,
    /// Answers by the first of [`BUCKETS_MS`] that they fit, then the rest.
    answers: [Counter; BUCKETS_MS.len() + 1],
    answer_micros: Counter,
    rejections: [Counter; REJECTIONS.len()],
    rejections_logged: Mutex<[Option<Instant>; REJECTIONS.len()]>,
    fleets: Mutex<BTreeMap<String, (Membership, Instant)>>,
}

impl Metrics {
    pub fn store_is_up(&self) -> bool {
        !self.store_is_down.load(Relaxed)
    }

    /// Returns whether this is news.
    pub fn note_store(&self, worked: bool) -> bool {
        self.store_errors.add(usize::from(!worked));
        self.store_is_down.swap(!worked, Relaxed) == worked
    }

    pub fn note_answer(&self, took: Duration) {
        let bucket = BUCKETS_MS.partition_point(|&ms| Duration::from_millis(ms.into()) < took);
        self.answers[bucket].add(1);
        self.answer_micros.add(took.as_micros() as usize);
    }

    pub fn note_rejection(&self, rejection: Rejection) {
        self.rejections[rejection as usize].add(1);
        let logged = &mut lock(&self.rejections_logged)[rejection as usize];
        if logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL) {
            *logged = Some(Instant::now());
            let cause = rejection.cause();
            log(format_args!("warning: a proxy was turned away: {cause}"));
        }
    }

    pub fn note_fleet(&self, policy: &str, membership: Membership) {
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

    fn write_answers(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = family(f, "answer_seconds", "histogram", "Time to answer a proxy.")?;
        let bounds = BUCKETS_MS.map(|ms| (f64::from(ms) / 1e3).to_string());
        let bounds = bounds.iter().map(String::as_str).chain(["+Inf"]);
        let mut count = 0;
        for (bound, answers) in bounds.zip(&self.answers) {
            count += answers.get();
            writeln!(f, "{name}_bucket{{le=\"{bound}\"}} {count}")?;
        }
        writeln!(f, "{name}_sum {}", self.answer_micros.get() as f64 / 1e6)?;
        writeln!(f, "{name}_count {count}")
    }

    fn write_fleets(
        &self,
        f: &mut fmt::Formatter<'_>,
        (name, help): (&str, &str),
        value: fn(&Membership) -> u64,
    ) -> fmt::Result {
        let name = family(f, name, "gauge", help)?;
        for (policy, (membership, heard)) in lock(&self.fleets).iter() {
            if heard.elapsed() < FLEET_MEMORY {
                let policy = policy.replace(|c: char| c.is_control() || "\"\\".contains(c), "_");
                writeln!(f, "{name}{{policy=\"{policy}\"}} {}", value(membership))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, counter, help) in [
            ("items_total", &self.items, "Items committed."),
            ("commits_total", &self.commits, "Batches committed."),
            (
                "conflicts_total",
                &self.conflicts,
                "Records that another ledger changed first.",
            ),
            (
                "store_errors_total",
                &self.store_errors,
                "Failed uses of the store.",
            ),
        ] {
            let name = family(f, name, "counter", help)?;
            writeln!(f, "{name} {}", counter.get())?;
        }
        let name = family(f, "store_up", "gauge", "Whether the store last worked.")?;
        writeln!(f, "{name} {}", u8::from(self.store_is_up()))?;
        let name = family(
            f,
            "rejected_total",
            "counter",
            "Requests or items turned away.",
        )?;
        for ((reason, _), counter) in REJECTIONS.iter().zip(&self.rejections) {
            writeln!(f, "{name}{{reason=\"{reason}\"}} {}", counter.get())?;
        }
        self.write_answers(f)?;
        let proxies = ("proxies", "Live proxies that run a policy.");
        self.write_fleets(f, proxies, |fleet| fleet.proxies.into())?;
        let disagree = (
            "digest_keys_disagree",
            "Whether they differ in WEIR_DIGEST_KEY.",
        );
        self.write_fleets(f, disagree, |fleet| (!fleet.digests_agree).into())
    }
}

/// Introduces a metric, and returns its full name.
fn family(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    kind: &str,
    help: &str,
) -> Result<String, fmt::Error> {
    let name = format!("weir_ledger_{name}");
    writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
    Ok(name)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
