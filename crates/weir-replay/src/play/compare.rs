//! Pairs each request's verdicts under two policies.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::callers::MAX_REFUSED;
use super::engine::FinalVerdict;
use super::names::readable;
use crate::report::ChangedCaller;

#[derive(Default)]
pub struct Changes {
    /// Requests that only one policy has decided so far, and whom it refused.
    half_decided: HashMap<u64, Option<String>>,
    callers: HashMap<String, [u64; 2]>,
    /// Requests that only the first, and only the second, policy refused.
    pub totals: [u64; 2],
    /// Whether more callers changed than are kept.
    pub is_cut_short: bool,
}

impl Changes {
    /// `side` is 0 for the first policy, and 1 for the second.
    pub fn take(&mut self, side: usize, verdict: FinalVerdict) {
        let Some(other) = self.half_decided.remove(&verdict.id) else {
            self.half_decided.insert(verdict.id, verdict.refused);
            return;
        };
        let (refuser, caller) = match (verdict.refused, other) {
            (Some(caller), None) => (side, caller),
            (None, Some(caller)) => (1 - side, caller),
            _ => return,
        };
        self.totals[refuser] += 1;
        if self.callers.len() < MAX_REFUSED || self.callers.contains_key(&caller) {
            self.callers.entry(caller).or_default()[refuser] += 1;
        } else {
            self.is_cut_short = true;
        }
    }

    /// The most changed are first.
    pub fn callers(&self) -> Vec<ChangedCaller> {
        let mut callers = Vec::from_iter(&self.callers);
        callers.sort_unstable_by_key(|(caller, counts)| (Reverse(counts[0] + counts[1]), *caller));
        let callers = callers
            .into_iter()
            .map(|(caller, &[newly_admitted, newly_refused])| ChangedCaller {
                caller: readable(caller),
                newly_refused,
                newly_admitted,
            });
        callers.collect()
    }
}
