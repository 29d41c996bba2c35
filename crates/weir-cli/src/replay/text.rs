//! A replay's report, as tables for a terminal.

use weir_policy::Span;
use weir_replay::Report;
use weir_replay::report::{Comparison, ReplayTimeline, ReplayedLimit};

use crate::table::{Table, count, marked_if_shadow, number, share, sparkline};

const CALLERS_SHOWN: usize = 10;
const CHART_WIDTH: usize = 60;

pub fn report(report: &Report) -> String {
    let Report {
        requests,
        admitted,
        refused,
        attempts,
        start,
        end,
        ..
    } = report;
    let mut text = format!(
        "{} requests, {} to {}\n",
        count(*requests),
        whole_seconds(start),
        whole_seconds(end)
    );
    text.extend(report.caveat.iter().map(|caveat| format!("{caveat}.\n")));
    if is_replayed(&report.limits) {
        text += &format!(
            "{} admitted, {} refused ({})\n",
            count(*admitted),
            count(*refused),
            share(*refused, *requests)
        );
    }
    if attempts > requests {
        let amplification = *attempts as f64 / *requests as f64;
        text += &format!(
            "{} attempts with retries, {amplification:.2} × demand\n",
            count(*attempts)
        );
    }
    let mut sections = vec![text];
    sections.extend(is_replayed(&report.limits).then(|| chart(&report.timeline)));
    sections.push(limits(&report.limits));
    sections.extend(
        report
            .limits
            .iter()
            .filter(|limit| limit.requests > 0)
            .map(detail),
    );
    sections.extend(report.comparison.iter().map(comparison));
    let formats: Vec<_> = report.formats.iter().map(|format| format.name()).collect();
    let writers = match &report.producers[..] {
        [] => String::new(),
        producers => format!(" from {}", producers.join(" and ")),
    };
    let read_as = format!(
        "Read as {}{writers}: {}.\n",
        formats.join(" and "),
        report.sources.join(", ")
    );
    sections.push(read_as + &String::from_iter(warnings(report).map(|warning| warning + "\n")));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// Whether the totals mean anything.
pub fn is_replayed(limits: &[ReplayedLimit]) -> bool {
    limits.is_empty() || limits.iter().any(|limit| limit.lacks.is_empty())
}

pub fn warnings(report: &Report) -> impl Iterator<Item = String> {
    let compared = report
        .comparison
        .iter()
        .flat_map(|comparison| &comparison.limits);
    let lacks = report.limits.iter().chain(compared).flat_map(|limit| {
        limit
            .lacks
            .iter()
            .map(|lack| format!("`{}` was not replayed: {lack}.", limit.name))
    });
    let skipped = (!report.unreadable.is_empty()).then(|| {
        let first = report.unreadable.iter().map(|line| format!("\n  {line}"));
        let counts = [
            (report.skipped, "Requests skipped"),
            (report.damaged, "Requests with a value that cannot be read"),
        ];
        let counts = counts
            .into_iter()
            .filter(|(it, _)| *it > 0)
            .map(|(it, what)| format!("{what}: {}", count(it)));
        Vec::from_iter(counts).join(". ") + &String::from_iter(first)
    });
    lacks.chain(report.notes.iter().cloned()).chain(skipped)
}

/// Without its fraction.
fn whole_seconds(time: &str) -> String {
    time.split_once('.')
        .map_or(time.to_owned(), |(whole, _)| format!("{whole}Z"))
}

fn chart(timeline: &ReplayTimeline) -> String {
    let steps = timeline.attempts.len().div_ceil(CHART_WIDTH).max(1);
    let columns = |series: &[u64]| {
        Vec::from_iter(series.chunks(steps).map(|chunk| chunk.iter().sum::<u64>()))
    };
    let (offered, refused) = (columns(&timeline.attempts), columns(&timeline.refused));
    let most = offered.iter().copied().max().unwrap_or_default();
    format!(
        "Offered |{}|\nRefused |{}|\n         A column is {}; the tallest is {}.\n",
        sparkline(offered.into_iter(), most),
        sparkline(refused.into_iter(), most),
        Span::millis(timeline.step_ms * steps as u64),
        count(most),
    )
}

fn limits(limits: &[ReplayedLimit]) -> String {
    let mut table = Table::new(&[
        "Limit",
        "Requests",
        "Refused",
        "Callers",
        "Refused callers",
        "Cost",
        "Peak use",
    ]);
    for limit in limits.iter().filter(|limit| limit.lacks.is_empty()) {
        table.row([
            marked_if_shadow(&limit.name, limit.shadow),
            count(limit.requests),
            count(limit.refused),
            count(limit.callers),
            count(limit.refused_callers),
            number(limit.cost),
            limit.peak.as_ref().map_or("-".to_owned(), |peak| {
                format!("{} of {}", number(peak.used), number(peak.limit))
            }),
        ]);
    }
    if table.is_empty() {
        String::new()
    } else {
        table.to_string()
    }
}

fn detail(limit: &ReplayedLimit) -> String {
    let mut text = format!("{}: {}\n", limit.name, limit.terms);
    if let Some(peak) = &limit.peak {
        text += &format!(
            "Fullest at {}, for {}.\n",
            whole_seconds(&peak.at),
            peak.caller
        );
    }
    if limit.held > 0 {
        text += &format!("{} admitted after waiting.\n", count(limit.held));
    }
    let mut refused = Table::new(&["Most refused", "Requests", "Refused", "First", "Last"]);
    for caller in limit.most_refused.iter().take(CALLERS_SHOWN) {
        let [first, last] = [&caller.first_refused, &caller.last_refused]
            .map(|at| whole_seconds(at.as_deref().unwrap_or("-")));
        refused.row([
            caller.caller.clone(),
            count(caller.requests),
            count(caller.refused),
            first,
            last,
        ]);
    }
    let mut heaviest = Table::new(&[
        "Heaviest",
        "Requests",
        "Cost",
        "Per request",
        "Deviation",
        "Peak use",
    ]);
    for caller in limit.heaviest.iter().take(CALLERS_SHOWN) {
        let figures = [caller.cost, caller.cost_per_request, caller.cost_deviation].map(number);
        // A caller who shares a budget has no peak of its own.
        let peak = if caller.peak > 0.0 {
            number(caller.peak)
        } else {
            "-".to_owned()
        };
        heaviest.row(
            [caller.caller.clone(), count(caller.requests)]
                .into_iter()
                .chain(figures)
                .chain([peak]),
        );
    }
    // Where every request costs 1, the heaviest are the most refused again.
    let tells_more = (refused.is_empty() && limit.callers > 1)
        || limit
            .heaviest
            .iter()
            .any(|caller| caller.cost_per_request != 1.0);
    if !refused.is_empty() {
        text += &refused.to_string();
    }
    if let more @ 1.. = limit.refused_callers.saturating_sub(CALLERS_SHOWN as u64) {
        text += &format!("and {} more; --csv lists them all\n", count(more));
    }
    if tells_more && !heaviest.is_empty() {
        text += &heaviest.to_string();
    }
    text
}

fn comparison(comparison: &Comparison) -> String {
    let Comparison {
        admitted,
        refused,
        newly_refused,
        newly_admitted,
        callers,
        ..
    } = comparison;
    let [admitted, refused, newly_refused, newly_admitted] =
        [admitted, refused, newly_refused, newly_admitted].map(|total| count(*total));
    let caveat = String::from_iter(
        comparison
            .caveat
            .iter()
            .map(|caveat| format!("{caveat}.\n")),
    );
    if !is_replayed(&comparison.limits) {
        return format!("Under the second policy: {caveat}");
    }
    let mut text = format!(
        "Under the second policy: {admitted} admitted, {refused} refused\n\
         {newly_refused} newly refused, {newly_admitted} newly admitted\n{caveat}{}",
        limits(&comparison.limits)
    );
    let mut table = Table::new(&["Most changed", "Newly refused", "Newly admitted"]);
    for caller in callers.iter().take(2 * CALLERS_SHOWN) {
        table.row([
            caller.caller.clone(),
            count(caller.newly_refused),
            count(caller.newly_admitted),
        ]);
    }
    if !table.is_empty() {
        text += &format!("\n{table}");
    }
    if let more @ 1.. = callers.len().saturating_sub(2 * CALLERS_SHOWN) {
        text += &format!("and {} more; --json lists them all\n", count(more as u64));
    }
    text
}
