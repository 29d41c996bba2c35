//! The second pass: a sorted log through one limiter, or two side by side.

pub mod callers;
mod compare;
mod counters;
mod engine;
mod names;
pub mod notes;
pub mod plan;

use weir_policy::{Amount, Policy};
use weir_sim::retry::{CLIENTS, Retry};
use weir_yaml::quote;

use self::callers::MAX_REFUSED;
use self::compare::Changes;
use self::counters::{Counters, Steps};
use self::engine::Engine;
use self::names::Namer;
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
    /// Keys the report's digests if the proxy's key is not given, so that they confirm no guess.
    pub random_key: &'a [u8],
}

impl Options<'_> {
    pub fn retry_names() -> impl Iterator<Item = &'static str> {
        CLIENTS.iter().map(|client| client.name)
    }
}

pub struct Replay {
    log: Log,
    merge: Merge,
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
        Self::following(None, log, policy, options)
    }

    /// `callers` is how many each limit must have room for, if that is known.
    pub(crate) fn following(
        callers: Option<usize>,
        log: &Log,
        policy: &Policy,
        options: Options<'_>,
    ) -> Result<Self> {
        let unknown = |name| Error(format!("no client is named {}", quote(name)));
        let retry = options
            .retry
            .map(|name| Retry::named(name).ok_or_else(|| unknown(name)))
            .transpose()?;
        let side = |policy: &Policy| {
            let plan = Plan::new(&log.0, policy, options.digest_key.is_some());
            let split = plan.policy.limits.iter().zip(&plan.sharers);
            let split = split.filter(|(limit, sharers)| !limit.per.is_empty() || sharers.is_some());
            let capacity = callers
                .unwrap_or(CALLERS / split.count().max(1))
                .max(MIN_CALLERS_PER_LIMIT);
            let namer = Namer::new(
                &plan.policy,
                plan.sharers.clone(),
                options.digest_key.unwrap_or(options.random_key),
            );
            let steps = Steps::over(log.0.summary.first, log.0.summary.last);
            let counters = Counters::new(&plan.policy, namer, steps, capacity);
            let wanted = log.0.mapping.slots(&[policy]);
            let layout = Layout::new(&log.0.slots, |slot| {
                log.0.has(slot) && wanted.iter().any(|it| it.is_like(slot))
            });
            let mut engine = Engine::new(
                plan.policy.clone(),
                layout,
                counters,
                retry,
                options.digest_key,
            );
            engine.verdicts = options.against.map(|_| Vec::new());
            Side { plan, engine }
        };
        Ok(Self {
            log: log.clone(),
            merge: log.0.sorted.merge()?,
            played: 0,
            first: side(policy),
            second: options.against.map(side),
            changes: Changes::default(),
        })
    }

    /// Plays up to this many more requests, and gives the share of the log that is done.
    pub fn advance(&mut self, requests: u32) -> Result<f64> {
        self.advance_where(requests, |_| true)
    }

    /// The requests that are not played count as admitted.
    pub(crate) fn advance_where(
        &mut self,
        requests: u32,
        is_played: impl Fn(&[u8]) -> bool,
    ) -> Result<f64> {
        for _ in 0..requests {
            let Some((time, bytes)) = self.merge.next()? else {
                break;
            };
            self.played += 1;
            if !is_played(bytes) {
                continue;
            }
            self.first.engine.arrive(time, self.played, bytes)?;
            if let Some(second) = &mut self.second {
                second.engine.arrive(time, self.played, bytes)?;
                self.take_verdicts();
            }
        }
        Ok(self.played as f64 / self.log.requests() as f64)
    }

    fn take_verdicts(&mut self) {
        for (index, side) in [&mut self.first]
            .into_iter()
            .chain(&mut self.second)
            .enumerate()
        {
            for verdict in side.engine.verdicts.iter_mut().flat_map(|it| it.drain(..)) {
                self.changes.take(index, verdict);
            }
        }
    }

    /// Lets what has been played run to its end, and reports on it.
    pub fn finish(&mut self) -> Report {
        for side in [&mut self.first].into_iter().chain(&mut self.second) {
            side.engine.finish();
        }
        self.take_verdicts();
        let (summary, counters) = (&self.log.0.summary, &self.first.engine.counters);
        let mut notes = notes::on_log(&self.log.0);
        if self.changes.is_cut_short {
            notes.push(format!(
                "The outcome changes for over {MAX_REFUSED} callers, and only the first are listed."
            ));
        }
        let timeline = counters.timeline();
        Report {
            requests: self.played,
            admitted: self.played - counters.gave_up,
            refused: counters.gave_up,
            caveat: self.first.plan.caveat(),
            skipped: summary.skipped,
            damaged: summary.damaged,
            other_lines: summary.other_lines,
            attempts: timeline.attempts.iter().sum(),
            start: time::show(summary.first),
            end: time::show(summary.last),
            formats: summary.formats.clone(),
            producers: summary.producers.clone(),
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
                caveat: second.plan.caveat(),
                newly_admitted: self.changes.totals[0],
                newly_refused: self.changes.totals[1],
                callers: self.changes.callers(),
                limits: second.limits(&mut notes),
            }),
            notes: plan::distinct(notes.into_iter()),
        }
    }

    /// The most that each budget of a replayed limit has held.
    pub(crate) fn peaks(&self, limit: usize) -> impl Iterator<Item = Amount> {
        self.first.engine.counters.limits[limit]
            .budgets
            .iter()
            .map(|budget| budget.peak)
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
                &counters.limits[index],
            ));
        }
        limits
    }
}
