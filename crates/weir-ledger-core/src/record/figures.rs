//! How a budget stands, for an operator.

use weir_core::Instant;
use weir_core::kind::{Algorithm, Env};
use weir_core::wire::Label;
use weir_policy::{Amount, Kind, Span};

use super::budget::{ClosedWindow, Record};
use crate::period::Period;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub label: Option<Label>,
    /// The caller's own terms, once a proxy has asked under them.
    pub kind: Option<Kind>,
    pub used: Amount,
    pub held: Amount,
    /// What is left of an operator's grants.
    pub credit: Amount,
    /// The limit, with what grants have paid and have left.
    pub allowance: Amount,
    /// Since the Unix epoch: a fixed window's end, or when another kind will have all its quota back.
    pub resets: Option<Span>,
    pub(crate) window: u64,
    pub closed: Vec<ClosedWindow>,
}

pub struct PeriodUsage {
    pub used: Amount,
    /// Whether the open window is among the period's.
    pub is_open: bool,
    /// The end of its last window.
    pub end: Span,
}

impl Figures {
    /// What is held counts as remaining, as it does in the headers that callers see.
    pub fn remaining(&self) -> Amount {
        self.allowance - self.used
    }

    /// `None` if nothing was used or held in the period.
    pub fn usage_in(&self, period: Period) -> Option<PeriodUsage> {
        let kind = self.kind?;
        let is_open = period.contains(kind, self.window);
        let open = ClosedWindow {
            end: self.resets?,
            id: self.window,
            used: self.used,
        };
        let windows = || {
            self.closed
                .iter()
                .chain([&open])
                .filter(|it| period.contains(kind, it.id))
        };
        let usage = PeriodUsage {
            used: windows().map(|window| window.used).sum(),
            is_open,
            end: windows().next_back()?.end,
        };
        (usage.used > Amount::ZERO || (is_open && self.held > Amount::ZERO)).then_some(usage)
    }
}

impl Record {
    pub fn figures(&self, now: Instant) -> Figures {
        let terms = self.terms();
        let (used, credit) = (self.used(&terms, now), self.credits.left(now));
        let held = self.counted(&terms, now) + self.paid(&terms) - used + self.leases.outstanding();
        let resets = self.usage.as_ref().map(|usage| match terms.is_fixed() {
            true => usage.window_end(),
            false if terms.counts_failures() => {
                Span(now.0) + usage.refill(&terms.algorithm, &Env::at(now))
            }
            false => Span(usage.idle_at(&terms.algorithm, &Env::at(now)).max(now).0),
        });
        let limit = match self.kind {
            Kind::Concurrency { limit } => limit,
            _ => terms.quota.amount,
        };
        let is_seen = self.usage.is_some() || self.leases.iter().next().is_some();
        Figures {
            label: self.label.clone(),
            kind: is_seen.then_some(self.kind),
            used,
            held,
            credit,
            allowance: limit + self.paid(&terms) + credit,
            resets,
            window: self.window(),
            closed: self.closed.clone(),
        }
    }
}
