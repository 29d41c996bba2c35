//! What is the same for a lease on quota and a lease on permits.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Kind, Span};

use super::terms::LeaseTerms;
use crate::kind::Env;
use crate::time::Instant;
use crate::wire::{Ask, Grant, LeaseTotals, RecordId};

/// A denial is trusted for no longer, since quota may be handed back, or granted by an operator.
pub(super) const LONGEST_DENIAL: Span = Span::millis(800);
/// The same, when others hold enough to end the shortage.
const HELD_DENIAL: Span = Span::millis(100);

/// What a lease needs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upkeep {
    /// The ledger should hear of it within this time.
    Renew(Span),
    /// Nothing yet, but it must be looked at again then.
    Watch(Instant),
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

    /// Returns how many more of a shadow's requests the ledger found to be over the limit.
    fn receive(
        &mut self,
        terms: &LeaseTerms,
        env: &Env<'_>,
        ask: &Ask,
        sent: Instant,
        grant: &Grant,
    ) -> u64;

    fn account(&mut self) -> &mut Account;

    /// The terms that it is renewed under, once a request has used it.
    fn kind(&self) -> Option<Kind>;

    /// A request was refused for want of it, or would have been.
    fn note_refusal(&mut self, now: Instant);
}

/// A lease as the ledger knows it, and as it has come to be.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Balance {
    #[serde(with = "postcard::fixint::le")]
    pub id: u64,
    pub window: u64,
    pub granted: Amount,
    pub totals: LeaseTotals,
    pub acknowledged: LeaseTotals,
    refunds_sent: Amount,
    closing: Option<Box<Closing>>,
}

/// The first report that left nothing unconfirmed, while it is unanswered. The ledger keeps a lease
/// that is unconfirmed, so if it has forgotten this one, that report got through.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Closing {
    totals: LeaseTotals,
    /// When the ledger may have given up on the lease anyway.
    proves_until: Instant,
}

impl Balance {
    pub fn available(&self) -> Amount {
        self.granted - self.totals.consumed
    }

    /// Hands back all but this much.
    pub fn keep(&mut self, most: Amount) {
        self.totals.consumed += self.available() - most;
    }

    pub fn has_news(&self) -> bool {
        let figures = |it: &LeaseTotals| (it.consumed, it.spent, it.refunded, it.open());
        figures(&self.totals) != figures(&self.acknowledged)
    }

    /// Whether the ledger, as last heard, was waiting to be told what became of some of it.
    fn was_unconfirmed(&self) -> bool {
        self.granted > self.acknowledged.consumed || self.acknowledged.open() > Amount::ZERO
    }

    /// Follows a report, and says whether the ledger may forget the lease once it has that. It keeps
    /// an unconfirmed one until `kept_until` at least.
    fn note_closing(&mut self, kept_until: Instant) -> bool {
        if self.was_unconfirmed() && self.available() + self.totals.open() == Amount::ZERO {
            self.closing.get_or_insert(Box::new(Closing {
                totals: self.totals,
                proves_until: kept_until,
            }));
        }
        (self.closing.as_ref()).is_some_and(|closing| closing.totals == self.totals)
    }

    /// What the ledger has counted as spent and as refunded, if it has forgotten the lease.
    fn counted_if_forgotten(&self, now: Instant) -> (Amount, Amount) {
        let told = self.acknowledged;
        match &self.closing {
            Some(closing) if now < closing.proves_until => {
                (closing.totals.spent, closing.totals.refunded)
            }
            // It charged what was lent when the lease lapsed.
            _ if self.was_unconfirmed() => (
                told.spent + (self.granted - told.consumed),
                self.refunds_sent,
            ),
            _ => (told.spent, told.refunded),
        }
    }

    /// An ask that only reports.
    pub fn report(&mut self, terms: &LeaseTerms, kind: Kind, now: Instant, asking: &Asking) -> Ask {
        if self.id == 0 {
            self.id = asking.fresh_id;
        }
        let (covered, credited) = self.counted_if_forgotten(now);
        self.refunds_sent = self.totals.refunded;
        Ask {
            record: asking.record,
            lease: self.id,
            kind,
            spent_under: None,
            drops_excess: terms.is_shadow && !terms.has_refunds && !terms.has_queue,
            window: self.window,
            granted: self.granted,
            totals: self.totals,
            covered,
            credited,
            is_closing: false,
            refund_age: Span::ZERO,
            idle_for: Span::ZERO,
            in_use: Amount::ZERO,
            unit: Amount(1),
            need: Amount::ZERO,
            want: Amount::ZERO,
        }
    }

    pub fn acknowledge(&mut self, ask: &Ask) {
        self.acknowledged = self.acknowledged.max(ask.totals);
        self.closing
            .take_if(|closing| ask.totals.max(closing.totals) == ask.totals);
    }

    fn extend(&mut self, granted: Amount) {
        if granted > self.granted {
            (self.granted, self.closing) = (granted, None);
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Denial {
    until: Instant,
    pub retry: Instant,
    pub soonest: Option<Instant>,
    pub unit: Amount,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(super) balance: Balance,
    pub(super) valid_until: Instant,
    /// When the ledger last answered.
    pub(super) renewed: Instant,
    /// What the fleet had left then, outside all leases.
    pub(super) free: Amount,
    rivals: u32,
    pub(super) denial: Option<Denial>,
    /// When the ask in flight times out, and its need.
    pub(super) in_flight: Option<(Instant, Amount)>,
    /// When it last asked for more, if that is unanswered. The ledger may have lent it all the same.
    pub(super) unanswered: Option<Instant>,
    /// Until when this lease alone is cut off.
    failed_until: Instant,
    pub(super) unit: Amount,
    pub(super) last_used: Instant,
    /// As in the last grant.
    pub label: Option<u32>,
}

impl Account {
    pub(super) fn advance(&mut self, now: Instant) {
        if now >= self.valid_until {
            self.balance.keep(Amount::ZERO);
        }
        self.denial.take_if(|denial| denial.until <= now);
        self.in_flight.take_if(|ask| ask.0 <= now);
    }

    pub(super) fn available(&self) -> Amount {
        self.balance.available()
    }

    /// For a request that has waited its full time without an answer, the ledger is as good as gone.
    pub fn is_cut_off(&self, env: &Env<'_>) -> bool {
        let is_unanswered = env
            .ledger
            .overdue_since
            .is_some_and(|since| self.renewed < since);
        env.ledger.is_unreachable || env.now < self.failed_until || is_unanswered
    }

    /// The ledger answered, but could not get at this record.
    pub(super) fn fail(&mut self, now: Instant) {
        self.failed_until = now + Span::SECOND;
        self.in_flight = Some((self.failed_until, Amount::ZERO));
    }

    /// Each proxy that serves the budget spreads its own part of a crowd.
    pub(super) fn widen(&self, gap: Span) -> Span {
        gap * (u64::from(self.rivals) + 1)
    }

    /// Whether the ledger has answered within `span`.
    pub fn is_fresh(&self, now: Instant, span: Span) -> bool {
        self.is_known() && now < self.renewed + span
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
    pub(super) fn ask(
        &mut self,
        terms: &LeaseTerms,
        kind: Kind,
        now: Instant,
        asking: &Asking,
    ) -> Ask {
        // An ask names a level, so it must cover another worker's that it may overtake.
        let need = asking.need + self.in_flight.map(|ask| ask.1).unwrap_or_default();
        self.in_flight = Some((now + asking.timeout, need));
        let report = self.balance.report(terms, kind, now, asking);
        Ask {
            is_closing: self.balance.note_closing(self.renewed + terms.quota.period),
            unit: asking.unit.unwrap_or(self.unit).max(Amount(1)),
            need: need + asking.queued,
            idle_for: now - self.last_used,
            ..report
        }
    }

    pub(super) fn receive(&mut self, now: Instant, ask: &Ask, sent: Instant, grant: &Grant) {
        self.in_flight = None;
        self.unanswered.take_if(|asked| *asked <= sent);
        self.balance.acknowledge(ask);
        self.balance.extend(grant.granted);
        // Counted from the sending, less 1% for a slow clock, it ends here before it does in the ledger.
        self.valid_until = sent + (grant.valid_for - Span(grant.valid_for.0 / 100));
        self.label = grant.label;
        (self.renewed, self.free, self.rivals) = (now.max(Instant(1)), grant.free, grant.rivals);
        let trusted = grant.soonest.map_or(LONGEST_DENIAL, |soonest| {
            soonest.clamp(HELD_DENIAL, LONGEST_DENIAL)
        });
        self.denial = grant.retry.map(|retry| Denial {
            until: now + retry.min(trusted),
            retry: now + retry,
            soonest: grant.soonest.map(|soonest| now + soonest),
            unit: ask.unit,
        });
        if now >= self.valid_until {
            self.balance.keep(Amount::ZERO);
        }
    }
}
