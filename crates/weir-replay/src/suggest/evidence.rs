//! The comments that say why each limit is proposed, and whom it would stop.

use std::collections::HashSet;
use std::fmt::Write;

use weir_policy::{Amount, Span};

use super::paths::{PathStats, Paths, Weight};
use super::peaks::quantile;
use super::traffic::Traffic;
use crate::report::{ReplayedLimit, Report};

const QUANTILES: [f64; 4] = [0.5, 0.9, 0.99, 1.0];
const CALLERS_SHOWN: usize = 20;

/// `table` has the callers' sorted peaks in each window.
pub fn overall(traffic: &Traffic, report: &Report, table: &[(Span, Vec<Amount>)]) -> String {
    let unit = traffic.names.cost.as_deref().unwrap_or("requests");
    if traffic.per().is_none() {
        let mut text = "\nThe log names no callers (see --key), so this is one budget that just holds its busiest time.\n".to_owned();
        for (window, peaks) in table {
            _ = writeln!(
                text,
                "  The most {unit} in any {window}: {}",
                quantile(peaks, 1.0)
            );
        }
        return text;
    }
    let enforced = report.limits.iter().filter(|limit| !limit.shadow);
    let touched = HashSet::<_>::from_iter(
        enforced
            .flat_map(|limit| &limit.most_refused)
            .map(|it| &it.caller),
    );
    let callers = table[0].1.len();
    let untouched = callers
        - touched
            .len()
            .max(report.limits[0].refused_callers as usize)
            .min(callers);
    let mut text = format!(
        "\nReplayed, it leaves {untouched} of {callers} callers ({}%) untouched and refuses {} requests.\n\n\
         The most {unit} of one caller in any window:\n  {:>8} {:>10} {:>10} {:>10} {:>10}\n",
        (1000 * untouched as u64 / callers as u64) as f64 / 10.0,
        report.refused,
        "window",
        "median",
        "90%",
        "99%",
        "busiest"
    );
    for (window, peaks) in table {
        let [median, p90, p99, most] = QUANTILES.map(|share| quantile(peaks, share));
        _ = writeln!(
            text,
            "  {window:>8} {median:>10} {p90:>10} {p99:>10} {most:>10}"
        );
    }
    if report.limits[0].refused > 0 {
        text += &format!("\n{}", stopped(&report.limits[0]));
    }
    text + "\nAdd `shadow: true` to watch it on live traffic before it refuses anyone.\n"
}

fn stopped(limit: &ReplayedLimit) -> String {
    let mut text = "It would stop:\n".to_owned();
    for it in limit.most_refused.iter().take(CALLERS_SHOWN) {
        _ = writeln!(
            text,
            "  {}: {} of {} requests",
            it.caller, it.refused, it.requests
        );
    }
    if let more @ 1.. = limit.refused_callers.saturating_sub(CALLERS_SHOWN as u64) {
        _ = writeln!(text, "  and {more} more, whom `weir replay --csv` lists");
    }
    text
}

/// Of a limit for some paths.
pub fn outcome(limit: &ReplayedLimit) -> String {
    match (limit.refused, limit.shadow) {
        (0, _) => "It refuses nobody in this log.\n".to_owned(),
        (_, false) => stopped(limit),
        (_, true) => {
            stopped(limit)
                + "That is more callers than --untouched allows, so it is a shadow. Remove `shadow` to enforce it.\n"
        }
    }
}

fn spread(what: &str, peaks: &[Amount], window: Span) -> String {
    let [median, most] = [0.5, 1.0].map(|share| quantile(peaks, share));
    format!(
        "The most {what} in any {window}: {median} for the median of its {} callers, {most} for the busiest.\n",
        peaks.len()
    )
}

pub fn login(path: &str, stats: &PathStats, peaks: &[Amount], window: Span) -> String {
    let PathStats {
        posts, failures, ..
    } = stats;
    match failures {
        0 => {
            format!(
                "POST {path} looks like a login. None of its {posts} attempts got 401 or 403, so all count.\n"
            ) + &spread("attempts", peaks, window)
        }
        _ => {
            format!(
                "POST {path} looks like a login: {failures} of its {posts} attempts got 401 or 403.\n"
            ) + &spread("failures", peaks, window)
        }
    }
}

pub fn costly(
    traffic: &Traffic,
    path: &str,
    stats: &PathStats,
    paths: &Paths<'_>,
    peaks: &[Amount],
    window: Span,
) -> String {
    let (what, unit, scale) = match paths.weight {
        Weight::Cost => (
            "cost",
            traffic.names.cost.as_deref().unwrap_or_default(),
            1.0,
        ),
        Weight::Duration => ("time", "ms", 1e3),
        Weight::Bytes => ("bytes sent", "kB", 1e3),
    };
    let [mean, typical] =
        [stats.mean(), paths.typical()].map(|mean| (mean / scale * 10.0).round() / 10.0);
    format!(
        "{path} is costly: {:.1}% of the requests and {:.0}% of the {what}, at {mean} {unit} each against a typical {typical}.\n",
        100.0 * stats.requests as f64 / traffic.log.requests() as f64,
        100.0 * stats.total / paths.total(),
    ) + &spread("requests", peaks, window)
}
