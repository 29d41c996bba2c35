//! What is the same for a lease on quota and a lease on permits.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, OnFailure, Rate, Span};

use crate::kind::{Algorithm, Env, Quota, Terms, Traits, Usage};
use crate::time::Instant;
use crate::wire::{Ask, Grant, LARGEST_TOTAL, LeaseTotals, RecordId};

/// A denial is trusted for no longer, since other proxies may hand quota back.
const LONGEST_DENIAL: Span = Span::SECOND;

#[derive(Clone, Copy, Debug)]
pub struct LeaseTerms {
    pub(super) kind: Kind,
    /// As one proxy would enforce the whole limit.
    pub(super) local: Terms,
    pub(super) quota: Quota,
    pub(super) on_failure: OnFailure,
    has_refunds: bool,
}

impl LeaseTerms {
    pub(crate) fn new(kind: Kind, on_failure: OnFailure, has_refunds: bool) -> Self {
        let local = kind.into();
        let quota = Usage::traits(&local).quota.unwrap_or_default();
        Self {
            kind,
            local,
            quota,
            on_failure,
            has_refunds,
        }
    }

    pub(super) fn traits(&self) -> Traits {
        Usage::traits(&self.local)
    }

    /// One proxy's share, to be enforced on its own.
    pub(super) fn divided(&self, proxies: u64) -> Terms {
        let part = |amount: Amount| Amount(amount.0.div_ceil(proxies));
        let slower = |rate: Rate| Rate {
            period: rate.period * proxies,
            ..rate
        };
        let kind = match self.kind {
            Kind::TokenBucket { rate, burst } => Kind::TokenBucket {
                rate: slower(rate),
                burst: part(burst),
            },
            Kind::LeakyBucket { rate } => Kind::LeakyBucket { rate: slower(rate) },
            Kind::FixedWindow { limit, window } => Kind::FixedWindow {
                limit: part(limit),
                window,
            },
            Kind::SlidingWindow { limit, window } => Kind::SlidingWindow {
                limit: part(limit),
                window,
            },
            kind => kind,
        };
        kind.into()
    }
}

/// What a lease needs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upkeep {
    /// The ledger should hear of it within this time.
    Renew(Span),
    /// Nothing yet, but it must be looked at again.
    Watch,
    /// The ledger knows all that there is to know, and has nothing out.
    Closed,
}

/// What a worker brings to an ask.
pub(crate) struct Asking {
    pub timeout: Span,
    pub record: RecordId,
    /// For a lease that has no id yet.
    pub fresh_id: u64,
    /// The cost of this worker's requests that wait for the lease, and of the whole proxy's queue.
    pub need: Amount,
    pub queued: Amount,
    /// The smallest cost among them.
    pub unit: Option<Amount>,
}

pub(crate) trait Lease {
    fn upkeep(&self, terms: &LeaseTerms, env: &Env<'_>) -> Upkeep;

    fn ask(&mut self, terms: &LeaseTerms, env: &Env<'_>, asking: &Asking) -> Ask;

    fn receive(&mut self, env: &Env<'_>, ask: &Ask, sent: Instant, grant: &Grant);

    fn account(&mut self) -> &mut Account;

    /// A request was refused for want of it.
    fn note_refusal(&mut self, _: Instant) {}
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Denial {
    pub until: Instant,
    pub retry: Instant,
    pub unit: Amount,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    #[serde(with = "postcard::fixint::le")]
    pub id: u64,
    pub granted: Amount,
    pub totals: LeaseTotals,
    /// The totals that the ledger is known to have.
    pub acknowledged: LeaseTotals,
    pub valid_until: Instant,
    pub renewed: Instant,
    /// What the fleet had left at the last reply.
    pub free: Amount,
    pub rivals: u32,
    pub denial: Option<Denial>,
    /// When the ask in flight times out, and its need.
    pub in_flight: Option<(Instant, Amount)>,
    /// Until when this lease alone is cut off.
    pub failed_until: Instant,
    pub unit: Amount,
    pub last_used: Instant,
}

impl Account {
    pub(super) fn advance(&mut self, now: Instant) {
        if now >= self.valid_until {
            self.totals.consumed = self.granted;
        }
        self.denial.take_if(|denial| denial.until <= now);
        self.in_flight.take_if(|ask| ask.0 <= now);
    }

    pub(super) fn available(&self) -> Amount {
        self.granted - self.totals.consumed
    }

    pub(super) fn has_news(&self) -> bool {
        self.totals != self.acknowledged
    }

    pub fn is_cut_off(&self, env: &Env<'_>) -> bool {
        env.ledger.is_unreachable || env.now < self.failed_until
    }

    /// The ledger answered, but could not get at this record.
    pub fn fail(&mut self, now: Instant) {
        self.failed_until = now + LONGEST_DENIAL;
        self.in_flight = Some((self.failed_until, Amount::ZERO));
    }

    /// Each proxy that serves the budget spreads its own part of a crowd.
    pub(super) fn widen(&self, gap: Span) -> Span {
        gap * (u64::from(self.rivals) + 1)
    }

    pub(super) fn is_known(&self) -> bool {
        self.renewed > Instant::default()
    }

    pub(super) fn note_use(&mut self, now: Instant, cost: Amount) {
        self.unit = cost;
        self.last_used = self.last_used.max(now);
    }

    pub(super) fn denial_of(&self, cost: Amount) -> Option<Denial> {
        self.denial
            .filter(|denial| cost.max(Amount(1)) >= denial.unit)
    }

    /// An ask for the waiting requests alone.
    pub(super) fn ask(&mut self, terms: &LeaseTerms, now: Instant, asking: &Asking) -> Ask {
        if self.id == 0 {
            self.id = asking.fresh_id;
        } else if self.granted.max(self.totals.spent) > LARGEST_TOTAL {
            // The old lease expires in the ledger, and is charged in full.
            let unreported = self.totals.spent - self.acknowledged.spent;
            self.id = asking.fresh_id;
            (self.granted, self.acknowledged) = Default::default();
            self.totals = LeaseTotals {
                spent: unreported,
                ..LeaseTotals::default()
            };
        }
        // An ask names a level, so it must cover another worker's that it may overtake.
        let need = asking.need + self.in_flight.map(|ask| ask.1).unwrap_or_default();
        self.in_flight = Some((now + asking.timeout, need));
        Ask {
            record: asking.record,
            lease: self.id,
            kind: terms.kind,
            has_refunds: terms.has_refunds,
            granted: self.granted,
            totals: self.totals,
            covered: self.acknowledged.spent + (self.granted - self.acknowledged.consumed),
            refunds_sent: Amount::ZERO,
            window: 0,
            refund_age: Span::ZERO,
            held: Amount::ZERO,
            unit: asking.unit.unwrap_or(self.unit).max(Amount(1)),
            need: need + asking.queued,
            want: Amount::ZERO,
        }
    }

    /// Says whether the grant is for this lease.
    pub(super) fn receive(
        &mut self,
        now: Instant,
        ask: &Ask,
        sent: Instant,
        grant: &Grant,
    ) -> bool {
        if ask.lease != self.id {
            return false;
        }
        self.in_flight = None;
        self.acknowledged = self.acknowledged.max(LeaseTotals {
            consumed: grant.consumed,
            ..ask.totals
        });
        self.totals.consumed = self.totals.consumed.max(grant.consumed);
        // Counted from the sending, less 1% for a slow clock, it ends here before it does in the ledger.
        let valid_until = sent + (grant.valid_for - Span(grant.valid_for.0 / 100));
        if valid_until > now {
            self.valid_until = self.valid_until.max(valid_until);
            self.granted = self.granted.max(grant.granted);
        }
        self.granted = self.granted.max(self.totals.consumed);
        (self.renewed, self.free, self.rivals) = (now.max(Instant(1)), grant.free, grant.rivals);
        let denial = |retry: Span| Denial {
            until: now + retry.min(LONGEST_DENIAL),
            retry: now + retry,
            unit: ask.unit,
        };
        self.denial = grant.retry.map(denial);
        true
    }
}
