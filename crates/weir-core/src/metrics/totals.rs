//! A limit's counts, and those of its heaviest callers, in bounded memory.
//!
//! A worker follows the present leaders and the first few other callers of each interval. A heavy
//! caller is soon among those few, and stays a leader while it is heavy; its figures run from then.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use weir_policy::{Kind, Span};

use super::counts::Counts;
use crate::claim::{Claim, Verdict};
use crate::kind::Env;
use crate::shared::{EntryId, Shared};
use crate::time::Instant;
use crate::workers::WorkerId;

/// How many callers are kept for their cost, and how many more for their refusals.
const LEADERS: usize = 20;
const NEWCOMERS_PER_INTERVAL: usize = 48;
const MOST_FOLLOWED: usize = 512;
/// How long a caller's weight takes to fade to about a third.
const FADE: Span = Span::secs(60);
const IDLE: Span = Span::secs(900);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct CallerCounts {
    pub key: u64,
    pub label: String,
    /// The rule that it last fell under.
    pub rule: u32,
    /// The numbers that its keys gave then, unless they were the rule's defaults.
    pub kind: Option<Kind>,
    pub counts: Counts,
    recent_cost: f64,
    recent_refusals: f64,
    seen: Instant,
}

impl CallerCounts {
    fn new(key: u64, label: String) -> Self {
        Self {
            key,
            label,
            ..Self::default()
        }
    }
}

/// One worker's rows since its last flush.
#[derive(Default)]
pub(super) struct Followed {
    rows: FxHashMap<u64, CallerCounts>,
    newcomers: usize,
}

impl Followed {
    /// Starts to follow the key if there is room, and says whether it is followed.
    pub fn follow(&mut self, key: u64, claim: &Claim, label: impl FnOnce() -> String) -> bool {
        if self.rows.contains_key(&key) {
            return true;
        }
        // Refused callers matter most, so the others leave room for them.
        let is_refused = claim.verdict != Verdict::Fits;
        let room = NEWCOMERS_PER_INTERVAL * (1 + usize::from(is_refused));
        let has_room = self.newcomers < room && self.rows.len() < MOST_FOLLOWED + room;
        if has_room {
            self.newcomers += 1;
            self.rows.insert(key, CallerCounts::new(key, label()));
        }
        has_room
    }

    /// Each key that it follows, and the rule that it last fell under.
    pub fn keys(&self) -> impl Iterator<Item = (u64, u32)> {
        self.rows.values().map(|row| (row.key, row.rule))
    }

    fn add_to(&self, leaders: &mut Vec<CallerCounts>, fade: f64, now: Instant) {
        for leader in leaders.iter_mut() {
            leader.recent_cost *= fade;
            leader.recent_refusals *= fade;
        }
        let known = leaders.len();
        for row in self
            .rows
            .values()
            .filter(|row| row.seen != Instant::default())
        {
            let index = leaders[..known]
                .iter()
                .position(|leader| leader.key == row.key)
                .unwrap_or_else(|| {
                    leaders.push(CallerCounts::new(row.key, row.label.clone()));
                    leaders.len() - 1
                });
            let leader = &mut leaders[index];
            leader.counts.merge(&row.counts);
            leader.recent_cost += row.counts.cost_sum.max(row.counts.reserved);
            leader.recent_refusals += row.counts.turned_away() as f64;
            (leader.rule, leader.kind, leader.seen) = (row.rule, row.kind, now);
        }
        leaders.retain(|leader| now - leader.seen < IDLE);
        heaviest_first(leaders, |row| row.recent_cost);
        if let Some(others) = leaders.get_mut(LEADERS..) {
            heaviest_first(others, |row| row.recent_refusals);
        }
        leaders.truncate(2 * LEADERS);
    }

    fn restart(&mut self, leaders: &[CallerCounts]) {
        self.newcomers = 0;
        // A slow request's cost is still to come.
        let mut room = MOST_FOLLOWED;
        self.rows.retain(|_, row| {
            let counts = std::mem::take(&mut row.counts);
            (row.counts.open, row.seen) = (counts.open, Instant::default());
            room = room.saturating_sub((counts.open > 0).into());
            counts.open > 0 && room > 2 * LEADERS
        });
        for leader in leaders {
            let row = (self.rows.entry(leader.key))
                .or_insert_with(|| CallerCounts::new(leader.key, leader.label.clone()));
            (row.rule, row.kind) = (leader.rule, leader.kind);
        }
    }
}

fn heaviest_first(rows: &mut [CallerCounts], weight: fn(&CallerCounts) -> f64) {
    tiny_sort::unstable::sort_by(rows, |a, b| {
        weight(b).total_cmp(&weight(a)).then(a.key.cmp(&b.key))
    });
}

/// What one worker has seen of a limit since its last flush.
#[derive(Default)]
pub(super) struct LocalCounts {
    counts: Counts,
    pub callers: Followed,
    pub tenants: Followed,
    pub in_flight: u64,
    pub flushes_due: u8,
    pub touched: Instant,
}

impl LocalCounts {
    pub fn note_terms(&mut self, claim: &Claim) {
        if let Some(row) = self.callers.rows.get_mut(&claim.caller) {
            row.kind = claim.own_terms().map(|own| own.kind);
        }
    }

    pub fn count(&mut self, now: Instant, claim: &Claim, change: impl Fn(&mut Counts)) {
        change(&mut self.counts);
        if !claim.flags.is_followed {
            return;
        }
        let caller = self.callers.rows.get_mut(&claim.caller);
        let tenant = claim
            .tenant()
            .and_then(|tenant| self.tenants.rows.get_mut(&tenant));
        for row in [caller, tenant].into_iter().flatten() {
            change(&mut row.counts);
            (row.rule, row.seen) = (claim.rule, now.max(Instant(1)));
        }
    }

    /// Returns the proxy's counts before, and its totals after.
    pub fn flush(&mut self, shared: &Shared, entry: EntryId, env: &Env<'_>) -> (Counts, Totals) {
        let (worker, now) = (env.worker(), env.now);
        let (before, totals) = shared.update(entry, |totals: &mut Totals| {
            let before = totals.counts;
            let fade = libm::exp(-((now - totals.updated).0 as f64) / FADE.0 as f64);
            totals.updated = totals.updated.max(now);
            totals.counts.merge(&self.counts);
            self.callers.add_to(&mut totals.callers, fade, now);
            self.tenants.add_to(&mut totals.tenants, fade, now);
            totals
                .in_flight
                .retain(|held| held.0 != worker && env.is_alive(held.0));
            totals
                .in_flight
                .extend((self.in_flight > 0).then_some((worker, self.in_flight)));
            (before, totals.clone())
        });
        self.counts = Counts::default();
        self.callers.restart(&totals.callers);
        self.tenants.restart(&totals.tenants);
        (before, totals)
    }
}

/// What all workers have seen of a limit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub counts: Counts,
    pub callers: Vec<CallerCounts>,
    pub tenants: Vec<CallerCounts>,
    in_flight: Vec<(WorkerId, u64)>,
    updated: Instant,
}

impl Totals {
    pub fn in_flight(&self, env: &Env<'_>) -> u64 {
        self.in_flight
            .iter()
            .filter(|held| env.is_alive(held.0))
            .fold(0, |sum, held| sum.saturating_add(held.1))
    }
}
