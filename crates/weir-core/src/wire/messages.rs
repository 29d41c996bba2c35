//! What a proxy and the ledger say to each other. Quantities are totals since the lease began, so
//! that a lost, repeated or late message does no harm; times are durations, so that clocks may differ.
//!
//! A lease is a stretch on one axis: the ledger moves its end, `granted`, and the proxy moves its
//! start, `consumed`, by spending quota or by giving it up.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, Span, Window};

/// A proxy wants a lease on this much of its recent demand.
pub const WANT_SPAN: Span = Span::secs(8);
/// How long a lease on quota lasts without renewal.
pub const QUOTA_LIFE: Span = Span::secs(15);
/// Totals saturate, so a proxy starts a new lease long before they could.
pub const LARGEST_TOTAL: Amount = Amount(u64::MAX / 4);

/// Digests of a budget's identity and of a caller's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RecordId {
    #[serde(with = "postcard::fixint::le")]
    pub budget: u64,
    #[serde(with = "postcard::fixint::le")]
    pub key: u64,
}

impl RecordId {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.budget) << 64 | u128::from(self.key)).to_be_bytes()
    }
}

impl std::fmt::Display for RecordId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "weir:{:016x}:{:016x}", self.budget, self.key)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LeaseTotals {
    pub consumed: Amount,
    /// To be charged; it includes debts, which no lease covered.
    pub spent: Amount,
    pub refunded: Amount,
}

impl LeaseTotals {
    pub fn max(self, other: Self) -> Self {
        Self {
            consumed: self.consumed.max(other.consumed),
            spent: self.spent.max(other.spent),
            refunded: self.refunded.max(other.refunded),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ask {
    pub record: RecordId,
    #[serde(with = "postcard::fixint::le")]
    pub lease: u64,
    pub kind: Kind,
    /// Whether the limit refunds, so that a bucket must remember how low it has been.
    pub has_refunds: bool,
    pub granted: Amount,
    pub totals: LeaseTotals,
    /// How much of `spent` the ledger has charged already, if it has let the lease expire.
    pub covered: Amount,
    /// How much of `refunded` an earlier ask has carried, and so may have been credited.
    pub refunds_sent: Amount,
    /// The last grant's `window`, which is where refunds belong.
    pub window: u64,
    /// How long ago the oldest request with an unreported refund was admitted.
    pub refund_age: Span,
    /// Permits in use, which the ledger must count even above the limit.
    pub held: Amount,
    /// The cost of one request; a smaller grant is of no use.
    pub unit: Amount,
    /// What the lease must hold to serve those who wait, and what it would like to hold.
    pub need: Amount,
    pub want: Amount,
}

impl Ask {
    pub fn is_sound(&self) -> bool {
        let length = match self.kind {
            Kind::TokenBucket { rate, .. } | Kind::LeakyBucket { rate } => rate.period.0,
            Kind::FixedWindow {
                window: Window::Every(window),
                ..
            }
            | Kind::SlidingWindow { window, .. } => window.0,
            Kind::FixedWindow {
                window: Window::Months(months),
                ..
            } => months.into(),
            _ => self.kind.traits().can_be_leased.into(),
        };
        length > 0 && self.unit > Amount::ZERO
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Grant {
    pub granted: Amount,
    /// Above the proxy's own figure if the ledger has written quota off.
    pub consumed: Amount,
    /// From when the proxy sent its ask.
    pub valid_for: Span,
    /// What the fleet has left outside all leases.
    pub free: Amount,
    /// Until more is free: for a fixed window, its end.
    pub refill: Span,
    /// Tells one fixed window from the next.
    pub window: u64,
    /// Set if the ledger could not grant one more unit.
    pub retry: Option<Span>,
    /// The most permits that the proxy may keep, while others want them too.
    pub keep: Option<Amount>,
    /// How many other proxies have a lease on this budget.
    pub rivals: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub policy: String,
    #[serde(with = "postcard::fixint::le")]
    pub proxy: u64,
    /// Equal for proxies that have the same digest key.
    pub digest_check: u32,
}

impl Hello {
    /// The name reaches the ledger's log.
    pub fn is_sound(&self) -> bool {
        self.policy.len() <= 64 && self.policy.bytes().all(|byte| byte.is_ascii_graphic())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub proxies: u32,
    /// If not, the same caller has a separate budget under each key.
    pub digests_agree: bool,
}

impl Default for Membership {
    fn default() -> Self {
        Self {
            proxies: 1,
            digests_agree: true,
        }
    }
}
