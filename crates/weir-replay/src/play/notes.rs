//! Notes on what the log lacks that a proxy would have known.

use weir_policy::Policy;
use weir_yaml::quote;

use super::callers::MAX_REFUSED;
use super::counters::LimitCounters;
use crate::log::Contents;
use crate::slots::Role;

pub fn on_log(log: &Contents) -> Vec<String> {
    let summary = &log.summary;
    let mut notes = Vec::new();
    if summary.assumed_utc {
        notes.push(
            "The times state no zone, and were read as UTC. Pass --zone if they are not."
                .to_owned(),
        );
    }
    if let Some(tick) = summary.spread_over {
        let unit = [(1, "second"), (60, "minute"), (3_600, "hour")]
            .into_iter()
            .find(|it| it.0 == tick.ceil_secs());
        let unit = unit.map_or("day", |(_, unit)| unit);
        notes.push(format!("The times are in whole {unit}s, so each {unit}'s requests were spread evenly over it. Real bursts may be sharper."));
    }
    match summary.other_lines {
        0 => {}
        1 => notes.push("1 line is not a request, and was passed over.".to_owned()),
        lines => notes.push(format!(
            "{lines} lines are not requests, and were passed over."
        )),
    }
    if summary.sources.len() > 1 {
        let sources = summary
            .sources
            .iter()
            .map(|(name, requests)| format!("{} ({requests})", quote(name)));
        notes.push(format!(
            "The requests are from {}. If one is behind another, a request counts twice; keep only the first's lines.",
            Vec::from_iter(sources).join(", ")
        ));
    }
    for (slot, seen) in log.slots.iter().zip(&summary.slots) {
        let missing = summary.requests - seen.filled;
        let consequence = match slot.role {
            _ if slot.is_optional && slot.role != Role::Duration => continue,
            Role::Cost(_) => "they were charged as replies with no cost are",
            Role::Duration => "they ended at once",
            Role::Status => "they were taken for callers who hung up",
            Role::Method | Role::Path | Role::Host => "they fit no match on it",
            _ => continue,
        };
        if missing > 0 && seen.filled > 0 {
            notes.push(format!(
                "{missing} of {} requests have no `{}`; {consequence}.",
                summary.requests,
                slot.name()
            ));
        }
    }
    notes
}

pub fn on_callers(policy: &Policy, limit: usize, counters: &LimitCounters) -> Vec<String> {
    let callers = &counters.budgets;
    let limit = &policy.limits[limit];
    let mut notes = Vec::new();
    let requests: u64 = callers.iter().map(|caller| caller.requests).sum();
    for key in limit.per.iter().map(|id| &policy.keys[id.0].name) {
        let absent = format!("{key}:-");
        let without = callers
            .iter()
            .filter(|caller| caller.label.split(',').any(|part| part == absent));
        let missing: u64 = without.map(|caller| caller.requests).sum();
        if missing > 0 {
            let share = if missing == requests {
                "all".to_owned()
            } else {
                format!("{missing} of")
            };
            notes.push(format!(
                "In `{}`, {share} its requests had no `{key}`, and shared one budget.",
                limit.name
            ));
        }
    }
    if counters.callers().forgot {
        notes.push(format!(
            "`{}` has too many callers to follow. Its count of callers is an estimate, and a caller's requests may be undercounted.",
            limit.name
        ));
    }
    if counters.callers().forgot && counters.callers().counts().1 > MAX_REFUSED as u64 {
        notes.push(format!(
            "`{}` refuses over {MAX_REFUSED} callers, and the least refused are not listed.",
            limit.name
        ));
    }
    notes
}
