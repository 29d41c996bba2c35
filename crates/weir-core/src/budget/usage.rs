//! A budget is counted in this proxy, or leased from the ledger.

use weir_policy::{Amount, Kind, Limit, OnFailure, Span};

use crate::kind::{
    Algorithm, Control, Demand, Env, Follows, Observation, Receipt, Traits, Usage, Wait, any_of,
};
use crate::lease::{AttemptLease, Lease, LeaseTerms, PermitLease, QuotaLease};
use crate::time::Instant;

any_of! {
    BudgetUsage, BudgetTerms {
        Local(Usage) = Usage,
        LeasedQuota(Box<QuotaLease>) = QuotaLease,
        LeasedPermits(Box<PermitLease>) = PermitLease,
        LeasedAttempts(Box<AttemptLease>) = AttemptLease,
    }
}

impl BudgetTerms {
    /// `kind` is the limit's own, or an override's. `fleet` is set if the fleet shares it.
    pub(crate) fn new(
        limit: &Limit,
        kind: Kind,
        fleet: Option<OnFailure>,
        has_refunds: bool,
    ) -> Self {
        let local = kind.into();
        match fleet.map(|on_failure| LeaseTerms::new(limit, kind, on_failure, has_refunds)) {
            None => Self::Local(local),
            Some(terms) => match Usage::traits(&local).follows {
                Follows::End => Self::LeasedPermits(terms),
                Follows::Outcome => Self::LeasedAttempts(terms),
                _ => Self::LeasedQuota(terms),
            },
        }
    }
}

impl BudgetUsage {
    #[inline]
    pub(crate) fn lease<'a>(
        &mut self,
        terms: &'a BudgetTerms,
    ) -> Option<(&mut dyn Lease, &'a LeaseTerms)> {
        match (self, terms) {
            (Self::LeasedQuota(lease), BudgetTerms::LeasedQuota(terms)) => {
                Some((&mut **lease, terms))
            }
            (Self::LeasedPermits(lease), BudgetTerms::LeasedPermits(terms)) => {
                Some((&mut **lease, terms))
            }
            (Self::LeasedAttempts(lease), BudgetTerms::LeasedAttempts(terms)) => {
                Some((&mut **lease, terms))
            }
            _ => None,
        }
    }
}
