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

/// The lowest values of `budget` name what is kept for each policy.
impl RecordId {
    pub fn members(policy: u64) -> Self {
        Self {
            budget: 0,
            key: policy,
        }
    }

    pub fn catalog(policy: u64) -> Self {
        Self {
            budget: 1,
            key: policy,
        }
    }

    pub fn block_versions(policy: u64) -> Self {
        Self {
            budget: 2,
            key: policy,
        }
    }

    pub fn block_page(policy: u64, page: u8) -> Self {
        Self {
            budget: 3,
            key: policy ^ u64::from(page),
        }
    }

    pub fn is_budget(self) -> bool {
        self.budget > 3
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.budget) << 64 | u128::from(self.key)).to_be_bytes()
    }
}

impl std::fmt::Display for RecordId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "weir:{:016x}:{:016x}", self.budget, self.key)
    }
}

/// A limit whose quota takes longer than this to come back is lent sparingly, and is not trusted
/// to a proxy that does not know what is left.
pub const LONG_PERIOD: Span = Span::secs(60);

/// The ledger keeps what was used in closed fixed windows of at least this length.
pub const BILLED_PERIOD: Span = Span::secs(86_400);

/// What has become of a lease so far. No total ever falls from one ask to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LeaseTotals {
    pub consumed: Amount,
    /// To be charged; it includes debts, which no lease covered.
    pub spent: Amount,
    pub refunded: Amount,
    /// The part of `spent` that was only reserved, and how much of that has since been settled.
    pub reserved: Amount,
    pub settled: Amount,
    /// For a kind that counts failures: how many replies have cleared the count.
    pub successes: Amount,
}

impl LeaseTotals {
    pub fn max(self, other: Self) -> Self {
        Self {
            consumed: self.consumed.max(other.consumed),
            spent: self.spent.max(other.spent),
            refunded: self.refunded.max(other.refunded),
            reserved: self.reserved.max(other.reserved),
            settled: self.settled.max(other.settled),
            successes: self.successes.max(other.successes),
        }
    }

    /// Reserved for requests whose cost is not known yet.
    pub fn open(&self) -> Amount {
        self.reserved - self.settled
    }

    /// What requests are known to have cost.
    pub fn confirmed(&self) -> Amount {
        self.spent - self.refunded - self.open()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ask {
    pub record: RecordId,
    #[serde(with = "postcard::fixint::le")]
    pub lease: u64,
    pub kind: Kind,
    /// The terms that the spending was under, if the proxy asks for others now.
    pub spent_under: Option<Kind>,
    /// Whether spending beyond the limit is a shadow's, and stands for requests that it would have refused.
    pub drops_excess: bool,
    /// The fixed window that the lease is in, by its end; 0 for a new lease, and for other kinds.
    pub window: u64,
    pub granted: Amount,
    pub totals: LeaseTotals,
    /// How much of `spent` and of `refunded` the ledger has counted already, if it has forgotten the lease.
    /// For a kind that counts failures, the second is of `successes`.
    pub covered: Amount,
    pub credited: Amount,
    /// Whether later asks will give these totals as counted, so that the ledger need not remember them.
    pub is_closing: bool,
    /// How long ago the oldest request with an unreported refund was admitted.
    pub refund_age: Span,
    /// How long ago the lease was last used, which dates the spending that is reported.
    pub idle_for: Span,
    /// Permits in use, which the ledger must count even above the limit.
    pub in_use: Amount,
    /// The cost of one request; a smaller grant is of no use.
    pub unit: Amount,
    /// What the lease must hold to serve those who wait, and what it would like to hold.
    pub need: Amount,
    pub want: Amount,
}

impl Ask {
    pub(super) fn is_sound(&self) -> bool {
        let is_alike = |earlier: Kind| is_sound_kind(earlier) && earlier.name() == self.kind.name();
        is_sound_kind(self.kind)
            && self.spent_under.is_none_or(is_alike)
            && self.unit > Amount::ZERO
            && self.record.is_budget()
    }
}

pub(super) fn is_sound_kind(kind: Kind) -> bool {
    match kind {
        Kind::TokenBucket { rate, .. } | Kind::LeakyBucket { rate } => rate.period > Span::ZERO,
        Kind::FixedWindow {
            window: Window::Every(window),
            ..
        }
        | Kind::SlidingWindow { window, .. } => window > Span::ZERO,
        Kind::FixedWindow {
            window: Window::Months(months),
            ..
        } => months > 0,
        _ => kind.traits().can_be_leased,
    }
}

/// What only some asks carry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Annotations {
    pub label: Option<Label>,
    pub notify: Option<Notify>,
}

impl Annotations {
    pub(super) fn is_sound(&self) -> bool {
        let is_sound = |notify: &Notify| {
            notify.thresholds.len() <= 8 && notify.policy.len() + notify.limit.len() <= 256
        };
        self.label.as_ref().is_none_or(Label::is_sound) && self.notify.as_ref().is_none_or(is_sound)
    }
}

/// Whose a budget is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    /// As logs name it, with whole digests.
    pub caller: String,
    /// A bit for each of its keys that is shown, in order of name. When they change, it is sent again.
    pub shown: u32,
    /// Which of the limit's own budgets it is; 0 for none.
    pub own_budget: u64,
}

impl Label {
    pub fn bits(shown: impl Iterator<Item = bool>) -> u32 {
        shown.fold(0, |bits, is_shown| bits << 1 | u32::from(is_shown))
    }

    /// A call whose every ask has the longest label is within the limit on its size.
    pub(crate) fn is_sound(&self) -> bool {
        self.caller.len() <= 1400 && self.caller.bytes().all(|byte| byte.is_ascii_graphic())
    }
}

/// The shares of a limit at which the ledger posts to its webhook.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notify {
    pub policy: String,
    pub limit: String,
    pub thresholds: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockPage {
    pub number: u8,
    pub version: u64,
    /// Each block's id, and how long it has left if it ends.
    pub blocks: Vec<(u64, Option<Span>)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Grant {
    pub granted: Amount,
    /// From when the proxy sent its ask.
    pub valid_for: Span,
    /// The most that the lease may still hold, if that is less than it was granted.
    pub keep: Option<Amount>,
    /// What proxies have reported as spent or reserved.
    pub counted: Amount,
    /// What the fleet has left besides, outside all leases.
    pub free: Amount,
    /// What an operator's grants add to the limit.
    pub extra: Amount,
    /// Until more is free: for a fixed window, its end.
    pub refill: Span,
    /// The present fixed window, by its end.
    pub window: u64,
    /// Whether the lease is in an earlier window, so that nothing more is granted on it.
    pub is_past: bool,
    /// Set if the ledger could not grant one more unit: the wait if all that is held turns out spent.
    pub retry: Option<Span>,
    /// The wait if it all came back instead, where that is shorter.
    pub soonest: Option<Span>,
    /// How much of the lease's spending was dropped as excess.
    pub excess: Amount,
    /// How many other proxies have a lease on this budget.
    pub rivals: u32,
    /// [`Label::shown`], if the ledger knows whose budget it is.
    pub label: Option<u32>,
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
