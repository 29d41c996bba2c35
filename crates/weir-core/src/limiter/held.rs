//! Requests that are held, in a queue or for a lease, until they are decided again.

use weir_policy::{Amount, Span};

use super::parts::{Action, Decision, Parts, env};
use crate::claim::{Arrival, Claim, Pending, Role, Verdict};
use crate::decide::{Next, decide, inspect};
use crate::kind::Wait;
use crate::lease::Waiting;
use crate::queue::{Due, QueueEntry};
use crate::reason::Reason;
use crate::rules::Rules;
use crate::store::CellStore;
use crate::time::{Instant, Now};

impl<S: CellStore> Parts<S> {
    /// Does what the decision says. `deadline` is that of a queue which the request has left.
    pub fn carry_out(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        mut pending: Pending,
        next: Next,
        deadline: Instant,
    ) -> Decision {
        match next {
            Next::Admit if pending.arrival.role != Role::Plain => {
                return self.conclude(rules, now, id, pending, None);
            }
            Next::Refuse(reason) if pending.arrival.role != Role::Plain => {
                return self.conclude(rules, now, id, pending, Some(reason));
            }
            Next::Admit => {
                return Decision::Admit(self.admit(
                    rules,
                    now,
                    pending.claims,
                    &mut pending.arrival,
                ));
            }
            Next::Refuse(reason) => {
                return Decision::Refuse(self.refuse(rules, now, pending, reason));
            }
            Next::Lease => {
                self.ledger
                    .iter_mut()
                    .for_each(|ledger| ledger.waiters.start_timeout(now.monotonic, id));
                self.metrics
                    .iter_mut()
                    .for_each(|metrics| metrics.await_leases(now.monotonic, &pending.claims));
                self.ask_for_leases(rules, now, id, &pending, None);
            }
            Next::Queue(index) => {
                let entry = self.queue_entry(rules, now, &pending, index, deadline);
                let claim = &mut pending.claims[index];
                if !self
                    .queues
                    .join(&env(&self.workers, &self.ledger, now), id, entry)
                {
                    claim.verdict = Verdict::Refuses;
                    let full = Next::Refuse(Reason::QueueFull);
                    return self.carry_out(rules, now, id, pending, full, deadline);
                }
                claim.flags.has_waited = true;
                self.metrics
                    .iter_mut()
                    .for_each(|metrics| metrics.queue(now.monotonic, claim));
            }
        }
        self.held.insert(id, pending);
        Decision::Hold
    }

    fn queue_entry(
        &self,
        rules: &Rules,
        now: Now,
        Pending { claims, arrival }: &Pending,
        index: usize,
        deadline: Instant,
    ) -> QueueEntry {
        let claim = &claims[index];
        let (limit, key) = (claim.limit.into(), claim.key(rules));
        let wait = claim
            .limit(rules)
            .queue
            .as_ref()
            .map(|queue| queue.wait)
            .unwrap_or_default();
        let wait = match arrival.role {
            Role::Job { hold_ms, .. } => Span::millis(hold_ms.into()),
            _ => wait,
        };
        let timeout = arrival
            .timeouts
            .shortest()
            .map_or(Instant::NEVER, |span| arrival.at + span);
        QueueEntry {
            line: self.queues.line(limit, key),
            claim: index,
            limit,
            key,
            rank: claim.rank(),
            cost: claim.expected_cost().max(Amount(1)),
            since: arrival.at,
            deadline: deadline.min(timeout).min(now.monotonic + wait),
            timeout,
        }
    }

    /// A request that has an entry in a queue waits for its leases there.
    fn ask_for_leases(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        Pending { claims, arrival }: &Pending,
        entry: Option<&QueueEntry>,
    ) {
        let env = env(&self.workers, &self.ledger, now);
        let Some(ledger) = &mut self.ledger else {
            return;
        };
        let last = claims.iter().rposition(Claim::lacks_lease);
        let waiting = entry.map_or(Waiting::Request(id), |entry| Waiting::Line(entry.line));
        for (index, claim) in claims.iter().enumerate().filter(|it| it.1.lacks_lease()) {
            let cost = claim.cost.max(Amount(1));
            // A queue's own cost is counted when the ask is made.
            let is_queued = entry.is_some_and(|entry| entry.claim == index);
            let need = if is_queued { Amount::ZERO } else { cost };
            // A request that waits for a permit to come back asks less and less often.
            let is_polling = claim.rule(rules).lends() && entry.is_none();
            let delay = if is_polling {
                Span((env.now - arrival.at).0 / 2)
            } else {
                Span::ZERO
            };
            ledger.ask(
                &env,
                (claim.target(rules), claim.kind(rules)),
                cost,
                need,
                (Some(index) == last).then_some(waiting),
                delay,
            );
        }
    }

    pub fn leave_queue(&mut self, now: Now, id: u64, was_served: bool) -> Option<QueueEntry> {
        let entry = self
            .queues
            .leave(&env(&self.workers, &self.ledger, now), id, was_served)?;
        self.metrics
            .iter_mut()
            .for_each(|metrics| metrics.touch(now.monotonic, entry.limit));
        Some(entry)
    }

    /// Decides the held requests that are due, and then asks the ledger what must be asked.
    pub fn serve(&mut self, rules: &Rules, now: Now) {
        while self.answers.len() < self.answers_per_call
            && (self.serve_lease_waiter(rules, now) || self.serve_queue(rules, now))
        {}
        self.queues.stop_serving();
        self.with_ledger(rules, now, |ledger, env, leases| {
            ledger.send_due(env, leases)
        });
    }

    /// False if nothing was due.
    fn serve_lease_waiter(&mut self, rules: &Rules, now: Now) -> bool {
        let Some(ledger) = &mut self.ledger else {
            return false;
        };
        let is_waiting = |id| self.held.contains_key(&id) && self.queues.entry(id).is_none();
        let (id, is_overdue) = match ledger.waiters.poll_answered() {
            Some(Waiting::Request(id)) if is_waiting(id) => (id, false),
            Some(Waiting::Request(_)) => return true,
            Some(Waiting::Line(line)) => {
                self.queues.visit(line, now.monotonic);
                return true;
            }
            None => match ledger.waiters.poll_overdue(now.monotonic, is_waiting) {
                Some(id) => (id, true),
                None => return false,
            },
        };
        let Some(mut pending) = self.held.remove(&id) else {
            return true;
        };
        if pending.arrival.is_usage_query {
            if let Decision::Refuse(refusal) =
                self.answer_usage(rules, now, id, pending, is_overdue)
            {
                self.answers.push_back(Action::Refuse { id, refusal });
            }
            return true;
        }
        let next = self.with_budgets(rules, now, |context, cells| {
            context.env.ledger.overdue_since = is_overdue.then_some(pending.arrival.at);
            decide(context, cells, &mut pending.claims, &pending.arrival, None)
        });
        if next == Next::Lease {
            self.ask_for_leases(rules, now, id, &pending, None);
            self.held.insert(id, pending);
        } else {
            self.answer(rules, now, id, pending, next, Instant::NEVER);
        }
        true
    }

    /// False if nothing was due.
    fn serve_queue(&mut self, rules: &Rules, now: Now) -> bool {
        match self.queues.poll_due(&env(&self.workers, &self.ledger, now)) {
            None => return false,
            Some(Due::Displaced(id)) => self.turn_away(rules, now, id, Reason::QueueFull),
            Some(Due::Expired(id)) => self.turn_away(rules, now, id, Reason::WaitTooLong),
            Some(Due::Turn {
                id,
                entry,
                is_first,
            }) => self.take_turn(rules, now, id, &entry, is_first),
        }
        true
    }

    fn take_turn(&mut self, rules: &Rules, now: Now, id: u64, entry: &QueueEntry, is_first: bool) {
        let Some(mut pending) = self.held.remove(&id) else {
            self.leave_queue(now, id, false);
            return;
        };
        let next = self.with_budgets(rules, now, |context, cells| {
            decide(
                context,
                cells,
                &mut pending.claims,
                &pending.arrival,
                Some(entry),
            )
        });
        let wait = match next {
            Next::Lease => {
                self.ask_for_leases(rules, now, id, &pending, Some(entry));
                Wait::Lease
            }
            Next::Queue(index) if index == entry.claim => pending.claims[index].wait,
            _ => {
                self.leave_queue(now, id, next == Next::Admit);
                return self.answer(rules, now, id, pending, next, entry.deadline);
            }
        };
        self.queues.postpone(now.monotonic, entry, wait, is_first);
        self.held.insert(id, pending);
    }

    fn turn_away(&mut self, rules: &Rules, now: Now, id: u64, reason: Reason) {
        let (Some(entry), Some(mut pending)) =
            (self.leave_queue(now, id, false), self.held.remove(&id))
        else {
            return;
        };
        // It is told what it would meet if it came again.
        let retry = Arrival {
            at: now.monotonic,
            origin: pending.arrival.origin,
            ..Arrival::default()
        };
        self.with_budgets(rules, now, |context, cells| {
            inspect(context, cells, &mut pending.claims, &retry)
        });
        pending.claims[entry.claim].verdict = Verdict::Refuses;
        self.answer(
            rules,
            now,
            id,
            pending,
            Next::Refuse(reason),
            Instant::NEVER,
        );
    }

    fn answer(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        pending: Pending,
        next: Next,
        deadline: Instant,
    ) {
        match self.carry_out(rules, now, id, pending, next, deadline) {
            Decision::Admit(admission) => self.answers.push_back(Action::Release { id, admission }),
            Decision::Refuse(refusal) => self.answers.push_back(Action::Refuse { id, refusal }),
            Decision::Hold => {}
        }
    }
}
