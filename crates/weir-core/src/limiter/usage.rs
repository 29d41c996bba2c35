//! Requests to the policy's `usage_path`, which the proxy answers itself.

use weir_policy::Span;

use super::parts::{Decision, Parts, env};
use crate::claim::{Claim, Pending};
use crate::decide::read_usage;
use crate::kind::Wait;
use crate::lease::Waiting;
use crate::reason::Reason;
use crate::refusal::Refusal;
use crate::reply::usage_body;
use crate::rules::Rules;
use crate::store::CellStore;
use crate::time::Now;

/// Callers can make up keys, so a worker asks the ledger about them only this often, after a burst
/// of a second's worth.
const LOOKUP_INTERVAL: Span = Span::millis(10);

impl<S: CellStore> Parts<S> {
    pub fn start_usage_query(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        pending: Pending,
    ) -> Decision {
        let decision = self.answer_usage(rules, now, id, pending, false);
        if let (Decision::Hold, Some(ledger)) = (&decision, &mut self.ledger) {
            ledger.waiters.start_timeout(now.monotonic, id);
        }
        decision
    }

    /// Answers, or holds the request while the ledger is asked for the figures that are lacking.
    pub fn answer_usage(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        mut pending: Pending,
        is_overdue: bool,
    ) -> Decision {
        let body = self.with_budgets(rules, now, |context, cells| {
            context.env.ledger.overdue_since = is_overdue.then_some(pending.arrival.at);
            usage_body(&read_usage(context, cells, &mut pending.claims))
        });
        let with = |wait| {
            pending
                .claims
                .iter()
                .filter(move |claim| claim.wait == wait)
        };
        if let Some(claim) = with(Wait::Unreachable).next() {
            let limit = Some(claim.limit.into());
            return Decision::Refuse(Refusal::of_usage_query(
                503,
                Reason::LedgerUnreachable,
                limit,
            ));
        }
        let lacking: Vec<&Claim> = with(Wait::Lease).collect();
        if lacking.is_empty() {
            return Decision::Refuse(Refusal::with_usage(body));
        }
        if self.lookups_paid_at > now.monotonic + Span::SECOND {
            return Decision::Refuse(Refusal::of_usage_query(429, Reason::TooManyLookups, None));
        }
        self.lookups_paid_at =
            self.lookups_paid_at.max(now.monotonic) + LOOKUP_INTERVAL * lacking.len() as u64;
        let env = env(&self.workers, &self.ledger, now);
        for (index, claim) in lacking.iter().enumerate() {
            let waiting = (index + 1 == lacking.len()).then_some(Waiting::Request(id));
            if let Some(ledger) = &mut self.ledger {
                ledger.ask_figure(&env, claim.target(rules), claim.kind(rules), waiting);
            }
        }
        self.held.insert(id, pending);
        Decision::Hold
    }
}
