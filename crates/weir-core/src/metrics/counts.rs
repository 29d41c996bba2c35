//! What is counted, alike for a limit, a caller and a tenant.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Limit, Policy, Price};

macro_rules! counters {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Counter { $($variant,)* }

        impl Counter {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name of its stat.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

counters! {
    Requests = "requests",
    Admitted = "admitted",
    Refused = "refused",
    Blocked = "blocked",
    WouldRefuse = "would_refuse",
    Cost = "cost",
    CostMissing = "cost_missing",
    RetriesMarked = "retries_marked",
    RetriesEstimated = "retries_estimated",
    RetriesEarly = "retries_early",
    Evictions = "evictions",
    Overflowed = "overflowed",
    Queued = "queued",
    QueueAdmitted = "queue_admitted",
    QueueWaitMs = "queue_wait_ms",
    QueueFull = "queue_full",
    LeaseWaits = "lease_waits",
    Degraded = "degraded",
    Deferred = "deferred",
}

impl Counter {
    pub fn applies_to(self, policy: &Policy, limit: &Limit) -> bool {
        let mut prices = limit
            .overrides
            .iter()
            .filter_map(|it| it.price)
            .chain([limit.price]);
        match self {
            Self::Queued | Self::QueueAdmitted | Self::QueueWaitMs | Self::QueueFull => {
                limit.holds_requests()
            }
            Self::LeaseWaits | Self::Degraded => limit.fleet.is_some(),
            Self::Deferred => limit.defer.is_some(),
            Self::Blocked => policy.fleet.is_some() && !limit.per.is_empty() && !limit.shadow,
            Self::CostMissing => prices.any(|price| matches!(price, Price::Named(_))),
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Counts {
    counters: [u64; Counter::ALL.len()],
    /// Requests that a fleet's shadow counted as admitted, before the ledger found them over its limit.
    pub excess: u64,
    /// The final costs of requests that have ended.
    pub ended: u64,
    pub cost_sum: f64,
    pub cost_square_sum: f64,
    pub cost_max: f64,
    /// Admitted less ended, and what the admitted reserved: both serve only to choose whom to follow.
    #[serde(skip)]
    pub open: u64,
    #[serde(skip)]
    pub reserved: f64,
}

impl Counts {
    pub fn get(&self, counter: Counter) -> u64 {
        match counter {
            // A stat is whole, but the fractions of many requests add up.
            Counter::Cost => (self.cost_sum + 1e-6) as u64,
            Counter::Admitted => self.counters[counter as usize].saturating_sub(self.excess),
            Counter::WouldRefuse => self.counters[counter as usize].saturating_add(self.excess),
            _ => self.counters[counter as usize],
        }
    }

    pub fn add(&mut self, counter: Counter, amount: u64) {
        let count = &mut self.counters[counter as usize];
        *count = count.saturating_add(amount);
    }

    pub fn add_if(&mut self, counter: Counter, has_happened: bool) {
        if has_happened {
            self.add(counter, 1);
        }
    }

    pub fn begin(&mut self, reserved: Amount) {
        self.open += 1;
        self.reserved += reserved.as_f64();
    }

    pub fn end(&mut self, cost: Amount) {
        let cost = cost.as_f64();
        self.open = self.open.saturating_sub(1);
        self.ended += 1;
        self.cost_sum += cost;
        self.cost_square_sum += cost * cost;
        self.cost_max = self.cost_max.max(cost);
    }

    pub fn merge(&mut self, other: &Self) {
        for &counter in Counter::ALL {
            self.add(counter, other.counters[counter as usize]);
        }
        self.excess = self.excess.saturating_add(other.excess);
        self.ended = self.ended.saturating_add(other.ended);
        self.cost_sum += other.cost_sum;
        self.cost_square_sum += other.cost_square_sum;
        self.cost_max = self.cost_max.max(other.cost_max);
    }

    pub fn turned_away(&self) -> u64 {
        self.get(Counter::Refused) + self.get(Counter::WouldRefuse)
    }
}
