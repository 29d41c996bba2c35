//! Notes on what the log lacks that a proxy would have known.

use weir_policy::Policy;

use super::callers::Callers;
use crate::log::Contents;
use crate::slots::Role;

pub fn on_log(log: &Contents, policy: &Policy) -> Vec<String> {
    let summary = &log.summary;
    let mut notes = Vec::new();
    if summary.assumed_utc {
        notes.push(
            "The times state no zone, and were read as UTC. Pass --zone if they are not."
                .to_owned(),
        );
    }
    if !summary.has_fractions
        && policy
            .limits
            .iter()
            .any(|limit| limit.kind.traits().needs_subsecond_times)
    {
        notes.push("The times are whole seconds, so each second's requests arrive at once. That overstates bursts.".to_owned());
    }
    for (slot, seen) in log.slots.iter().zip(&summary.slots) {
        let missing = summary.requests - seen.filled;
        let consequence = match slot.role {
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

pub fn on_callers(policy: &Policy, limit: usize, callers: &Callers) -> Vec<String> {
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
    if callers.forgot {
        notes.push(format!(
            "`{}` has too many callers to follow. Its counts of callers are estimates, and a caller's own figures may be low.",
            limit.name
        ));
    }
    notes
}
