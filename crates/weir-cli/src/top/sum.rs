//! Several proxies' reports as one.

use std::collections::HashMap;

use weir_core::report::{
    Amplification, BudgetReport, CallerReport, CostReport, FleetReport, LimitReport, Report,
    Traffic,
};

/// `None` if there is no report. Limits of policies with different names are kept apart.
pub fn sum<'a>(reports: impl Iterator<Item = &'a Report> + Clone) -> Option<Report> {
    let mut names = Vec::from_iter(reports.clone().map(|report| report.policy.as_str()));
    names.sort_unstable();
    names.dedup();
    let qualified = reports.cloned().map(|mut report| {
        for limit in report.limits.iter_mut().filter(|_| names.len() > 1) {
            limit.name = format!("{}/{}", report.policy, limit.name);
        }
        report
    });
    Some(Report {
        policy: names.join(", "),
        ..qualified.reduce(add_report)?
    })
}

fn add_report(mut total: Report, other: Report) -> Report {
    total
        .policy_hash
        .take_if(|hash| other.policy_hash.as_ref() != Some(hash));
    add_optional(&mut total.fleet, other.fleet, add_fleet);
    add_by_name(
        &mut total.limits,
        other.limits,
        |limit| &limit.name,
        add_limit,
    );
    total
}

fn add_fleet(total: &mut FleetReport, other: FleetReport) {
    total.ledger_reachable &= other.ledger_reachable;
    total.ledger_incompatible |= other.ledger_incompatible;
    total.digests_agree &= other.digests_agree;
    total.proxies = total.proxies.max(other.proxies);
    add(&mut total.open_leases, other.open_leases);
}

fn add_limit(total: &mut LimitReport, other: LimitReport) {
    let is_shared = total.fleet.is_some() && other.fleet.is_some();
    let add_budgets = |total: &mut BudgetReport, other| add_budget(total, other, is_shared);
    for (callers, others) in [
        (&mut total.callers, other.callers),
        (&mut total.tenants, other.tenants),
    ] {
        let add_caller = |total: &mut CallerReport, other: CallerReport| {
            add_optional(&mut total.budget, other.budget, add_budgets);
            add_traffic(&mut total.traffic, &other.traffic);
        };
        add_by_name(callers, others, |caller| &caller.caller, add_caller);
        callers.sort_by(|a, b| b.traffic.cost.total.total_cmp(&a.traffic.cost.total));
    }
    if total.per.is_empty() {
        add_optional(&mut total.budget, other.budget, add_budgets);
    } else {
        let budgets = total.callers.iter().filter_map(|it| it.budget.clone());
        total.budget = budgets.max_by(|a, b| a.share().total_cmp(&b.share()));
    }
    add_traffic(&mut total.traffic, &other.traffic);
    add(&mut total.in_flight, other.in_flight);
    add(&mut total.evictions, other.evictions);
    add(&mut total.overflowed, other.overflowed);
    add_optional(&mut total.queue, other.queue, |total, other| {
        let waited =
            total.mean_wait_ms * total.admitted as f64 + other.mean_wait_ms * other.admitted as f64;
        add(&mut total.waiting, other.waiting);
        add(&mut total.queued, other.queued);
        add(&mut total.admitted, other.admitted);
        add(&mut total.full, other.full);
        total.mean_wait_ms = waited / total.admitted.max(1) as f64;
    });
    add_optional(&mut total.jobs, other.jobs, |total, other| {
        add(&mut total.deferred, other.deferred);
        // Each has the whole fleet's.
        total.stored = total.stored.or(other.stored);
    });
    add_optional(&mut total.fleet, other.fleet, |total, other| {
        add(&mut total.lease_waits, other.lease_waits);
        add(&mut total.degraded, other.degraded);
    });
}

/// Each proxy of a fleet reports the whole of a budget that they share.
fn add_budget(total: &mut BudgetReport, other: BudgetReport, is_shared: bool) {
    let sums = (total.used + other.used, total.capacity + other.capacity);
    if other.share() > total.share() {
        *total = other;
    }
    if !is_shared {
        (total.used, total.capacity) = sums;
    }
}

fn add_traffic(total: &mut Traffic, other: &Traffic) {
    add(&mut total.requests, other.requests);
    add(&mut total.admitted, other.admitted);
    add(&mut total.refused, other.refused);
    add(&mut total.blocked, other.blocked);
    add(&mut total.would_refuse, other.would_refuse);
    let retries = &mut total.retries;
    add(&mut retries.marked, other.retries.marked);
    add(&mut retries.estimated, other.retries.estimated);
    add(&mut retries.early, other.retries.early);
    total.amplification = Amplification::of(total.requests, retries.marked, retries.estimated);
    total.cost = add_cost(&total.cost, &other.cost);
}

fn add_cost(one: &CostReport, other: &CostReport) -> CostReport {
    // A proxy of an earlier release gives no count.
    let count = |cost: &CostReport| cost.count.max((cost.total / cost.mean).round() as u64);
    let squares =
        |cost: &CostReport| (cost.stddev.powi(2) + cost.mean.powi(2)) * count(cost) as f64;
    let (count, total) = (
        count(one).saturating_add(count(other)),
        one.total + other.total,
    );
    let mean = total / count.max(1) as f64;
    let variance = (squares(one) + squares(other)) / count.max(1) as f64 - mean.powi(2);
    CostReport {
        count,
        total,
        mean,
        stddev: variance.max(0.0).sqrt(),
        max: one.max.max(other.max),
        missing: one.missing.saturating_add(other.missing),
    }
}

fn add(total: &mut u64, other: u64) {
    *total = total.saturating_add(other);
}

fn add_optional<T>(total: &mut Option<T>, other: Option<T>, add: impl FnOnce(&mut T, T)) {
    match (total, other) {
        (Some(total), Some(other)) => add(total, other),
        (total @ None, other) => *total = other,
        (Some(_), None) => {}
    }
}

fn add_by_name<T>(
    totals: &mut Vec<T>,
    others: Vec<T>,
    name: fn(&T) -> &String,
    add: impl Fn(&mut T, T),
) {
    let places: HashMap<_, _> = totals.iter().map(|it| name(it).clone()).zip(0..).collect();
    for other in others {
        match places.get(name(&other)) {
            Some(&place) => add(&mut totals[place], other),
            None => totals.push(other),
        }
    }
}
