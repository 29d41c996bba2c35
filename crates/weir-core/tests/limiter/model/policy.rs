//! Random policies. The model reads these types, and the core reads the YAML that they print.

use std::fmt::{self, Display};

use fastrand::Rng;
use weir_policy::{Amount, Span};

pub const PATHS: [&str; 3] = ["/", "/big", "/cheap"];
pub const PLANS: [&str; 3] = ["free", "pro", "team"];
/// Every rate's period divides this, so that the model's levels are whole numbers.
pub const COMMON_PERIOD: Span = Span::secs(4200);

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn one_in(rng: &mut Rng, n: u32) -> bool {
    rng.u32(..n) == 0
}

pub fn quarters(rng: &mut Rng, most: u64) -> Amount {
    Amount(rng.u64(1..=4 * most) * Amount::ONE.0 / 4)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    TokenBucket,
    LeakyBucket,
    FixedWindow,
    SlidingWindow,
    Concurrency,
}

/// A kind's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub kind: Kind,
    pub capacity: Amount,
    /// What a bucket drains in each `period`.
    pub rate: Amount,
    /// A rate's period, or a window.
    pub period: Span,
}

impl Terms {
    fn random(rng: &mut Rng, kind: Kind) -> Self {
        let period = Span::millis(pick(rng, &[100, 700, 1000, 1000, 3000, 10_000, 600_000]));
        let rate = Amount::units(rng.u64(1..8));
        let capacity = match kind {
            Kind::LeakyBucket => rate,
            _ => Amount::units(rng.u64(1..12)),
        };
        Self {
            kind,
            capacity,
            rate,
            period,
        }
    }

    /// Other numbers for the same budget.
    fn varied(self, rng: &mut Rng) -> Self {
        let other = Self::random(rng, self.kind);
        match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket if rng.bool() => other,
            Kind::LeakyBucket => Self {
                period: self.period,
                ..other
            },
            _ => Self {
                capacity: other.capacity,
                ..self
            },
        }
    }
}

impl Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, rate, period) = (self.capacity, self.rate, self.period);
        match self.kind {
            Kind::TokenBucket => write!(
                f,
                "token_bucket: {{ rate: {rate}/{period}, burst: {size} }}"
            ),
            Kind::LeakyBucket => write!(f, "leaky_bucket: {{ rate: {rate}/{period} }}"),
            Kind::FixedWindow => write!(f, "fixed_window: {{ limit: {size}, window: {period} }}"),
            Kind::SlidingWindow => {
                write!(f, "sliding_window: {{ limit: {size}, window: {period} }}")
            }
            Kind::Concurrency => write!(f, "concurrency: {{ limit: {size} }}"),
        }
    }
}

/// The policy's one named cost. A request may state it in `x-size`.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub estimate: Amount,
    pub trusted: bool,
    /// Whether it is settled from `x-cost`.
    pub has_source: bool,
    pub learn: bool,
    pub missing: Option<Amount>,
}

#[derive(Clone, Copy, Debug)]
pub enum Price {
    Fixed(Amount),
    Named,
}

impl Price {
    fn random(rng: &mut Rng) -> Self {
        match rng.u32(..8) {
            0..4 => Self::Named,
            4 => Self::Fixed(quarters(rng, 3)),
            _ => Self::Fixed(Amount::ONE),
        }
    }
}

impl Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(amount) => write!(f, "cost: {amount}"),
            Self::Named => write!(f, "cost: work"),
        }
    }
}

/// With neither terms nor a price, it is `unlimited`.
#[derive(Clone, Copy, Debug)]
pub struct Override {
    pub path: Option<&'static str>,
    pub plan: Option<&'static str>,
    pub terms: Option<Terms>,
    pub price: Option<Price>,
}

#[derive(Clone, Copy, Debug)]
pub struct Queue {
    pub wait: Span,
    pub size: usize,
    pub is_fair: bool,
}

#[derive(Clone, Debug)]
pub struct Limit {
    pub name: usize,
    pub terms: Terms,
    pub price: Price,
    pub is_per_user: bool,
    /// Whether only a 401 counts.
    pub counts_failures: bool,
    pub queue: Option<Queue>,
    pub spread: Span,
    pub overrides: Vec<Override>,
    pub is_shadow: bool,
    /// For shadows alone, since a request may send this key twice.
    is_per_query: bool,
}

impl Limit {
    fn random(rng: &mut Rng, name: usize, is_shadow: bool) -> Self {
        use Kind::*;
        let kinds = [
            TokenBucket,
            TokenBucket,
            LeakyBucket,
            FixedWindow,
            SlidingWindow,
            Concurrency,
        ];
        let kind = pick(rng, &kinds);
        let terms = Terms::random(rng, kind);
        let queue = (kind == LeakyBucket || one_in(rng, 4)).then(|| Queue {
            wait: Span::millis(pick(rng, &[100, 1000, 1000, 3000])),
            size: pick(rng, &[2, 100, 100]),
            is_fair: one_in(rng, 4),
        });
        // The narrowest come first, so that none hides another.
        let conditions = [
            (Some("/big"), Some("pro")),
            (Some("/big"), None),
            (Some("/cheap"), None),
            (None, Some("pro")),
            (None, Some("team")),
        ];
        let mut overrides = Vec::new();
        let has_overrides = rng.bool();
        for (path, plan) in conditions {
            if has_overrides && rng.bool() {
                let (terms, price) = match rng.u32(..10) {
                    0 => (None, None),
                    1 => (None, Some(Price::Fixed(Amount::ZERO))),
                    2 => (None, Some(Price::random(rng))),
                    3 => (Some(terms.varied(rng)), Some(Price::random(rng))),
                    _ => (Some(terms.varied(rng)), None),
                };
                overrides.push(Override {
                    path,
                    plan,
                    terms,
                    price,
                });
            }
        }
        Self {
            name,
            terms,
            price: Price::random(rng),
            is_per_user: rng.bool(),
            counts_failures: kind != Concurrency && one_in(rng, 3),
            queue,
            spread: Span::secs(pick(rng, &[0, 3, 30])),
            overrides,
            is_shadow,
            is_per_query: is_shadow && one_in(rng, 3),
        }
    }
}

impl Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            terms,
            price,
            spread,
            ..
        } = self;
        write!(f, "- {{ name: l{name}, {terms}, {price}, spread: {spread}")?;
        let flags = [
            (self.is_per_query, "per: [tag]"),
            (self.is_per_user && !self.is_per_query, "per: [user]"),
            (self.counts_failures, "count: { status: 401 }"),
            (self.is_shadow, "shadow: true"),
        ];
        for (_, field) in flags.iter().filter(|flag| flag.0) {
            write!(f, ", {field}")?;
        }
        if let Some(Queue {
            wait,
            size,
            is_fair,
        }) = self.queue
        {
            let fair = if is_fair { ", fair: plan" } else { "" };
            write!(f, ", queue: {{ wait: {wait}, size: {size}{fair} }}")?;
        }
        let joined =
            |fields: [Option<String>; 2]| Vec::from_iter(fields.into_iter().flatten()).join(", ");
        let overrides = Vec::from_iter(self.overrides.iter().map(|it| {
            let path = it.path.map(|path| format!("path: {path}"));
            let plan = it.plan.map(|plan| format!("keys: {{ plan: {plan} }}"));
            let sets = joined([
                it.terms.map(|it| it.to_string()),
                it.price.map(|it| it.to_string()),
            ]);
            let sets = if sets.is_empty() {
                "unlimited: true"
            } else {
                &sets
            };
            format!("\n    {{ match: {{ {} }}, {sets} }}", joined([path, plan]))
        }));
        if !overrides.is_empty() {
            write!(f, ", overrides: [{}]", overrides.join(","))?;
        }
        writeln!(f, " }}")
    }
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub cost: Cost,
    pub limits: Vec<Limit>,
}

impl Policy {
    pub fn random(rng: &mut Rng) -> Self {
        let has_source = !one_in(rng, 5);
        let largest = pick(rng, &[1, 4, 4, 14]);
        let cost = Cost {
            estimate: quarters(rng, largest),
            trusted: one_in(rng, 3),
            has_source,
            learn: rng.bool(),
            missing: (has_source && one_in(rng, 4)).then(|| quarters(rng, 5)),
        };
        let (enforced, shadows) = (pick(rng, &[1, 1, 2, 3]), pick(rng, &[0, 0, 0, 0, 1, 2]));
        let limit = |name| Limit::random(rng, name, name >= enforced);
        let mut limits = Vec::from_iter((0..enforced + shadows).map(limit));
        rng.shuffle(&mut limits);
        Self { cost, limits }
    }

    /// The same budgets, with other numbers and in another order.
    pub fn edited(&self, rng: &mut Rng) -> Self {
        let mut policy = self.clone();
        rng.shuffle(&mut policy.limits);
        for limit in &mut policy.limits {
            limit.overrides.retain(|_| !one_in(rng, 6));
            let overridden = limit.overrides.iter_mut().flat_map(|it| &mut it.terms);
            for terms in overridden.chain([&mut limit.terms]) {
                if rng.bool() {
                    *terms = terms.varied(rng);
                }
            }
        }
        policy
    }
}

impl Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Cost {
            estimate,
            trusted,
            learn,
            ..
        } = self.cost;
        writeln!(
            f,
            "keys: {{ user: {{ header: x-user }}, plan: {{ header: x-plan }}, tag: {{ query: tag }} }}"
        )?;
        write!(
            f,
            "costs: {{ work: {{ estimate: {estimate}, request_header: x-size, trusted: {trusted}"
        )?;
        if self.cost.has_source {
            write!(f, ", response_header: x-cost, learn: {learn}")?;
        }
        if let Some(missing) = self.cost.missing {
            write!(f, ", missing: {missing}")?;
        }
        writeln!(f, " }} }}\nlimits:")?;
        self.limits.iter().try_for_each(|limit| limit.fmt(f))
    }
}
