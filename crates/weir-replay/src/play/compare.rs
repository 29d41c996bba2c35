//! Pairs each request's verdicts under two policies.

use std::collections::HashMap;

use super::callers::greatest;
use super::engine::Engine;
use crate::report::ChangedCaller;

const SHOWN: usize = 50;
const MAX_CALLERS: usize = 100_000;

#[derive(Default)]
pub struct Changes {
    /// Requests that only one policy has decided so far, and whom it refused.
    half_decided: HashMap<u64, Option<(usize, u64)>>,
    callers: HashMap<String, [u64; 2]>,
    /// Requests that only the first, and only the second, policy refused.
    pub totals: [u64; 2],
}

impl Changes {
    pub fn take_verdicts(&mut self, engines: [&mut Engine; 2]) {
        for side in 0..2 {
            while let Some(verdict) = engines[side].verdicts.pop() {
                let Some(other) = self.half_decided.remove(&verdict.id) else {
                    self.half_decided.insert(verdict.id, verdict.refused_by);
                    continue;
                };
                let (refuser, (limit, digest)) = match (verdict.refused_by, other) {
                    (Some(by), None) => (side, by),
                    (None, Some(by)) => (1 - side, by),
                    _ => continue,
                };
                self.totals[refuser] += 1;
                if let Some(caller) = engines[refuser].counters.limits[limit].callers.get(digest) {
                    self.count(&caller.label, refuser);
                }
            }
        }
    }

    fn count(&mut self, caller: &str, refuser: usize) {
        if self.callers.len() < MAX_CALLERS && !self.callers.contains_key(caller) {
            self.callers.insert(caller.to_owned(), [0; 2]);
        }
        if let Some(counts) = self.callers.get_mut(caller) {
            counts[refuser] += 1;
        }
    }

    pub fn most_changed(&self) -> Vec<ChangedCaller> {
        let ranked = self
            .callers
            .iter()
            .map(|(caller, counts)| ((counts[0] + counts[1]) as f64, caller.as_str(), counts));
        let shown = greatest(SHOWN, ranked).map(|(caller, &[newly_admitted, newly_refused])| {
            ChangedCaller {
                caller: caller.to_owned(),
                newly_refused,
                newly_admitted,
            }
        });
        shown.collect()
    }
}
