//! What a host calls, apart from [a request's arrival](super::requests).

use rustc_hash::FxHashMap;
use weir_policy::{KeyId, Policy};

use super::parts::{Action, Parts, Setup};
use crate::admission::{Admission, End, Settled};
use crate::claim::Claim;
use crate::client::Client;
use crate::decide::{settle_end, settle_response};
use crate::jobs::{self, JobReply};
use crate::metrics::{Stat, report::Report};
use crate::refusal::Refusal;
use crate::reply::{HeaderEdit, Replies, Reply, about_job, passes_for_forwarded};
use crate::request::{Headers, Request};
use crate::rules::Rules;
use crate::store::{CellStore, MemoryCells};
use crate::time::{Instant, Now};
use crate::workers::Mail;

/// How many lists of claims are kept for later requests.
const MOST_SPARE: usize = 256;

pub struct Limiter<S = MemoryCells> {
    pub(super) rules: Rules,
    replies: Replies,
    pub(super) parts: Parts<S>,
    /// Whether it must tick while idle, for others to see which workers have died.
    is_watchful: bool,
    /// Admitted requests that have not ended.
    pub(super) in_flight: u64,
    pub(super) spare: Vec<Vec<Claim>>,
    /// Of those held requests whose refusal would depend on their client.
    pub(super) clients: FxHashMap<u64, Box<Client>>,
}

impl<S: CellStore> Limiter<S> {
    pub fn new(policy: Policy, setup: Setup<'_>, cells: S) -> Self {
        let (rules, parts) = Parts::new(policy, setup, cells);
        Self::assemble(Replies::new(&rules), rules, parts)
    }

    /// As a new one on the same policy, but spared the work of preparing that.
    pub(crate) fn restarted(self, setup: Setup<'_>, cells: S) -> Self {
        let parts = Parts::for_rules(&self.rules, setup, cells);
        Self::assemble(self.replies, self.rules, parts)
    }

    fn assemble(replies: Replies, rules: Rules, parts: Parts<S>) -> Self {
        Self {
            replies,
            is_watchful: rules.holds_anything(),
            rules,
            parts,
            in_flight: 0,
            spare: Vec::new(),
            clients: FxHashMap::default(),
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.rules.policy
    }

    /// The policy's name, or the default.
    pub fn name(&self) -> &str {
        &self.rules.name
    }

    /// A held caller has left.
    pub fn handle_cancel(&mut self, now: Now, id: u64) {
        self.parts.held.remove(&id);
        self.clients.remove(&id);
        self.parts.leave_queue(now, id, false);
        self.parts.forget_job_request(&self.rules, now, id);
    }

    #[inline]
    pub fn handle_response(
        &mut self,
        now: Now,
        admission: &mut Admission,
        response: &impl Headers,
    ) {
        let Admission { claims, progress } = admission;
        if let Some(progress) = progress
            .as_mut()
            .filter(|it| it.follows_response && it.replied.is_none())
        {
            self.parts.with_budgets(&self.rules, now, |context, cells| {
                settle_response(context, cells, claims, progress, response)
            });
        }
    }

    /// Must follow every admission, however the request ends.
    #[inline]
    pub fn handle_end(&mut self, now: Now, admission: Admission, end: End) -> Settled<'_> {
        let is_timed = admission.is_timed();
        let Admission {
            mut claims,
            progress,
        } = admission;
        if claims.is_empty() {
            return Settled(&[]);
        }
        self.in_flight = self.in_flight.saturating_sub(1);
        for claim in &mut claims {
            let is_missing = progress
                .as_ref()
                .filter(|_| is_timed)
                .is_some_and(|progress| {
                    self.parts.with_budgets(&self.rules, now, |context, cells| {
                        settle_end(context, cells, claim, progress, end)
                    })
                });
            if let Some(metrics) = &mut self.parts.metrics {
                metrics.end(now.monotonic, claim, is_missing);
            }
        }
        self.spare.truncate(MOST_SPARE);
        Settled(self.spare.push_mut(claims))
    }

    /// Another limiter, or this one, says that a waiter's turn may have come.
    pub fn handle_wake(&mut self, now: Now, line: u64) {
        self.parts.workers.heartbeat(now.monotonic);
        self.parts.queues.visit(line, now.monotonic);
        self.parts.serve(&self.rules, now);
    }

    /// The answer to an [`Action::Call`]; `None` if it failed. A call that is never answered times out.
    pub fn handle_ledger_reply(&mut self, now: Now, call: u64, body: Option<&[u8]>) {
        self.parts.workers.heartbeat(now.monotonic);
        if jobs::is_call(call) {
            return self.parts.handle_job_answer(&self.rules, now, call, body);
        }
        self.parts
            .with_ledger(&self.rules, now, |ledger, env, leases| {
                ledger.handle_reply(env, leases, call, body)
            });
        self.parts.serve(&self.rules, now);
    }

    /// When to call [`Self::handle_tick`], if there is anything to do.
    #[inline]
    pub fn next_tick(&self) -> Option<Instant> {
        let Parts {
            workers,
            queues,
            ledger,
            metrics,
            ..
        } = &self.parts;
        let mut next = queues.next_tick().min(self.parts.bodies.next_deadline());
        if self.is_watchful || self.in_flight > 0 {
            next = next.min(workers.next_heartbeat());
        }
        if let Some(metrics) = metrics {
            next = next.min(metrics.next_flush());
        }
        if let Some(ledger) = ledger {
            next = next.min(ledger.next_tick());
        }
        if let Some(jobs) = &self.parts.jobs {
            next = next.min(jobs.next_tick());
        }
        (next != Instant::NEVER).then_some(next)
    }

    pub fn handle_tick(&mut self, now: Now) {
        self.refuse_overdue_bodies(now);
        let Self { rules, parts, .. } = self;
        parts.workers.heartbeat(now.monotonic);
        parts.with_ledger(rules, now, |ledger, env, leases| {
            ledger.handle_tick(env, leases)
        });
        if let (Some(ledger), Some(metrics)) = (&mut parts.ledger, &parts.metrics) {
            ledger.poll(now.monotonic, metrics.shown_leases(rules, now.monotonic));
        }
        parts.tick_jobs(rules, now);
        parts.serve(rules, now);
        if parts
            .metrics
            .as_ref()
            .is_some_and(|it| it.next_flush() <= now.monotonic)
        {
            self.flush(now);
        }
    }

    fn flush(&mut self, now: Now) {
        self.parts
            .with_metrics(&self.rules, now, |metrics, sources| {
                metrics.map(|it| it.flush(sources))
            });
    }

    /// False only if [`Self::poll_action`] has nothing, and cheaper to call.
    #[inline]
    pub(crate) fn may_have_actions(&mut self) -> bool {
        let parts = &mut self.parts;
        parts.workers.has_mail()
            || !parts.answers.is_empty()
            || parts.ledger.is_some()
            || parts.jobs.is_some()
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        if let Some(mail) = self.parts.workers.poll_mail() {
            return Some(match mail {
                Mail::Listen { mailbox } => Action::Listen { mailbox },
                Mail::Wake { mailbox, line } => Action::Wake { mailbox, line },
            });
        }
        if let Some(mut answer) = self.parts.answers.pop_front() {
            match &mut answer {
                Action::Refuse { id, refusal } => refusal.client = self.clients.remove(id),
                Action::Release { id, .. } => _ = self.clients.remove(id),
                _ => {}
            }
            let is_limited = |it: &Admission| !it.claims.is_empty();
            self.in_flight += u64::from(
                matches!(&answer, Action::Release { admission, .. } if is_limited(admission)),
            );
            return Some(answer);
        }
        let about_job = self
            .parts
            .jobs
            .as_mut()
            .and_then(|it| it.unsent.pop_front());
        let (id, body) = about_job.or_else(|| self.parts.ledger.as_mut()?.poll_call())?;
        Some(Action::Call { id, body })
    }

    /// The next change to a stat. At first, every stat comes as a counter of 0 or a gauge without a value.
    pub fn poll_stat(&mut self) -> Option<Stat> {
        self.parts.metrics.as_mut()?.poll_stat()
    }

    /// Hands over what this limiter knows, once it has no requests left.
    pub fn retire(&mut self, now: Now) {
        self.flush(now);
        self.parts
            .ledger
            .iter()
            .for_each(|ledger| ledger.hand_off());
        self.parts.workers.leave();
    }

    /// What all the proxy's workers have seen.
    pub fn report(&mut self, now: Now) -> Report {
        self.flush(now);
        self.parts
            .with_metrics(&self.rules, now, |_, sources| Report::gather(sources))
    }

    /// The name that logs and reports give the request's caller under a limit.
    pub fn caller(&self, limit: usize, request: &impl Request) -> String {
        let limit = &self.rules.policy.limits[limit];
        self.rules.facts(request).label(&limit.per, &limit.matches)
    }

    /// Names the request by these keys as [`Self::caller`] does. None may be a path parameter.
    pub fn label(&self, keys: &[KeyId], request: &impl Request) -> String {
        self.rules.facts(request).label(keys, &[])
    }

    /// Equal for requests that these keys do not tell apart. None may be a path parameter.
    #[inline]
    pub fn digest(&self, keys: &[KeyId], request: &impl Request) -> u64 {
        self.rules.facts(request).caller(keys, &[])
    }

    /// Shows `remove` each header of the request that the upstream could take for Weir's own. The
    /// host removes them from every request, whatever is decided.
    #[inline]
    pub fn forged_headers(&self, request: &impl Headers, remove: impl FnMut(&str)) {
        if self.rules.has_forwards {
            let names = request
                .headers()
                .map(|header| header.0)
                .filter(|name| passes_for_forwarded(name));
            names
                .filter_map(|name| str::from_utf8(name).ok())
                .for_each(remove);
        }
    }

    /// If there is one, it is sent in place of [`Self::reply`].
    pub fn take_job_reply(&self, refusal: &mut Refusal) -> Option<JobReply> {
        about_job(refusal, &self.rules.policy)
    }

    pub fn reply(&self, refusal: &Refusal) -> Reply {
        self.replies.to(refusal, &self.rules.policy)
    }

    /// The fields to put on the response to an admitted request.
    pub fn response_headers(
        &self,
        admission: &Admission,
        response: &impl Headers,
        emit: impl FnMut(&'static str, &str, HeaderEdit),
    ) {
        self.replies
            .add_to_response(&admission.claims, response, emit);
    }
}
