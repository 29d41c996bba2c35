//! Which of a limit's overrides a request falls under.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use weir_policy::{KeyId, Limit, Match, Override, Strictness, TextPattern};

use super::{Facts, Reading};
use crate::request::Request;

/// A long list of overrides is nearly always one per customer: those are found by their key's value.
#[derive(Default)]
pub(crate) struct OverrideIndex {
    /// The first override for each value.
    by_value: Vec<(KeyId, FxHashMap<Vec<u8>, usize>)>,
    /// Those that must be tried in turn.
    others: Vec<usize>,
}

impl OverrideIndex {
    pub fn new(overrides: &[Override]) -> Self {
        let mut index = Self::default();
        for (position, Override { matches, .. }) in overrides.iter().enumerate() {
            let Some((key, values)) = sole_key(matches) else {
                index.others.push(position);
                continue;
            };
            let known = index.by_value.iter().position(|table| table.0 == key);
            let table = known.unwrap_or_else(|| {
                index.by_value.push((key, FxHashMap::default()));
                index.by_value.len() - 1
            });
            for value in values {
                index.by_value[table]
                    .1
                    .entry(value.into())
                    .or_insert(position);
            }
        }
        index
    }

    /// The position of the first that fits. An earlier one that the request may fit, depending on how
    /// the upstream reads it, takes its place unless that would be to the caller's gain.
    pub fn first(&self, limit: &Limit, facts: &Facts<'_, impl Request>) -> Option<usize> {
        let scope = &limit.matches;
        let tables = self.by_value.iter();
        let by_value = tables
            .filter_map(|(key, table)| table.get(facts.value(*key, scope)).copied())
            .min();
        let fits = |position: usize, reading| {
            facts.fits_any(&limit.overrides[position].matches, reading, scope)
        };
        let mut certain = by_value;
        let mut doubtful = SmallVec::<[usize; 4]>::new();
        let earlier = self
            .others
            .iter()
            .take_while(|&&it| by_value.is_none_or(|found| it < found));
        for &position in earlier.filter(|&&it| fits(it, Reading::Generous)) {
            if fits(position, Reading::Strict) {
                certain = Some(position);
                break;
            }
            doubtful.push(position);
        }
        doubtful.into_iter().rfold(certain, |chosen, position| {
            let otherwise = chosen.map(|chosen| &limit.overrides[chosen]);
            let applies = match limit.strictness(&limit.overrides[position], otherwise) {
                Strictness::Tighter => true,
                Strictness::Mixed => fits(position, Reading::Unambiguous),
                Strictness::Looser => false,
            };
            if applies { Some(position) } else { chosen }
        })
    }
}

/// The key and its values, if the matches ask for nothing else and hold no glob.
fn sole_key(matches: &[Match]) -> Option<(KeyId, Vec<&str>)> {
    let [only] = matches else { return None };
    let [(key, patterns)] = &only.keys[..] else {
        return None;
    };
    let alone = Match {
        keys: only.keys.clone(),
        ..Match::default()
    };
    let values = patterns.iter().map(|pattern| match pattern {
        TextPattern::Exact(value) => Some(value.as_str()),
        TextPattern::Glob(_) => None,
    });
    (*only == alone).then_some((*key, values.collect::<Option<_>>()?))
}
