//! A fleet's limit, as a proxy needs it.

use weir_policy::{Kind, Limit, OnFailure};

use crate::kind::{Algorithm, Quota, Terms, Traits, Usage};
use crate::wire::LONG_PERIOD;

#[derive(Clone, Copy, Debug)]
pub struct LeaseTerms {
    pub(super) kind: Kind,
    /// As one proxy would enforce the whole limit.
    pub(super) local: Terms,
    pub(super) quota: Quota,
    pub(super) on_failure: OnFailure,
    pub(super) has_refunds: bool,
    pub(super) has_queue: bool,
    pub(super) is_shadow: bool,
}

impl LeaseTerms {
    pub(crate) fn new(limit: &Limit, kind: Kind, on_failure: OnFailure, has_refunds: bool) -> Self {
        let local = kind.into();
        Self {
            kind,
            local,
            quota: Usage::traits(&local).quota.unwrap_or_default(),
            on_failure,
            has_refunds,
            has_queue: limit.queue.is_some(),
            is_shadow: limit.shadow,
        }
    }

    pub(super) fn traits(&self) -> Traits {
        Usage::traits(&self.local)
    }

    pub(super) fn is_fixed(&self) -> bool {
        matches!(self.kind, Kind::FixedWindow { .. })
    }

    pub(super) fn is_leaky(&self) -> bool {
        matches!(self.kind, Kind::LeakyBucket { .. })
    }

    pub(crate) fn is_long(&self) -> bool {
        self.quota.period > LONG_PERIOD && !self.is_leaky()
    }

    /// A shadow cannot wait for a lease, so it takes none, and goes by the fleet's last figure.
    pub(super) fn goes_by_figure(&self) -> bool {
        self.is_shadow && !self.is_leaky()
    }

    /// Whether quota that was granted under other terms is sure to fit these.
    pub(super) fn allows_lease_under(&self, granted: &Kind) -> bool {
        match (&self.kind, granted) {
            (Kind::FixedWindow { limit, .. }, Kind::FixedWindow { limit: earlier, .. })
            | (Kind::SlidingWindow { limit, .. }, Kind::SlidingWindow { limit: earlier, .. }) => {
                // The ledger must hear of a new billing day before the window ends.
                limit >= earlier && self.kind.starts() == granted.starts()
            }
            (kind, granted) => kind == granted,
        }
    }

    /// One proxy's share, to be enforced on its own.
    pub(super) fn divided(&self, proxies: u64) -> Terms {
        self.kind.divided(proxies).into()
    }
}
