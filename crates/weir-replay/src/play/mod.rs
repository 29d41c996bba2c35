//! The second pass: a sorted log through one limiter, or two side by side.

pub mod callers;
mod compare;
mod counters;
mod engine;
mod notes;
mod plan;

use std::rc::Rc;

use weir_core::host::NEVER;
use weir_policy::Policy;
use weir_sim::retry::{CLIENTS, Retry};
use weir_yaml::quote;

use self::callers::Callers;
use self::compare::Changes;
use self::counters::{Counters, Steps};
use self::engine::Engine;
use self::plan::Plan;
use crate::entry::Layout;
use crate::read::time;
use crate::report::{Comparison, ReplayedLimit, Report};
use crate::sort::Merge;
use crate::{Error, Log, Result};

/// How many callers are followed, over all the limits of a policy.
const CALLERS: usize = 200_000;
const MIN_CALLERS_PER_LIMIT: usize = 2_000;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// A second policy to compare with.
    pub against: Option<&'a Policy>,
    /// How refused callers retry: one of [`Options::retry_names`].
    pub retry: Option<&'a str>,
    /// With the proxy's key, digests are those of its logs.
    pub digest_key: Option<&'a [u8]>,
}

impl Options<'_> {
    pub fn retry_names() -> impl Iterator<Item = &'static str> {
        CLIENTS.iter().map(|client| client.name)
    }
}

pub struct Replay {
    log: Log,
    merge: Merge,
    entry: Vec<u8>,
    played: u64,
    first: Side,
    second: Option<Side>,
    changes: Changes,
}

struct Side {
    plan: Plan,
    engine: Engine,
}

impl Replay {
    pub fn new(log: &Log, policy: &Policy, options: Options<'_>) -> Result<Self> {
        Self::following(CALLERS, log, policy, options)
    }

    pub(crate) fn following(
        callers: usize,
        log: &Log,
        policy: &Policy,
        options: Options<'_>,
    ) -> Result<Self> {
        let unknown = |name| Error(format!("no client is named {}", quote(name)));
        let retry = options
            .retry
            .map(|name| Retry::named(name).ok_or_else(|| unknown(name)))
            .transpose()?;
        let layout = Rc::new(Layout::new(&log.0.slots));
        let side = |policy: &Policy| {
            let plan = Plan::new(&log.0, policy, options.digest_key.is_some());
            let split = plan
                .policy
                .limits
                .iter()
                .filter(|limit| !limit.per.is_empty())
                .count();
            let capacity = (callers / split.max(1)).max(MIN_CALLERS_PER_LIMIT);
            let counters = Counters::new(
                &plan.policy,
                Steps::over(log.0.summary.first, log.0.summary.last),
                capacity,
            );
            let engine = Engine::new(
                plan.policy.clone(),
                Rc::clone(&layout),
                counters,
                retry,
                options.digest_key,
            );
            Side { plan, engine }
        };
        Ok(Self {
            log: log.clone(),
            merge: log.0.sorted.merge()?,
            entry: Vec::new(),
            played: 0,
            first: side(policy),
            second: options.against.map(side),
            changes: Changes::default(),
        })
    }

    /// Plays up to this many more requests, and gives the share of the log that is done.
    pub fn advance(&mut self, requests: u32) -> Result<f64> {
        for _ in 0..requests {
            let Some(time) = self.merge.next(&mut self.entry)? else {
                break;
            };
            self.played += 1;
            for side in [&mut self.first].into_iter().chain(&mut self.second) {
                side.engine.arrive(time, self.played, &self.entry)?;
            }
            self.take_verdicts();
        }
        Ok(self.played as f64 / self.log.requests() as f64)
    }

    fn take_verdicts(&mut self) {
        match &mut self.second {
            Some(second) => self
                .changes
                .take_verdicts([&mut self.first.engine, &mut second.engine]),
            None => self.first.engine.verdicts.clear(),
        }
    }

    /// Lets what has been played run to its end, and reports on it.
    pub fn finish(&mut self) -> Report {
        for side in [&mut self.first].into_iter().chain(&mut self.second) {
            side.engine.run_until(NEVER);
        }
        self.take_verdicts();
        let (summary, counters) = (&self.log.0.summary, &self.first.engine.counters);
        let mut notes = notes::on_log(&self.log.0, &self.first.plan.policy);
        let timeline = counters.timeline();
        Report {
            requests: self.played,
            admitted: self.played - counters.gave_up,
            refused: counters.gave_up,
            skipped: summary.skipped,
            attempts: timeline.attempts.iter().sum(),
            start: time::show(summary.first),
            end: time::show(summary.last),
            formats: summary.formats.clone(),
            sources: summary
                .slots
                .iter()
                .filter(|seen| seen.filled > 0)
                .map(|seen| seen.source.clone())
                .collect(),
            unreadable: summary.unreadable.clone(),
            timeline,
            limits: self.first.limits(&mut notes),
            comparison: self.second.as_ref().map(|second| Comparison {
                admitted: self.played - second.engine.counters.gave_up,
                refused: second.engine.counters.gave_up,
                newly_admitted: self.changes.totals[0],
                newly_refused: self.changes.totals[1],
                callers: self.changes.most_changed(),
                limits: second.limits(&mut notes),
            }),
            notes: plan::distinct(notes.into_iter()),
        }
    }

    /// Those of each limit that was replayed.
    pub(crate) fn callers(&self) -> impl Iterator<Item = &Callers> {
        self.first
            .engine
            .counters
            .limits
            .iter()
            .map(|limit| &limit.callers)
    }
}

impl Side {
    fn limits(&self, notes: &mut Vec<String>) -> Vec<ReplayedLimit> {
        let (mut limits, counters) = (self.plan.limits.clone(), &self.engine.counters);
        notes.extend_from_slice(&self.plan.notes);
        for (index, limit) in limits
            .iter_mut()
            .filter(|limit| limit.lacks.is_empty())
            .enumerate()
        {
            counters.report(index, limit);
            notes.extend(notes::on_callers(
                &self.plan.policy,
                index,
                &counters.limits[index].callers,
            ));
        }
        limits
    }
}
