//! Which of a limit's overrides a request falls under: one for its numbers, and one for its cost.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use weir_policy::{Digest, EffectiveTerms, KeyId, Limit, Match, Override, Strictness, TextPattern};

use super::{Facts, Reading};
use crate::request::Request;

/// The position of the first override that sets each thing.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Chosen {
    pub numbers: Option<usize>,
    pub price: Option<usize>,
}

impl Chosen {
    fn of(position: usize, terms: &Override) -> Self {
        Self {
            numbers: terms.sets_numbers.then_some(position),
            price: terms.price.map(|_| position),
        }
    }

    fn with(self, other: Self) -> Self {
        let first = |ours: Option<usize>, theirs| ours.into_iter().chain(theirs).min();
        Self {
            numbers: first(self.numbers, other.numbers),
            price: first(self.price, other.price),
        }
    }

    fn terms(self, limit: &Limit, facts: &Facts<'_, impl Request>) -> EffectiveTerms {
        let [numbers, price] = [self.numbers, self.price].map(|it| Some(&limit.overrides[it?]));
        let (kind, keyed) = limit.numbers(numbers);
        let kind = keyed.map_or(kind, |it| {
            it.resolve(kind, |key| facts.value(key, &limit.matches))
        });
        EffectiveTerms {
            kind: numbers.is_none_or(|it| !it.unlimited).then_some(kind),
            price: price.and_then(|it| it.price).unwrap_or(limit.price),
            cost_range: price.map_or(limit.cost_range, |it| it.cost_range),
        }
    }
}

/// The overrides that ask only for certain values of one key.
struct Table {
    key: KeyId,
    by_value: FxHashMap<Vec<u8>, Chosen>,
    by_digest: FxHashMap<Digest, Chosen>,
}

/// A long list of overrides is nearly always one per customer: those are found by their key's value.
#[derive(Default)]
pub(crate) struct OverrideIndex {
    tables: Vec<Table>,
    /// Those that must be tried in turn, each as if it alone were chosen.
    others: Vec<(usize, Chosen)>,
}

impl OverrideIndex {
    pub fn new(overrides: &[Override]) -> Self {
        let mut index = Self::default();
        for (position, terms) in overrides.iter().enumerate() {
            let own = Chosen::of(position, terms);
            let Some((key, values)) = sole_key(&terms.matches) else {
                index.others.push((position, own));
                continue;
            };
            let table = index.table(key);
            for value in values {
                let chosen = match value {
                    TextPattern::Exact(text) => {
                        table.by_value.entry(text.clone().into()).or_default()
                    }
                    TextPattern::Digest(digest) => table.by_digest.entry(*digest).or_default(),
                    TextPattern::Glob(_) => continue,
                };
                *chosen = chosen.with(own);
            }
        }
        index
    }

    fn table(&mut self, key: KeyId) -> &mut Table {
        match self.tables.iter().position(|table| table.key == key) {
            Some(known) => &mut self.tables[known],
            None => self.tables.push_mut(Table {
                key,
                by_value: FxHashMap::default(),
                by_digest: FxHashMap::default(),
            }),
        }
    }

    #[inline]
    pub fn choose(&self, limit: &Limit, facts: &Facts<'_, impl Request>) -> Chosen {
        match limit.overrides.is_empty() {
            true => Chosen::default(),
            false => self.search(limit, facts),
        }
    }

    /// An earlier override that the request may fit, depending on how the upstream reads it, applies
    /// unless that would be to the caller's gain.
    fn search(&self, limit: &Limit, facts: &Facts<'_, impl Request>) -> Chosen {
        let scope = &limit.matches;
        let fits = |position: usize, reading| {
            facts.fits_any(&limit.overrides[position].matches, reading, scope)
        };
        let mut certain = self.look_up(scope, facts);
        let mut doubtful = SmallVec::<[(usize, Chosen); 4]>::new();
        for &(position, own) in &self.others {
            if certain.with(own) == certain || !fits(position, Reading::Generous) {
                continue;
            }
            match fits(position, Reading::Strict) {
                true => certain = certain.with(own),
                false => doubtful.push((position, own)),
            }
        }
        doubtful
            .into_iter()
            .rfold(certain, |without, (position, own)| {
                let with = without.with(own);
                let applies = match with
                    .terms(limit, facts)
                    .compared_with(&without.terms(limit, facts))
                {
                    Strictness::Tighter => true,
                    Strictness::Mixed => fits(position, Reading::Unambiguous),
                    Strictness::Looser => false,
                };
                if applies { with } else { without }
            })
    }

    /// What the caller gets whatever it asks for, and then what it gets in each budget that is kept
    /// for some requests only.
    pub fn choose_for_caller(&self, limit: &Limit, facts: &Facts<'_, impl Request>) -> Vec<Chosen> {
        let (scope, mut apart) = (&limit.matches, Vec::<Chosen>::new());
        let budget = |chosen: &Chosen| limit.overrides[chosen.numbers?].own_budget.as_ref();
        let mut general = self.look_up(scope, facts);
        for &(position, own) in &self.others {
            let matches = &limit.overrides[position].matches;
            if facts.caller_always_fits(matches, scope) {
                general = general.with(own);
            } else if budget(&own).is_some()
                && general.with(own).numbers == own.numbers
                && apart.iter().all(|known| budget(known) != budget(&own))
                && facts.caller_may_fit(matches, scope)
            {
                apart.push(own);
            }
        }
        [vec![general], apart].concat()
    }

    fn look_up(&self, scope: &[Match], facts: &Facts<'_, impl Request>) -> Chosen {
        let mut chosen = Chosen::default();
        for table in &self.tables {
            let value = facts.value(table.key, scope);
            let mut add =
                |found: Option<&Chosen>| chosen = found.map_or(chosen, |it| chosen.with(*it));
            add(table.by_value.get(value));
            if !table.by_digest.is_empty() && !value.is_empty() {
                for digest in Digest::of(facts.secret.hash(value)) {
                    add(table.by_digest.get(&digest));
                }
            }
        }
        chosen
    }
}

/// The key and its values, if the matches ask for nothing else and hold no glob.
fn sole_key(matches: &[Match]) -> Option<(KeyId, &[TextPattern])> {
    let [only] = matches else { return None };
    let [(key, patterns)] = &only.keys[..] else {
        return None;
    };
    let alone = Match {
        keys: only.keys.clone(),
        ..Match::default()
    };
    let has_glob = patterns.iter().any(|it| matches!(it, TextPattern::Glob(_)));
    (*only == alone && !has_glob).then_some((*key, patterns))
}
