//! One frame of `weir top`.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use weir_core::report::{BudgetReport, CallerReport, FleetReport, LimitReport, Report, Traffic};

use super::proxies::Proxy;
use crate::table::{Table, count, marked_if_shadow, number};

const BAR: usize = 4;
const LONGEST_NAME: usize = 36;
const MOST_CALLERS: usize = 64;
const COLUMNS: [&str; 7] = ["Limit", "Use", "Offered", "Refused", "Cost", "Each", "Load"];

/// Shows totals, or rates if there is an earlier report and its age. Callers are left out until it fits in `rows`.
pub fn frame(
    report: &Report,
    proxies: &[Proxy<'_>],
    earlier: Option<&(Report, Duration)>,
    rows: usize,
) -> String {
    let heading = heading(report, proxies, earlier.is_some());
    let with_callers = |places| format!("{heading}\n{}", body(report, earlier, places));
    let spare = rows.saturating_sub(with_callers(0).lines().count());
    let fits = |places: &usize| {
        let lists = report
            .limits
            .iter()
            .flat_map(|limit| [&limit.tenants, &limit.callers]);
        lists.map(|list| list.len().min(*places)).sum::<usize>() <= spare
    };
    let places = (0..=MOST_CALLERS).rfind(fits).unwrap_or_default();
    let frame = with_callers(places);
    // The text came over the network, so it may hold control characters.
    frame.replace(
        |character: char| character.is_control() && character != '\n',
        "?",
    )
}

fn body(report: &Report, earlier: Option<&(Report, Duration)>, callers: usize) -> String {
    let seconds = earlier.map(|earlier| earlier.1.as_secs_f64());
    let mut table = Table::new(&COLUMNS);
    let mut remarks = String::new();
    let earlier_limits: HashMap<_, _> = (earlier.iter().flat_map(|earlier| &earlier.0.limits))
        .map(|limit| (&limit.name, limit))
        .collect();
    for limit in &report.limits {
        let before = earlier_limits.get(&limit.name);
        let name = marked_if_shadow(&limit.name, limit.shadow);
        table.row(row(
            name,
            limit.budget.as_ref(),
            &limit.traffic,
            before.map(|it| &it.traffic),
            seconds,
        ));
        for (name, caller) in nested(limit, callers) {
            let mut known = before
                .into_iter()
                .flat_map(|it| it.tenants.iter().chain(&it.callers));
            let before = known
                .find(|other| other.caller == caller.caller)
                .map(|it| &it.traffic);
            table.row(row(
                name,
                caller.budget.as_ref(),
                &caller.traffic,
                before,
                seconds,
            ));
        }
        if let state @ [_, ..] = &state(limit)[..] {
            remarks += &format!("{}: {}\n", limit.name, state.join("; "));
        }
    }
    let gap = if remarks.is_empty() { "" } else { "\n" };
    format!("{table}{gap}{remarks}")
}

fn heading(report: &Report, proxies: &[Proxy<'_>], has_rates: bool) -> String {
    let period = match (has_rates, proxies) {
        (true, _) => "rates per second",
        (false, [_]) => "totals since the proxy started",
        (false, _) => "totals since each proxy started",
    };
    let mut lines = format!("Policy {}: {period}\n", report.policy);
    for proxy in proxies {
        let state = match (&proxy.error, proxy.policy_hash) {
            (Some(error), _) => format!("is left out: {error}"),
            (None, hash) => format!("has policy hash {}", hash.unwrap_or("unknown")),
        };
        let is_degraded = proxies.len() > 1 && proxy.ledger_reachable == Some(false);
        let ledger = if is_degraded { ", and no ledger" } else { "" };
        lines += &format!("{} {state}{ledger}\n", proxy.report);
    }
    let hashes = BTreeSet::from_iter(proxies.iter().filter_map(|proxy| proxy.policy_hash));
    if hashes.len() > 1 {
        lines += "WARNING: the proxies run different policies\n";
    }
    let shown = proxies.iter().filter(|it| it.error.is_none()).count();
    lines.extend(report.fleet.as_ref().map(|it| fleet(it, shown)));
    lines
}

/// The table holds the traffic of the `shown` proxies alone, so the heading says how many there are.
fn fleet(fleet: &FleetReport, shown: usize) -> String {
    let proxies = count(fleet.proxies.into());
    let whose = match shown {
        1 => "this one's".into(),
        _ => format!("that of {shown}"),
    };
    let mut lines = if fleet.ledger_reachable {
        format!("Proxies in the fleet: {proxies}; the traffic below is {whose}\n")
    } else if fleet.ledger_incompatible {
        "DEGRADED: the ledger cannot read this proxy's calls; run the same release in both\n".into()
    } else {
        format!("DEGRADED: the ledger is unreachable. Proxies when last counted: {proxies}\n")
    };
    if !fleet.digests_agree {
        lines += "WARNING: the proxies differ in WEIR_DIGEST_KEY, so they share no budget by key\n";
    }
    lines
}

/// Indented names: each tenant with its callers under it, then the other callers.
fn nested(limit: &LimitReport, places: usize) -> Vec<(String, &CallerReport)> {
    let mut callers = most_notable(&limit.callers, places);
    let mut rows = Vec::new();
    for tenant in most_notable(&limit.tenants, places) {
        rows.push((format!("  {}", tenant.caller), tenant));
        let prefix = format!("{},", tenant.caller);
        let own = callers.extract_if(.., |caller| caller.caller.starts_with(&prefix));
        rows.extend(own.map(|caller| (format!("    {}", &caller.caller[prefix.len()..]), caller)));
    }
    rows.extend(
        callers
            .into_iter()
            .map(|caller| (format!("  {}", caller.caller), caller)),
    );
    rows
}

/// The heaviest, but with up to half the places for the most refused, in the report's order.
fn most_notable(callers: &[CallerReport], places: usize) -> Vec<&CallerReport> {
    let mut by_refusals: Vec<_> = (0..callers.len())
        .filter(|at| turned_away(&callers[*at].traffic) > 0)
        .collect();
    by_refusals.sort_by_key(|at| Reverse(turned_away(&callers[*at].traffic)));
    let mut chosen = BTreeSet::from_iter(by_refusals.into_iter().take(places / 2));
    for at in 0..callers.len() {
        if chosen.len() < places {
            chosen.insert(at);
        }
    }
    chosen.into_iter().map(|at| &callers[at]).collect()
}

fn turned_away(traffic: &Traffic) -> u64 {
    traffic.refused + traffic.would_refuse
}

fn row(
    name: String,
    budget: Option<&BudgetReport>,
    now: &Traffic,
    before: Option<&Traffic>,
    seconds: Option<f64>,
) -> [String; 7] {
    let figure = |of: fn(&Traffic) -> f64| match (seconds, before) {
        (None, _) => compact(of(now)),
        (Some(seconds), Some(before)) => compact((of(now) - of(before)).max(0.0) / seconds),
        (Some(_), None) => "-".to_owned(),
    };
    let name = match name.char_indices().nth(LONGEST_NAME) {
        Some((cut, _)) => format!("{}…", &name[..cut]),
        None => name,
    };
    [
        name,
        budget.map(gauge).unwrap_or_default(),
        figure(|traffic| traffic.requests as f64),
        figure(|traffic| turned_away(traffic) as f64),
        figure(|traffic| traffic.cost.total),
        match now.cost.stddev {
            ..0.005 => compact(now.cost.mean),
            deviation => format!("{}±{}", compact(now.cost.mean), compact(deviation)),
        },
        format!("{:.2}×", now.amplification.total),
    ]
}

/// In at most four characters, so that a frame fits 80 columns.
fn compact(value: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, unit) = units
        .into_iter()
        .find(|(size, _)| value >= size * 0.9995)
        .unwrap_or((1.0, ""));
    let places = match value / size {
        ..0.995 if unit.is_empty() => 2,
        ..9.95 => 1,
        _ => 0,
    };
    let digits = format!("{:.places$}", value / size);
    format!(
        "{}{unit}",
        digits.trim_end_matches(".00").trim_end_matches(".0")
    )
}

fn gauge(budget: &BudgetReport) -> String {
    let share = if budget.capacity > 0.0 {
        budget.used / budget.capacity
    } else {
        1.0
    };
    let filled = ((share * BAR as f64).round() as usize).min(BAR);
    let bar = "█".repeat(filled) + &"·".repeat(BAR - filled);
    format!(
        "{}/{} {bar}",
        compact(budget.used),
        compact(budget.capacity)
    )
}

/// What a limit's row has no column for, where there is anything to say.
fn state(limit: &LimitReport) -> Vec<String> {
    let Traffic { retries, cost, .. } = &limit.traffic;
    let queue = limit.queue.as_ref();
    let (lease_waits, degraded) =
        (limit.fleet.as_ref()).map_or((0, 0), |fleet| (fleet.lease_waits, fleet.degraded));
    let noun =
        |total, one: &str, many: &str| (total, if total == 1 { one } else { many }.to_owned());
    let deferred = limit.jobs.as_ref().map_or(0, |jobs| jobs.deferred);
    let stored = limit.jobs.as_ref().map(|jobs| jobs.stored);
    let jobs = stored.flatten().unwrap_or_default();
    let counts = [
        (limit.in_flight, "in flight".to_owned()),
        (limit.traffic.blocked, "refused by a block".to_owned()),
        queue.map_or_else(Default::default, |queue| {
            (queue.waiting, "waiting".to_owned())
        }),
        queue.map_or_else(Default::default, |queue| {
            (
                queue.admitted,
                format!("waited {} ms on average", number(queue.mean_wait_ms)),
            )
        }),
        queue.map_or_else(Default::default, |queue| {
            (queue.full, "found the queue full".to_owned())
        }),
        (deferred, "deferred".to_owned()),
        noun(jobs.waiting, "job waiting", "jobs waiting"),
        noun(jobs.running, "job running", "jobs running"),
        noun(jobs.failed, "job failed", "jobs failed"),
        (lease_waits, "waited for a lease".to_owned()),
        (degraded, "decided without the ledger".to_owned()),
        noun(retries.marked, "marked retry", "marked retries"),
        noun(retries.estimated, "estimated retry", "estimated retries"),
        (retries.early, "came back early".to_owned()),
        noun(cost.missing, "reply had no cost", "replies had no cost"),
        noun(limit.evictions, "key evicted", "keys evicted"),
        noun(
            limit.overflowed,
            "found no room for its key",
            "found no room for their key",
        ),
    ];
    let counts = counts
        .into_iter()
        .filter(|(total, _)| *total > 0)
        .map(|(total, what)| format!("{} {what}", count(total)));
    limit
        .budget
        .iter()
        .filter_map(|budget| budget.why.clone())
        .chain(counts)
        .chain((stored == Some(None)).then(|| "cannot defer: no ledger runs jobs".into()))
        .collect()
}
