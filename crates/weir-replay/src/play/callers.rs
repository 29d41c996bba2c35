//! What each caller of one limit did, in bounded memory.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

use weir_policy::{Amount, Span};

use super::names::readable;
use crate::read::time;
use crate::report::ReplayedCaller;

const HEAVIEST_SHOWN: usize = 20;
/// Past this many, the least refused callers are forgotten too.
pub const MAX_REFUSED: usize = 200_000;

pub type DigestMap<T> = HashMap<u64, T, BuildHasherDefault<Unhashed>>;
pub type DigestSet = HashSet<u64, BuildHasherDefault<Unhashed>>;

#[derive(Default)]
pub struct Caller {
    /// As an access log has it.
    pub label: Box<str>,
    pub requests: u64,
    pub refused: u64,
    pub peak: Amount,
    first_refused: Span,
    last_refused: Span,
    ended: u64,
    cost: f64,
    /// Of the costs' distances from their mean, by Welford's method.
    squares: f64,
}

impl Caller {
    pub fn charge(&mut self, cost: f64) {
        let before = self.mean();
        self.ended += 1;
        self.cost += cost;
        self.squares += (cost - before) * (cost - self.mean());
    }

    fn mean(&self) -> f64 {
        self.cost / self.ended.max(1) as f64
    }

    fn report(&self) -> ReplayedCaller {
        let refused_at = |at| (self.refused > 0).then(|| time::show(at));
        let rounded = |value: f64| (value * 1e6).round() / 1e6;
        ReplayedCaller {
            caller: readable(&self.label),
            requests: self.requests,
            refused: self.refused,
            cost: rounded(self.cost),
            cost_per_request: rounded(self.mean()),
            cost_deviation: rounded((self.squares.max(0.0) / self.ended.max(1) as f64).sqrt()),
            peak: self.peak.as_f64(),
            first_refused: refused_at(self.first_refused),
            last_refused: refused_at(self.last_refused),
        }
    }
}

/// A hasher that passes digests through, since they are hashes already.
#[derive(Default)]
pub struct Unhashed(u64);

impl Hasher for Unhashed {
    /// The table wants the top bits filled, and some digests leave them clear.
    fn finish(&self) -> u64 {
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes
            .iter()
            .fold(self.0, |hash, byte| hash << 8 | u64::from(*byte));
    }

    fn write_u64(&mut self, digest: u64) {
        self.0 = digest;
    }
}

/// Counts distinct digests: all of them at first, then a sample that is halved as often as needed.
#[derive(Default)]
struct Distinct {
    sample: DigestSet,
    halvings: u32,
}

impl Distinct {
    fn add(&mut self, digest: u64, capacity: usize) {
        // Middle bits, since the table uses those at both ends.
        let is_sampled = |digest: u64, halvings| (digest >> 28).trailing_zeros() >= halvings;
        if is_sampled(digest, self.halvings)
            && self.sample.insert(digest)
            && self.sample.len() > capacity
        {
            self.halvings += 1;
            self.sample = self
                .sample
                .iter()
                .copied()
                .filter(|digest| is_sampled(*digest, self.halvings))
                .collect();
        }
    }

    fn count(&self) -> u64 {
        (self.sample.len() as u64) << self.halvings
    }
}

#[derive(Default)]
pub struct Callers {
    rows: Vec<(u64, Caller)>,
    index: DigestMap<u32>,
    capacity: usize,
    /// The number of rows at which the lightest are next forgotten.
    full_at: usize,
    all: Distinct,
    refused: Distinct,
    /// Whether light callers were dropped to make room.
    pub forgot: bool,
}

impl Callers {
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            capacity,
            full_at: capacity,
            ..Self::default()
        }
    }

    /// Counts an attempt by this caller.
    #[inline]
    pub fn count(
        &mut self,
        digest: u64,
        refused_at: Option<Span>,
        label: impl FnOnce() -> String,
    ) -> &mut Caller {
        let row = match self.index.get(&digest) {
            Some(row) => *row as usize,
            None => self.add(digest, label()),
        };
        let caller = &mut self.rows[row].1;
        caller.requests += 1;
        if let Some(at) = refused_at {
            if caller.refused == 0 {
                caller.first_refused = at;
                self.refused.add(digest, MAX_REFUSED);
            }
            caller.refused += 1;
            caller.last_refused = at;
        }
        caller
    }

    fn add(&mut self, digest: u64, label: String) -> usize {
        if self.rows.len() == self.full_at {
            self.forget_lightest();
        }
        self.all.add(digest, self.full_at);
        let label = if label.is_empty() {
            "all".into()
        } else {
            label.into()
        };
        self.index.insert(digest, self.rows.len() as u32);
        self.rows.push((
            digest,
            Caller {
                label,
                ..Caller::default()
            },
        ));
        self.rows.len() - 1
    }

    /// Keeps the refused, and the heaviest of the rest up to a quarter of its capacity.
    fn forget_lightest(&mut self) {
        let refused = self
            .iter()
            .filter(|caller| caller.refused > 0)
            .count()
            .min(MAX_REFUSED);
        let kept = refused + self.capacity / 4;
        self.full_at = (kept + kept / 2).max(self.capacity);
        if kept >= self.rows.len() {
            return;
        }
        // Floats that are not negative sort as their bits do.
        let rank = |(_, caller): &(u64, Caller)| Reverse((caller.refused, caller.cost.to_bits()));
        self.rows.select_nth_unstable_by_key(kept, rank);
        self.rows.truncate(kept);
        self.index.clear();
        self.index.extend(
            self.rows
                .iter()
                .zip(0..)
                .map(|((digest, _), row)| (*digest, row)),
        );
        self.forgot = true;
    }

    /// Brings these callers into the processor's cache. The reads do not wait for one another.
    pub fn prefetch<'a>(wanted: impl Iterator<Item = (&'a Self, u64)>) {
        let find =
            |(callers, digest): (&'a Self, u64)| Some((callers, *callers.index.get(&digest)?));
        let rows = Vec::from_iter(wanted.filter_map(find));
        let touch = |(callers, row): (&Self, u32)| {
            let (digest, caller) = &callers.rows[row as usize];
            digest ^ caller.requests ^ caller.squares.to_bits()
        };
        std::hint::black_box(rows.into_iter().map(touch).fold(0, |a, b| a ^ b));
    }

    #[inline]
    pub fn get(&mut self, digest: u64) -> Option<&mut Caller> {
        Some(&mut self.rows[*self.index.get(&digest)? as usize].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Caller> {
        self.rows.iter().map(|(_, caller)| caller)
    }

    /// How many there were, and how many of them were refused.
    pub fn counts(&self) -> (u64, u64) {
        (self.all.count(), self.refused.count().min(self.all.count()))
    }

    pub fn most_refused(&self) -> Vec<ReplayedCaller> {
        self.top(usize::MAX, |caller| caller.refused)
    }

    pub fn heaviest(&self) -> Vec<ReplayedCaller> {
        self.top(HEAVIEST_SHOWN, |caller| caller.cost.to_bits())
    }

    /// Those with the greatest measure above zero. Equals go by name.
    fn top(&self, most: usize, measure: fn(&Caller) -> u64) -> Vec<ReplayedCaller> {
        let mut ranked = Vec::from_iter(self.iter().filter(|caller| measure(caller) > 0));
        let order = |a: &&Caller, b: &&Caller| {
            measure(b)
                .cmp(&measure(a))
                .then_with(|| a.label.cmp(&b.label))
        };
        if ranked.len() > most {
            ranked.select_nth_unstable_by(most, order);
            ranked.truncate(most);
        }
        ranked.sort_unstable_by(order);
        ranked.into_iter().map(Caller::report).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_callers_keeps_the_notable_ones_and_a_fair_count() {
        let (mut callers, mut rng) = (Callers::with_capacity(2_000), weir_sim::Rng::new(1));
        callers.count(1, Some(Span::SECOND), || "refused".into());
        callers.count(2, None, || "heavy".into()).charge(9.0);
        for _ in 0..100_000 {
            callers
                .count(rng.bits(), None, || "light".into())
                .charge(1.0);
        }
        assert!(callers.forgot && callers.rows.len() <= 2_000);
        assert_eq!(callers.most_refused()[0].caller, "refused");
        assert_eq!(callers.heaviest()[0].caller, "heavy");
        assert!(callers.counts().0.abs_diff(100_000) < 10_000);
    }
}
