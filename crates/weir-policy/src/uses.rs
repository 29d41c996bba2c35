//! Which keys a policy depends on, so that a host can say what it cannot supply.
//! Each list is in the order of the policy's keys.

use crate::{CostId, KeyId, KeySource, Limit, Match, Policy, Price, TextPattern};

impl Limit {
    /// Every match in it.
    pub fn conditions(&self) -> impl Iterator<Item = &Match> {
        (self.matches.iter().chain(&self.except))
            .chain(self.overrides.iter().flat_map(|terms| &terms.matches))
            .chain(self.queue.iter().flat_map(|queue| &queue.priority))
    }

    /// The keys that its numbers, or an override's, come from. One may come more than once.
    pub fn keys_of_terms(&self) -> impl Iterator<Item = KeyId> {
        let overridden = self.overrides.iter().filter_map(|terms| terms.keyed);
        overridden.chain(self.keyed).flat_map(|keyed| keyed.keys())
    }

    /// Those that it or its overrides charge. One may come more than once.
    pub fn named_costs(&self) -> impl Iterator<Item = CostId> {
        let overridden = self.overrides.iter().filter_map(|terms| terms.price);
        overridden
            .chain([self.price])
            .filter_map(|price| match price {
                Price::Named(id) => Some(id),
                Price::Fixed(_) => None,
            })
    }
}

impl Policy {
    /// The keys that any limit, exemption or `usage_path` reads.
    pub fn keys_used(&self) -> Vec<KeyId> {
        let of_limits = self
            .limits
            .iter()
            .flat_map(|limit| self.keys_used_by(limit));
        let unlimited = self.keys_matched(self.exempt.iter().chain(&self.usage_match()));
        self.distinct(of_limits.chain(unlimited))
    }

    /// The keys whose values some match names by their digests.
    pub fn keys_matched_by_digest(&self) -> Vec<KeyId> {
        let matches = self.limits.iter().flat_map(Limit::conditions);
        let keys = matches.chain(&self.exempt).flat_map(|one| &one.keys);
        let is_digest = |value: &TextPattern| matches!(value, TextPattern::Digest(_));
        self.distinct(keys.filter(|it| it.1.iter().any(is_digest)).map(|it| it.0))
    }

    /// The named keys that are used, and that a log must state for its requests to be replayed.
    /// A path parameter has no value of its own outside a limit.
    pub fn keys_to_log(&self) -> Vec<KeyId> {
        use KeySource::{Attribute, Body, Cookie, Header, Jwt, Query};
        let mut used = self.keys_used();
        used.retain(|id| {
            matches!(
                self.keys[id.0].source,
                Header(_) | Query(_) | Cookie(_) | Jwt(_) | Attribute(_) | Body(_)
            )
        });
        used
    }

    /// The keys that decide whether `limit` applies, on what terms and to which budget.
    pub fn keys_used_by(&self, limit: &Limit) -> Vec<KeyId> {
        let fair = limit.queue.as_ref().and_then(|queue| queue.fair);
        self.distinct(
            self.keys_matched(limit.conditions())
                .into_iter()
                .chain(limit.per.clone())
                .chain(fair)
                .chain(limit.defer.and_then(|defer| defer.fair))
                .chain(limit.keys_of_terms()),
        )
    }

    /// The keys that `matches` read. A field such as `method` counts as its built-in key.
    pub fn keys_matched<'a>(&self, matches: impl Iterator<Item = &'a Match>) -> Vec<KeyId> {
        self.distinct(matches.flat_map(|one| one.keys_read(&self.keys)))
    }

    fn distinct(&self, ids: impl Iterator<Item = KeyId>) -> Vec<KeyId> {
        let mut is_used = vec![false; self.keys.len()];
        ids.for_each(|id| is_used[id.0] = true);
        (0..self.keys.len())
            .filter(|id| is_used[*id])
            .map(KeyId)
            .collect()
    }
}
