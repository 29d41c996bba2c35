//! How low a bucket has been. Time cannot have repaid more of a reservation than the bucket has
//! fallen since, so a refund up to its lowest level is safe however late it comes.

use serde::{Deserialize, Serialize};
use weir_core::Instant;
use weir_policy::Amount;

const MOST_LOWS: usize = 12;

/// Each is the lowest level since any time up to its own. Oldest, and so lowest, first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Lows(Vec<(Instant, Amount)>);

impl Lows {
    /// Comes before every rise of the level.
    pub fn note(&mut self, now: Instant, level: Amount) {
        self.0.retain(|low| low.1 < level);
        self.0.push((now, level));
        if self.0.len() > MOST_LOWS {
            // Recent times are asked about most, so old ones are merged first.
            let gap = |pair: &[(Instant, Amount)]| {
                (pair[1].0 - pair[0].0).0 as f32 / (now - pair[0].0).0.max(1) as f32
            };
            let gaps = self.0.windows(2).map(gap).enumerate();
            if let Some((first, _)) = gaps.min_by(|a, b| a.1.total_cmp(&b.1)) {
                self.0[first].0 = self.0.remove(first + 1).0;
            }
        }
    }

    pub fn since(&self, time: Instant) -> Option<Amount> {
        self.0.iter().find(|low| low.0 >= time).map(|low| low.1)
    }

    /// The level has been lower by this much ever since then.
    pub fn refund(&mut self, time: Instant, amount: Amount) {
        let mut lowest = Amount(u64::MAX);
        for low in self.0.iter_mut().rev() {
            lowest = lowest.min(if low.0 >= time { low.1 - amount } else { low.1 });
            low.1 = lowest;
        }
    }
}
