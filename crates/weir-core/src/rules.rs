//! A policy, with everything that does not depend on the request worked out once.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use weir_policy::{
    Amount, CostId, CostSource, HeaderStyle, KeyId, KeySource, KeyedTerms, Kind, Limit, OnFailure,
    Override, Policy, Price, Window,
};

use crate::body::BodyReader;
use crate::budget::{BudgetTerms, BudgetUsage};
use crate::digest::{CALLER_BITS, DigestKey, hash_names};
use crate::kind::{Algorithm, Follows, Traits, Wait};
use crate::lease::Target;
use crate::matching::{Chosen, Facts, OverrideIndex, PathIndex};
use crate::meter::MeterSource;
use crate::request::Request;
use crate::shared::EntryId;
use crate::store::{Layout, LimitNames, Slot};
use crate::wire::{BILLED_PERIOD, Label};

pub(crate) struct Rules {
    pub policy: Policy,
    pub name: String,
    pub digest_key: DigestKey,
    /// In the policy's order.
    pub limits: Vec<LimitRules>,
    /// The order of a request's claims: a caller's own budgets first, since they are the least
    /// contended and the cheapest to undo; and limits that share a page next to each other.
    pub order: Vec<usize>,
    /// Gives positions in `order`.
    pub by_path: PathIndex,
    /// How to read each of the policy's costs.
    pub meters: Vec<Option<Arc<MeterSource>>>,
    /// Those of which the access log is told on entry.
    pub stated_costs: Vec<CostId>,
    pub body_reader: BodyReader,
    pub has_shadows: bool,
    pub has_keyed_terms: bool,
    pub has_forwards: bool,
    pub defers: bool,
}

/// What a rule needs to know of a request's price.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Metering {
    /// The cost is known on entry.
    None,
    Bytes,
    Other,
}

impl Metering {
    fn of(policy: &Policy, price: Price) -> Self {
        let Price::Named(cost) = price else {
            return Self::None;
        };
        match policy.costs[cost.0].source {
            None => Self::None,
            Some(CostSource::ResponseBytes) => Self::Bytes,
            Some(_) => Self::Other,
        }
    }
}

/// A limit's own numbers or an override's, with one way of metering the cost.
pub(crate) struct Rule {
    /// These three have the defaults of numbers that come from keys.
    pub kind: Kind,
    pub terms: BudgetTerms,
    pub traits: Traits,
    pub keyed: Option<KeyedTerms>,
    pub unlimited: bool,
    /// An unlimited caller makes no claim, unless the ledger bills what it uses.
    pub is_skipped: bool,
    on_failure: Option<OnFailure>,
    /// Turns a caller's digest into the key of its budget. Zero unless the override has budgets of its own.
    key_mask: u64,
    pub metering: Metering,
    /// Whether the response may change what it charged.
    is_settled: bool,
    /// Whether what it charges on entry may be refunded.
    pub reserves: bool,
    /// Whether the response can change the budget.
    pub follows_response: bool,
    /// Whether callers are told what is left.
    pub publishes: bool,
    /// Whether the upstream is.
    pub forwards: bool,
}

pub(crate) struct LimitRules {
    pub names: LimitNames,
    /// Its place in the order of claims.
    pub position: usize,
    pub queue_entry: EntryId,
    pub totals_entry: EntryId,
    /// Sorted by name, so that reordering `per` keeps usage.
    pub per: Vec<KeyId>,
    /// A bit for each of them that is shown; `None` without any key.
    pub shown_keys: Option<u32>,
    /// If so, who the caller is depends on the limit's own `match`.
    is_per_path_parameter: bool,
    /// The key that groups callers in reports.
    pub tenant: Option<KeyId>,
    /// Its own and then its overrides', once for each way in which its prices are metered.
    pub rules: Vec<Rule>,
    /// Its own and then its overrides', each with the first of the rules that meter it.
    prices: Vec<(Price, usize)>,
    pub overrides: OverrideIndex,
    pub weights: FxHashMap<Vec<u8>, f32>,
}

impl Rules {
    pub fn new(policy: Policy, name: String, digest_key: DigestKey) -> Self {
        let mut limits: Vec<_> = policy
            .limits
            .iter()
            .map(|it| LimitRules::new(&policy, &name, it))
            .collect();
        // Shadows take their places last, so that adding one reorders no other limit.
        let mut order: Vec<_> = (0..limits.len()).collect();
        tiny_sort::stable::sort_by_key(&mut order, |&index| policy.limits[index].shadow);
        let mut groups = FxHashMap::default();
        for &index in &order {
            let rank = groups.len();
            groups.entry(limits[index].names.group).or_insert(rank);
        }
        tiny_sort::stable::sort_by_key(&mut order, |&index| {
            (
                limits[index].per.is_empty(),
                groups[&limits[index].names.group],
            )
        });
        for (position, &index) in order.iter().enumerate() {
            limits[index].position = position;
        }
        Self {
            by_path: PathIndex::new(order.iter().map(|&index| &policy.limits[index])),
            meters: policy.costs.iter().map(MeterSource::new).collect(),
            stated_costs: (0..policy.costs.len())
                .filter(|&id| match &policy.costs[id].source {
                    None => policy.costs[id].is_stated(),
                    Some(source) => matches!(source, CostSource::Llm(_)),
                })
                .map(CostId)
                .collect(),
            body_reader: BodyReader::new(&policy),
            has_shadows: policy.limits.iter().any(|limit| limit.shadow),
            has_forwards: policy.limits.iter().any(|limit| limit.forward),
            defers: policy.defers(),
            has_keyed_terms: limits
                .iter()
                .flat_map(|it| &it.rules)
                .any(|it| it.keyed.is_some()),
            policy,
            name,
            digest_key,
            limits,
            order,
        }
    }

    #[inline]
    pub fn facts<'a, R: Request>(&'a self, request: &'a R) -> Facts<'a, R> {
        Facts::new(
            request,
            &self.policy.keys,
            &self.digest_key,
            &self.body_reader,
        )
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout {
            policy: &self.name,
            max_keys: self.policy.max_keys,
            limits: self.limits.iter().map(|limit| limit.names).collect(),
        }
    }

    /// A rule that an earlier configuration had, and this one has not, stands for the limit's own.
    pub fn rule(&self, limit: usize, rule: u32) -> &Rule {
        let rules = &self.limits[limit].rules;
        rules.get(rule as usize).unwrap_or(&rules[0])
    }

    pub fn slot(&self, Target { limit, rule, key }: Target) -> Slot<'_> {
        let limit = usize::from(limit);
        Slot {
            limit,
            key,
            terms: &self.rule(limit, rule).terms,
        }
    }

    /// Shows `look` the slot under the numbers that a request's keys gave, if its rule has such.
    pub fn with_slot<R>(
        &self,
        target: Target,
        kind: Option<Kind>,
        look: impl FnOnce(Slot<'_>) -> R,
    ) -> R {
        let slot = self.slot(target);
        let rule = self.rule(slot.limit, target.rule);
        match kind.filter(|_| rule.keyed.is_some()) {
            None => look(slot),
            Some(kind) => {
                let terms = &rule.terms_under(&self.policy.limits[slot.limit], kind);
                look(Slot { terms, ..slot })
            }
        }
    }

    /// Whether anything is ever held in a worker's name.
    pub fn holds_anything(&self) -> bool {
        let mut rules = self.limits.iter().flat_map(|limit| &limit.rules);
        self.policy.limits.iter().any(|limit| limit.queue.is_some())
            || rules.any(|rule| rule.reserves || rule.lends())
    }

    pub fn follows_health(&self) -> bool {
        let mut rules = self.limits.iter().flat_map(|limit| &limit.rules);
        rules.any(Rule::follows_health)
    }
}

impl Rule {
    fn new(limit: &Limit, other: Option<&Override>, metering: Metering) -> Self {
        let (mut kind, mut keyed) = limit.numbers(other);
        let unlimited = other.is_some_and(|other| other.unlimited);
        let is_counted = unlimited && other.is_some_and(|it| it.picks_callers) && is_billed(limit);
        let mut on_failure = limit.fleet;
        if let (true, Kind::FixedWindow { limit, .. }) = (is_counted, &mut kind) {
            (*limit, on_failure) = (Amount::MAX, Some(OnFailure::Open));
            keyed.iter_mut().for_each(|keyed| keyed.amount = None);
        }
        let is_settled = metering != Metering::None || limit.count.is_some();
        let terms = BudgetTerms::new(limit, kind, on_failure, is_settled);
        let traits = BudgetUsage::traits(&terms);
        let own_budget = other.and_then(|other| other.own_budget.as_deref());
        Self {
            kind,
            terms,
            traits,
            keyed,
            unlimited,
            is_skipped: unlimited && !is_counted,
            on_failure,
            key_mask: own_budget.map_or(0, |name| hash_names(2, [name]) & CALLER_BITS),
            metering,
            is_settled,
            reserves: is_settled && traits.follows == Follows::Nothing,
            follows_response: is_settled
                || !matches!(traits.follows, Follows::Nothing | Follows::End),
            forwards: limit.forward && !unlimited,
            publishes: traits.quota.is_some()
                && !unlimited
                && !limit.shadow
                && limit.status == 429
                && limit.headers != HeaderStyle::None,
        }
    }

    /// Its terms with the numbers that a request's keys gave.
    pub fn terms_under(&self, limit: &Limit, kind: Kind) -> BudgetTerms {
        BudgetTerms::new(limit, kind, self.on_failure, self.is_settled)
    }

    #[inline]
    pub fn key_of(&self, caller: u64) -> u64 {
        caller ^ self.key_mask
    }

    pub fn holds_permit(&self) -> bool {
        matches!(self.traits.follows, Follows::End | Follows::FirstByte)
    }

    /// Whether a request takes a permit or an attempt, which may come back at any moment.
    pub fn lends(&self) -> bool {
        self.holds_permit() || self.counts_failures()
    }

    pub fn counts_failures(&self) -> bool {
        self.traits.follows == Follows::Outcome
    }

    /// Whether it judges the upstream by its latency and failures.
    pub fn follows_health(&self) -> bool {
        matches!(self.traits.follows, Follows::FirstByte | Follows::Health)
    }

    /// Whether the wait is one caller's own, and so is no reason to hold back or delay others.
    /// Nobody can tell when a permit will be free, so an exact time is a stopped caller's.
    pub fn stops_caller(&self, wait: Wait) -> bool {
        matches!(self.traits.follows, Follows::FirstByte | Follows::Outcome)
            && matches!(wait, Wait::Exact(_))
    }
}

fn is_billed(limit: &Limit) -> bool {
    let is_short = |window| matches!(window, Window::Every(length) if length < BILLED_PERIOD);
    limit.fleet.is_some()
        && matches!(limit.kind, Kind::FixedWindow { window, .. } if !is_short(window))
}

impl LimitRules {
    fn new(policy: &Policy, policy_name: &str, limit: &Limit) -> Self {
        let key_name = |key: &KeyId| policy.keys[key.0].name.as_str();
        let mut per = limit.per.clone();
        tiny_sort::unstable::sort_by_key(&mut per, key_name);
        let window = match limit.kind {
            Kind::FixedWindow { window, .. } => window.to_string(),
            Kind::SlidingWindow { window, .. } => window.to_string(),
            _ => String::new(),
        };
        let cost = match limit.price {
            Price::Named(cost) => &policy.costs[cost.0].name,
            Price::Fixed(_) => "",
        };
        // The ledger's records are named by this, so it must be the same in every release.
        let identity = [policy_name, &limit.name, limit.kind.name(), &window, cost];
        let identity = || identity.into_iter().chain(per.iter().map(key_name));
        let entry = |purpose| EntryId::named([purpose].into_iter().chain(identity()));
        let queue = limit.queue.as_ref();
        let weights = queue.iter().flat_map(|queue| &queue.weights);
        let terms = [None].into_iter().chain(limit.overrides.iter().map(Some));
        let (mut rules, mut prices) = (Vec::<Rule>::new(), Vec::new());
        for price in terms
            .clone()
            .map(|other| other.and_then(|it| it.price).unwrap_or(limit.price))
        {
            let (metering, count) = (Metering::of(policy, price), limit.overrides.len() + 1);
            let known = (0..rules.len())
                .step_by(count)
                .find(|it| rules[*it].metering == metering);
            prices.push((price, known.unwrap_or(rules.len())));
            if known.is_none() {
                rules.extend(terms.clone().map(|other| Rule::new(limit, other, metering)));
            }
        }
        Self {
            names: LimitNames {
                identity: hash_names(limit.fleet.is_some().into(), identity()),
                group: EntryId::named(
                    ["cells", policy_name]
                        .into_iter()
                        .chain(per.iter().map(key_name)),
                ),
            },
            position: 0,
            queue_entry: entry("queue"),
            totals_entry: entry("totals"),
            tenant: match limit.per[..] {
                [first, _, ..] => Some(first),
                _ => queue
                    .and_then(|queue| queue.fair)
                    .filter(|fair| !limit.per.contains(fair)),
            },
            rules,
            prices,
            overrides: OverrideIndex::new(&limit.overrides),
            weights: weights
                .map(|(value, weight)| (value.clone().into(), *weight as f32))
                .collect(),
            shown_keys: (!per.is_empty())
                .then(|| Label::bits(per.iter().map(|key| policy.keys[key.0].show))),
            is_per_path_parameter: per
                .iter()
                .any(|key| matches!(policy.keys[key.0].source, KeySource::PathParam(_))),
            per,
        }
    }

    /// The index of the rule, and the price, that these overrides give.
    #[inline]
    pub fn rule_and_price(&self, chosen: Chosen) -> (usize, Price) {
        let after_own = |position: Option<usize>| position.map_or(0, |position| position + 1);
        let (price, first_rule) = self.prices[after_own(chosen.price)];
        (first_rule + after_own(chosen.numbers), price)
    }

    /// Whether any request has the same caller under both.
    pub fn shares_callers_with(&self, other: &Self) -> bool {
        self.names.group == other.names.group && !self.is_per_path_parameter
    }
}
