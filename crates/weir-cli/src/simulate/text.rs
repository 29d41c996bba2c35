//! A run's summary, as tables for a terminal.

use weir_sim::outcome::{CallerView, Latency, LedgerSummary, Outcome, PeakInSpan, Summary};

use crate::output;
use crate::table::{Table, count, marked_if_shadow, number, share};

pub fn warn(outcome: &Outcome) {
    for warning in &outcome.warnings {
        output::note(format_args!("warning: {warning}"));
    }
}

pub fn summary(outcome: &Outcome) -> String {
    let Summary {
        callers,
        limiter,
        service,
        groups,
        limits,
        ledger,
        jobs,
    } = &outcome.summary;
    let mut load = Table::new(&["Load", "Total", "Per second", ""]);
    let mut row = |name: &str, total: u64, remark: String| {
        load.row([
            name.to_owned(),
            count(total),
            number(total as f64 / outcome.duration),
            remark,
        ]);
    };
    let of_demand = |part| format!("{} of demand", share(part, callers.requests));
    // A request that the end of the run cut short was neither served nor given up.
    let finished = callers.served + callers.gave_up;
    let of_finished = |part| format!("{} of finished", share(part, finished));
    let of_offered = |part| format!("{} of offered", share(part, callers.attempts));
    row("Original demand", callers.requests, String::new());
    row(
        "Offered load",
        callers.attempts,
        format!("{:.2} × demand", callers.amplification),
    );
    row("Admitted", limiter.admitted, of_offered(limiter.admitted));
    row("Refused", limiter.refused, of_offered(limiter.refused));
    let setbacks = [
        ("Held in a queue", limiter.held),
        ("Deferred", jobs.map_or(0, |jobs| jobs.deferred)),
        ("Failed as jobs", jobs.map_or(0, |jobs| jobs.failed)),
        ("Limited upstream", service.limited),
        ("Failed upstream", service.failed),
        ("Timed out", callers.timed_out),
        ("Wasted replies", service.wasted),
    ];
    for (name, total) in setbacks.into_iter().filter(|(_, total)| *total > 0) {
        row(name, total, of_offered(total));
    }
    if let Some(jobs) = jobs {
        row("Polls for jobs", jobs.polls, String::new());
    }
    if callers.throttled > 0 {
        row("Self-throttled", callers.throttled, String::new());
    }
    row("Served", callers.served, of_finished(callers.served));
    row("Gave up", callers.gave_up, of_finished(callers.gave_up));
    row(
        "Unfinished",
        callers.unfinished,
        of_demand(callers.unfinished),
    );

    if let Some(PeakInSpan { seconds, admitted }) = limiter.peak_in_span {
        let name = format!("Most admitted in {seconds} s");
        load.row([
            name,
            count(admitted),
            number(admitted as f64 / seconds),
            String::new(),
        ]);
    }

    let mut latencies = Table::new(&["Latency (ms)", "Mean", "p50", "p90", "p99", "Max"]);
    let views = [
        ("As callers see it", &callers.latency),
        ("As the service sees it", &service.latency),
        ("Waiting in Weir", &limiter.wait),
    ];
    for (name, latency) in views {
        if let Some(Latency {
            mean,
            p50,
            p90,
            p99,
            max,
        }) = *latency
        {
            latencies.row(
                [name.to_owned()]
                    .into_iter()
                    .chain([mean, p50, p90, p99, max].map(number)),
            );
        }
    }

    let mut upstream = Table::new(&["Service", "Mean in flight", "Peak", "Pool busy", "Cost"]);
    upstream.row([
        "upstream".to_owned(),
        number(service.mean_in_flight),
        count(service.peak_in_flight),
        service
            .utilisation
            .map_or("-".to_owned(), |busy| format!("{:.1}%", 100.0 * busy)),
        number(service.cost),
    ]);

    let mut by_group = Table::new(&[
        "Group",
        "Requests",
        "Attempts",
        "Refused",
        "Served",
        "Cost",
        "Per request",
    ]);
    for group in groups {
        let CallerView {
            requests,
            attempts,
            served,
            gave_up,
            ..
        } = group.callers;
        let each = group.cost_per_request.as_ref();
        by_group.row([
            group.name.clone(),
            count(requests),
            count(attempts),
            count(group.refused),
            share(served, served + gave_up),
            number(group.cost),
            each.map_or("-".to_owned(), |it| {
                format!("{} ± {}", number(it.mean), number(it.deviation))
            }),
        ]);
    }

    let mut by_limit = Table::new(&["Limit", "Kind", "Admitted", "Refused"]);
    for limit in limits {
        by_limit.row([
            limit.name.clone(),
            marked_if_shadow(&limit.kind, limit.shadow),
            count(limit.admitted),
            count(limit.refused),
        ]);
    }

    let mut traffic = Table::new(&["Ledger", "Total", "Per second"]);
    if let Some(LedgerSummary {
        calls,
        updates,
        lost,
    }) = *ledger
    {
        for (name, total) in [
            ("Calls", calls),
            ("Updates", updates),
            ("Messages lost", lost),
        ] {
            traffic.row([
                name.to_owned(),
                count(total),
                number(total as f64 / outcome.duration),
            ]);
        }
    }

    let tables = [load, latencies, upstream, by_group, by_limit, traffic];
    let shown = tables.iter().filter(|table| !table.is_empty());
    shown.map(Table::to_string).collect::<Vec<_>>().join("\n")
}
