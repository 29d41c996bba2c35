//! What is measured rather than counted: how a limit stands now.

use weir_policy::{Amount, Kind};

use super::totals::Totals;
use crate::kind::{Algorithm, Circuit, Control, Env, Follows};
use crate::lease::{FleetStatus, Target};
use crate::queue::Queues;
use crate::rules::Rules;
use crate::shared::Shared;
use crate::store::CellStore;

/// Where the numbers are read from.
pub(crate) struct Sources<'a, S> {
    pub env: Env<'a>,
    pub rules: &'a Rules,
    pub shared: Shared,
    pub cells: &'a mut S,
    pub queues: &'a Queues,
}

#[derive(Default)]
pub(super) struct BudgetLevel {
    pub capacity: Amount,
    pub used: Amount,
    pub control: Option<Control>,
    pub why: Option<String>,
}

#[derive(Default)]
pub(super) struct Levels {
    pub in_flight: u64,
    pub waiting: u64,
    is_unreachable: bool,
    /// The budget that all callers share.
    pub budget: BudgetLevel,
}

impl<S: CellStore> Sources<'_, S> {
    pub(super) fn fleet(&self) -> FleetStatus {
        self.shared.get(FleetStatus::entry(&self.rules.name))
    }

    pub(super) fn budget(
        &mut self,
        limit: usize,
        rule: u32,
        kind: Option<Kind>,
        caller: u64,
    ) -> BudgetLevel {
        let target = Target {
            limit: limit as u16,
            rule,
            key: self.rules.rule(limit, rule).key_of(caller),
        };
        self.rules.with_slot(target, kind, |slot| {
            let usage = self.cells.read(&self.env, slot).usage;
            BudgetLevel {
                capacity: usage.capacity(slot.terms),
                used: usage.used(slot.terms, &self.env),
                control: usage.control(),
                why: usage.explain(),
            }
        })
    }

    pub(super) fn levels(&mut self, limit: usize, totals: &Totals) -> Levels {
        Levels {
            in_flight: totals.in_flight(&self.env),
            waiting: self
                .queues
                .read(&self.env, limit)
                .map_or(0, |queue| queue.count().into()),
            is_unreachable: self.rules.policy.limits[limit].fleet.is_some()
                && self.fleet().is_unreachable,
            budget: self.budget(limit, 0, None, 0),
        }
    }
}

pub(super) fn gauges(
    rules: &Rules,
    index: usize,
    levels: &Levels,
) -> impl Iterator<Item = (&'static str, u64)> + use<> {
    let (limit, rule) = (&rules.policy.limits[index], rules.rule(index, 0));
    let is_whole = limit.per.is_empty();
    let circuit = match levels.budget.control {
        Some(Control::Breaker(Circuit::Probing)) => 1,
        Some(Control::Breaker(circuit)) if circuit.is_open() => 2,
        _ => 0,
    };
    let gauges = [
        (true, "in_flight", levels.in_flight),
        (
            limit.fleet.is_some(),
            "ledger_unreachable",
            levels.is_unreachable.into(),
        ),
        (limit.holds_requests(), "waiting", levels.waiting),
        (
            is_whole && rule.holds_permit(),
            "current_limit",
            levels.budget.capacity.whole_units(),
        ),
        (
            is_whole && rule.traits.follows == Follows::Health,
            "breaker_state",
            circuit,
        ),
    ];
    gauges
        .into_iter()
        .filter(|gauge| gauge.0)
        .map(|(_, name, level)| (name, level))
}
