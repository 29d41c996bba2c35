//! All that is remembered about one budget.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span};

use super::reservations::Reservations;
use super::retry::{RETRY_MEMORY, RetrySchedule};
use super::usage::{BudgetTerms, BudgetUsage};
use crate::kind::{Algorithm, Demand, Env, Receipt, Wait};
use crate::time::Instant;

/// How long a mean cost counts as recent.
const COST_MEMORY: Span = Span::secs(600);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub(crate) usage: BudgetUsage,
    notes: Option<Box<Notes>>,
}

/// What a budget has no use for while costs are fixed and nobody is refused.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Notes {
    retries: Option<RetrySchedule>,
    /// The mean of recent measured costs, and when the last was measured.
    mean_cost: Option<(Amount, Instant)>,
    reservations: Reservations,
}

impl Notes {
    #[inline]
    fn expires(&self) -> Instant {
        // A reservation that was forgotten would be closed in place of another.
        if !self.reservations.is_empty() {
            return Instant::NEVER;
        }
        let retries = self.retries.as_ref().map(|it| it.horizon + RETRY_MEMORY);
        let mean_cost = self.mean_cost.map(|mean| mean.1 + COST_MEMORY);
        retries
            .unwrap_or_default()
            .max(mean_cost.unwrap_or_default())
    }
}

impl Cell {
    pub(crate) fn unused(terms: &BudgetTerms) -> Self {
        Self {
            usage: BudgetUsage::unused(terms),
            notes: None,
        }
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self, terms: &BudgetTerms, env: &Env<'_>) {
        self.usage.advance(terms, env);
        if let Some(notes) = &mut self.notes {
            notes
                .retries
                .take_if(|retries| retries.horizon + RETRY_MEMORY <= env.now);
            notes
                .mean_cost
                .take_if(|mean| mean.1 + COST_MEMORY <= env.now);
            if !notes.reservations.is_empty() {
                notes.reservations.drop_dead(env);
            }
            self.drop_empty_notes();
        }
    }

    #[inline]
    fn drop_empty_notes(&mut self) {
        self.notes.take_if(|it| {
            it.retries.is_none() && it.mean_cost.is_none() && it.reservations.is_empty()
        });
    }

    /// Returns the receipt's mark.
    #[inline]
    pub(crate) fn spend(&mut self, terms: &BudgetTerms, env: &Env<'_>, demand: &Demand) -> u64 {
        let mark = self.usage.spend(terms, env, demand);
        if demand.is_reservation {
            let receipt = Receipt {
                worker: env.worker(),
                mark,
                is_open: true,
            };
            self.notes
                .get_or_insert_default()
                .reservations
                .open(receipt, demand.cost);
        }
        mark
    }

    pub(crate) fn settle(
        &mut self,
        terms: &BudgetTerms,
        env: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    ) {
        self.usage.settle(terms, env, receipt, from, to);
        if let Some(notes) = self.notes.as_mut().filter(|_| receipt.is_open) {
            notes.reservations.close(receipt, from);
            self.drop_empty_notes();
        }
    }

    pub(crate) fn has_reservations(&self) -> bool {
        self.notes
            .as_ref()
            .is_some_and(|notes| !notes.reservations.is_empty())
    }

    /// The wait if every open reservation were refunded now.
    pub(crate) fn wait_if_refunded(
        &self,
        terms: &BudgetTerms,
        env: &Env<'_>,
        demand: &Demand,
    ) -> Wait {
        let mut usage = self.usage.clone();
        let open = self
            .notes
            .iter()
            .flat_map(|notes| notes.reservations.iter());
        usage.refund_all(terms, env, &Vec::from_iter(open));
        usage.wait(terms, env, demand)
    }

    #[inline]
    pub(crate) fn retries(&self) -> Option<&RetrySchedule> {
        self.notes.as_ref()?.retries.as_ref()
    }

    pub(crate) fn usage_and_retries(&mut self) -> (&BudgetUsage, &mut Option<RetrySchedule>) {
        (&self.usage, &mut self.notes.get_or_insert_default().retries)
    }

    pub(crate) fn mean_cost(&self) -> Option<Amount> {
        Some(self.notes.as_ref()?.mean_cost?.0)
    }

    pub(crate) fn learn_cost(&mut self, cost: Amount, now: Instant) {
        let mean = self.mean_cost().unwrap_or(cost);
        self.notes.get_or_insert_default().mean_cost = Some((Amount((mean * 7 + cost).0 / 8), now));
    }

    /// From which second of the monotonic clock it is as good as new.
    #[inline(always)]
    pub(crate) fn expiry(&self, terms: &BudgetTerms, env: &Env<'_>) -> u32 {
        let notes = self
            .notes
            .as_deref()
            .map(Notes::expires)
            .unwrap_or_default();
        let at = self.usage.idle_at(terms, env).max(notes);
        u32::try_from(at.0.div_ceil(1_000_000)).unwrap_or(u32::MAX)
    }

    /// What a caller would gain if this cell were forgotten; `None` if it must not be, because it
    /// holds permits or its caller was told to wait.
    pub(crate) fn worth(mut self, terms: &BudgetTerms, env: &Env<'_>) -> Option<f64> {
        self.advance(terms, env);
        if self.usage.is_pinned(terms, env) || self.retries().is_some_and(|it| it.horizon > env.now)
        {
            return None;
        }
        let share = self.usage.used(terms, env).as_f64()
            / self.usage.capacity(terms).max(Amount(1)).as_f64();
        Some(if self.retries().is_some() {
            2.0 * share
        } else {
            share
        })
    }
}
