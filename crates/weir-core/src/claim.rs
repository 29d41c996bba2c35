//! One limit's part in a request, from matching to settlement.

use std::sync::Arc;

use serde::Serialize;
use weir_policy::{Amount, CostId, Kind, Limit, Span};

use crate::budget::BudgetTerms;
use crate::deadline::Timeouts;
use crate::kind::{Control, Origin, Wait};
use crate::lease::Target;
use crate::llm::Quote;
use crate::matching::Facts;
use crate::queue::Rank;
use crate::request::Request;
use crate::rules::{LimitRules, Rule, Rules};
use crate::store::Slot;
use crate::time::Instant;
use crate::workers::WorkerId;

/// What one limit says to a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Fits,
    Waits,
    Refuses,
    /// A shadow limit's refusal.
    WouldRefuse,
}

/// Where a request stands with one limit that it falls under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct LimitStatus {
    /// An index into the policy's limits.
    pub limit: usize,
    /// The digest of the caller's keys; 0 for a limit without `per`.
    #[serde(skip)]
    pub caller: u64,
    pub cost: Amount,
    pub capacity: Amount,
    pub remaining: Amount,
    pub verdict: Verdict,
    pub control: Option<Control>,
}

/// What a claim has taken from its budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Charge {
    #[default]
    None,
    /// It may yet be refunded.
    Reserved,
    Spent,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Claim {
    pub limit: u16,
    /// An index into its limit's rules, of which 0 has the limit's own terms.
    pub rule: u32,
    pub caller: u64,
    pub cost: Amount,
    pub verdict: Verdict,
    pub wait: Wait,
    pub charge: Charge,
    /// These two find the charge again.
    pub worker: WorkerId,
    pub mark: u64,
    pub capacity: Amount,
    pub remaining: Amount,
    pub refill_seconds: u32,
    pub flags: Flags,
    pub details: Option<Box<Details>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    /// Its caller found no room, and draws on the budget that all callers share.
    pub has_overflowed: bool,
    pub has_evicted: bool,
    pub has_waited: bool,
    pub is_backlogged: bool,
    /// It was decided without the ledger.
    pub is_degraded: bool,
    /// The ledger has yet to be told who its caller is.
    pub lacks_label: bool,
    /// Reports follow its caller or its tenant.
    pub is_followed: bool,
    /// Its budget has refused someone lately.
    pub has_refused: bool,
    /// Several of them are still waiting, so it no longer matters who this caller is.
    pub has_many_refused: bool,
}

/// What only some limits need.
#[derive(Clone, Debug, Default)]
pub(crate) struct Details {
    pub rank: Rank,
    pub tenant: Option<u64>,
    pub estimate: Option<Estimate>,
    pub quote: Option<Box<Quote>>,
    /// Set if refunds could end its wait sooner: the wait if every reservation were refunded.
    pub soonest: Option<Span>,
    pub control: Option<Control>,
    /// Shared, so that a slot can borrow them while the claim is changed.
    pub own_terms: Option<Arc<OwnTerms>>,
}

/// The terms that a request's keys gave, where they differ from its rule's defaults.
#[derive(Debug)]
pub(crate) struct OwnTerms {
    pub kind: Kind,
    pub terms: BudgetTerms,
}

/// What is known of a cost that will be read from the response.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub cost: CostId,
    /// A budget with this much has room.
    pub least: Amount,
    /// The policy's estimate, or what the request states.
    pub asked: Amount,
    /// Whether the budget's recent mean may raise that.
    pub learns: bool,
    /// The result, which is reserved if it fits.
    pub guess: Amount,
}

impl Claim {
    #[inline]
    pub fn limit<'a>(&self, rules: &'a Rules) -> &'a Limit {
        &rules.policy.limits[usize::from(self.limit)]
    }

    #[inline]
    pub fn limit_rules<'a>(&self, rules: &'a Rules) -> &'a LimitRules {
        &rules.limits[usize::from(self.limit)]
    }

    #[inline]
    pub fn rule<'a>(&self, rules: &'a Rules) -> &'a Rule {
        &self.limit_rules(rules).rules[self.rule as usize]
    }

    #[inline]
    pub fn own_terms(&self) -> Option<&Arc<OwnTerms>> {
        self.details.as_ref()?.own_terms.as_ref()
    }

    pub fn kind(&self, rules: &Rules) -> Kind {
        self.own_terms()
            .map_or(self.rule(rules).kind, |own| own.kind)
    }

    #[inline]
    pub fn terms<'a>(&'a self, rules: &'a Rules) -> &'a BudgetTerms {
        self.own_terms()
            .map_or(&self.rule(rules).terms, |own| &own.terms)
    }

    /// The key of its budget.
    #[inline]
    pub fn key(&self, rules: &Rules) -> u64 {
        match self.flags.has_overflowed {
            true => 0,
            false => self.rule(rules).key_of(self.caller),
        }
    }

    /// `own` is its [own terms](Self::own_terms), held apart from it.
    #[inline]
    pub fn slot<'a>(&self, rules: &'a Rules, own: Option<&'a OwnTerms>) -> Slot<'a> {
        Slot {
            limit: self.limit.into(),
            key: self.key(rules),
            terms: own.map_or(&self.rule(rules).terms, |own| &own.terms),
        }
    }

    pub fn target(&self, rules: &Rules) -> Target {
        Target {
            limit: self.limit,
            rule: self.rule,
            key: self.key(rules),
        }
    }

    /// The cost that is read from the response, if one is.
    pub fn measured(&self) -> Option<CostId> {
        Some(self.estimate()?.cost)
    }

    pub fn details(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    pub fn rank(&self) -> Rank {
        self.details
            .as_ref()
            .map(|details| details.rank)
            .unwrap_or_default()
    }

    pub fn tenant(&self) -> Option<u64> {
        self.details.as_ref()?.tenant
    }

    pub fn estimate(&self) -> Option<Estimate> {
        self.details.as_ref()?.estimate
    }

    pub fn soonest(&self) -> Option<Span> {
        self.details.as_ref()?.soonest
    }

    /// The cost that it is expected to have, which may be more than there was room to reserve.
    pub fn expected_cost(&self) -> Amount {
        self.estimate().map_or(self.cost, |estimate| estimate.guess)
    }

    pub fn quote(&self) -> Option<&Quote> {
        self.details.as_ref()?.quote.as_deref()
    }

    /// What it costs if its reply does not say. A model may have written all that it was allowed to,
    /// even if that is more than the budget holds.
    pub fn unread_cost(&self) -> Amount {
        let asked = self.quote().and(self.estimate()).map(|it| it.asked);
        self.expected_cost().max(asked.unwrap_or_default())
    }

    /// Equal for a request and its retry, whatever shadows there are.
    pub fn fingerprint(claims: &[Self], rules: &Rules, facts: &Facts<'_, impl Request>) -> u64 {
        let enforced = claims.iter().filter(|claim| !claim.limit(rules).shadow);
        facts.fingerprint(enforced.map(|claim| claim.caller))
    }

    pub fn lacks_lease(&self) -> bool {
        self.wait == Wait::Lease && self.verdict == Verdict::Waits
    }

    #[inline]
    pub fn status(&self) -> LimitStatus {
        LimitStatus {
            limit: self.limit.into(),
            caller: self.caller,
            cost: self.cost,
            capacity: self.capacity,
            remaining: self.remaining,
            verdict: self.verdict,
            control: self.details.as_ref().and_then(|details| details.control),
        }
    }
}

/// What must be known of a request after the host has put its headers away. Each part is filled in
/// only if something will need it.
#[derive(Debug, Default)]
pub(crate) struct Arrival {
    pub at: Instant,
    pub is_grpc: bool,
    pub is_usage_query: bool,
    pub role: Role,
    pub timeouts: Timeouts,
    pub origin: Origin,
    pub fingerprint: u64,
    /// The caller's name under each claim.
    pub callers: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Plain,
    /// It may become a job.
    Candidate,
    /// It waits in any queue, for as long as its [ticket](crate::jobs::Ticket) says.
    Job { hold_ms: u32, patience_s: u32 },
}

/// A request that has no answer yet.
pub(crate) struct Pending {
    pub claims: Vec<Claim>,
    pub arrival: Arrival,
}
