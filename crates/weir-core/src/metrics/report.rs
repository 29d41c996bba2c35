//! A proxy's use against its limits, as `weir top` shows it. Counts run from the proxy's start,
//! and a caller's from when it was first followed.

use serde::{Deserialize, Serialize};
use weir_policy::Price;

use super::counts::{Counter, Counts};
use super::levels::{BudgetLevel, Sources};
use super::totals::{CallerCounts, Totals};
use crate::jobs::{LedgerCounts, wire};
use crate::kind::Control;
use crate::store::CellStore;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub policy: String,
    /// Tells one version of the policy from another. Absent from a sum of several versions.
    #[serde(default)]
    pub policy_hash: Option<String>,
    /// On the proxy's monotonic clock; the difference between two reports gives rates.
    pub clock_ms: u64,
    pub fleet: Option<FleetReport>,
    pub limits: Vec<LimitReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetReport {
    pub ledger_reachable: bool,
    /// Whether the ledger answers, but it and this proxy cannot read each other's format.
    #[serde(default)]
    pub ledger_incompatible: bool,
    /// As the ledger last counted them.
    pub proxies: u32,
    pub digests_agree: bool,
    /// Leases that are not yet reported and handed back. At 0, stopping the proxy loses nothing.
    #[serde(default)]
    pub open_leases: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseReport {
    /// Requests that were held for a round trip.
    pub lease_waits: u64,
    /// Requests that were decided while the ledger was unreachable.
    pub degraded: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitReport {
    pub name: String,
    pub kind: String,
    pub shadow: bool,
    pub per: Vec<String>,
    pub cost_name: Option<String>,
    /// Of the one budget; for a limit with `per`, of the fullest among `callers`.
    pub budget: Option<BudgetReport>,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub in_flight: u64,
    pub queue: Option<QueueReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<JobReport>,
    pub fleet: Option<LeaseReport>,
    pub evictions: u64,
    /// Requests whose key found no room, and drew on the limit's shared budget.
    pub overflowed: u64,
    /// The heaviest by cost, then the most refused.
    pub callers: Vec<CallerReport>,
    pub tenants: Vec<CallerReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetReport {
    pub used: f64,
    pub capacity: f64,
    pub control: Option<Control>,
    /// `control`, in words.
    pub why: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueReport {
    pub waiting: u64,
    pub queued: u64,
    pub admitted: u64,
    pub full: u64,
    /// Of those admitted after waiting.
    pub mean_wait_ms: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobReport {
    /// Requests that this proxy answered with 202.
    pub deferred: u64,
    /// The whole fleet's jobs; `None` if the ledger does not answer, or runs none.
    pub stored: Option<wire::Counts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallerReport {
    /// Its keys; a digest stands for a value that may not be shown.
    pub caller: String,
    /// A tenant has none of its own.
    pub budget: Option<BudgetReport>,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub requests: u64,
    pub admitted: u64,
    pub refused: u64,
    /// Those of `refused` whose caller an operator had blocked.
    #[serde(default)]
    pub blocked: u64,
    pub would_refuse: u64,
    pub cost: CostReport,
    pub retries: Retries,
    pub amplification: Amplification,
}

/// The final costs of requests that have ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CostReport {
    /// How many requests they are of.
    #[serde(default)]
    pub count: u64,
    pub total: f64,
    pub mean: f64,
    pub stddev: f64,
    pub max: f64,
    /// Replies from which no cost could be read.
    pub missing: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retries {
    pub marked: u64,
    pub estimated: u64,
    /// Those of either sort that came before the time they were told.
    pub early: u64,
}

/// Offered load ÷ original demand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Amplification {
    /// Counting only retries that say so.
    pub marked: f64,
    /// Counting the estimated ones too.
    pub total: f64,
}

impl Report {
    pub const VERSION: u32 = 1;

    pub(crate) fn gather(sources: &mut Sources<'_, impl CellStore>) -> Self {
        let rules = sources.rules;
        let fleet = rules.policy.fleet.as_ref().map(|_| sources.fleet());
        Self {
            version: Self::VERSION,
            policy: rules.name.clone(),
            policy_hash: Some(rules.policy.hash.clone()),
            clock_ms: sources.env.now.0 / 1000,
            fleet: fleet.map(|fleet| FleetReport {
                ledger_reachable: !fleet.is_unreachable,
                ledger_incompatible: fleet.is_incompatible,
                proxies: fleet.membership.proxies,
                digests_agree: fleet.membership.digests_agree,
                open_leases: fleet.count_open_leases(&sources.env),
            }),
            limits: (0..rules.limits.len())
                .map(|index| limit_report(sources, index))
                .collect(),
        }
    }
}

fn limit_report(sources: &mut Sources<'_, impl CellStore>, index: usize) -> LimitReport {
    let rules = sources.rules;
    let limit = &rules.policy.limits[index];
    let totals: Totals = sources.shared.get(rules.limits[index].totals_entry);
    let levels = sources.levels(index, &totals);
    let row_report = |row: &CallerCounts, budget| CallerReport {
        caller: row.label.clone(),
        budget,
        traffic: Traffic::of(&row.counts),
    };
    let caller_report = |row: &CallerCounts| {
        row_report(
            row,
            Some(sources.budget(index, row.rule, row.kind, row.key).into()),
        )
    };
    let callers: Vec<_> = totals.callers.iter().map(caller_report).collect();
    let fullest = callers
        .iter()
        .flat_map(|it| it.budget.clone())
        .max_by(|a, b| a.share().total_cmp(&b.share()));
    let count = |counter| totals.counts.get(counter);
    LimitReport {
        name: limit.name.clone(),
        kind: limit.kind.name().into(),
        shadow: limit.shadow,
        per: limit
            .per
            .iter()
            .map(|key| rules.policy.keys[key.0].name.clone())
            .collect(),
        cost_name: match limit.price {
            Price::Named(cost) => Some(rules.policy.costs[cost.0].name.clone()),
            Price::Fixed(_) => None,
        },
        budget: if limit.per.is_empty() {
            Some(levels.budget.into())
        } else {
            fullest
        },
        traffic: Traffic::of(&totals.counts),
        in_flight: levels.in_flight,
        queue: limit.holds_requests().then(|| QueueReport {
            waiting: levels.waiting,
            queued: count(Counter::Queued),
            admitted: count(Counter::QueueAdmitted),
            full: count(Counter::QueueFull),
            mean_wait_ms: count(Counter::QueueWaitMs) as f64
                / count(Counter::QueueAdmitted).max(1) as f64,
        }),
        jobs: limit.defer.map(|_| {
            let counts: LedgerCounts = sources.shared.get(LedgerCounts::entry(rules));
            let own = |all: Vec<(String, _)>| all.into_iter().find(|it| it.0 == limit.name);
            JobReport {
                deferred: count(Counter::Deferred),
                stored: (counts.by_limit).map(|all| own(all).unwrap_or_default().1),
            }
        }),
        fleet: limit.fleet.map(|_| LeaseReport {
            lease_waits: count(Counter::LeaseWaits),
            degraded: count(Counter::Degraded),
        }),
        evictions: count(Counter::Evictions),
        overflowed: count(Counter::Overflowed),
        callers,
        tenants: totals
            .tenants
            .iter()
            .map(|row| row_report(row, None))
            .collect(),
    }
}

impl BudgetReport {
    /// How full it is.
    pub fn share(&self) -> f64 {
        self.used / self.capacity.max(f64::MIN_POSITIVE)
    }
}

impl From<BudgetLevel> for BudgetReport {
    fn from(level: BudgetLevel) -> Self {
        Self {
            used: level.used.as_f64(),
            capacity: level.capacity.as_f64(),
            control: level.control,
            why: level.why,
        }
    }
}

impl Amplification {
    pub fn of(requests: u64, marked: u64, estimated: u64) -> Self {
        let ratio =
            |retries| requests.max(1) as f64 / requests.saturating_sub(retries).max(1) as f64;
        Self {
            marked: ratio(marked),
            total: ratio(marked.saturating_add(estimated)),
        }
    }
}

impl Traffic {
    fn of(counts: &Counts) -> Self {
        let requests = counts.get(Counter::Requests);
        let (marked, estimated) = (
            counts.get(Counter::RetriesMarked),
            counts.get(Counter::RetriesEstimated),
        );
        let ended = counts.ended.max(1) as f64;
        let mean = counts.cost_sum / ended;
        Self {
            requests,
            admitted: counts.get(Counter::Admitted),
            refused: counts.get(Counter::Refused),
            blocked: counts.get(Counter::Blocked),
            would_refuse: counts.get(Counter::WouldRefuse),
            cost: CostReport {
                count: counts.ended,
                total: counts.cost_sum,
                mean,
                stddev: libm::sqrt((counts.cost_square_sum / ended - mean * mean).max(0.0)),
                max: counts.cost_max,
                missing: counts.get(Counter::CostMissing),
            },
            retries: Retries {
                marked,
                estimated,
                early: counts.get(Counter::RetriesEarly),
            },
            amplification: Amplification::of(requests, marked, estimated),
        }
    }
}
