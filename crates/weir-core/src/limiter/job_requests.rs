//! The three requests that concern jobs: a poll, a request that may become a job, and a job that
//! the ledger has sent back.

use weir_policy::Span;

use super::parts::{Decision, Parts};
use crate::claim::{Arrival, Claim, Pending, Role, Verdict};
use crate::decide::{Next, decide, inspect};
use crate::jobs::wire::Call;
use crate::jobs::{
    Asked, Candidate, JobId, JobReply, LONGEST_HOLD, NotRun, Run, TICKET, Ticket, Voucher, covering,
};
use crate::kind::Wait;
use crate::matching::{Facts, is_preflight};
use crate::reason::Reason;
use crate::refusal::Refusal;
use crate::request::Request;
use crate::rules::Rules;
use crate::store::CellStore;
use crate::time::{Instant, Now};

/// What a request is, before any limit has looked at it.
pub(super) enum Received {
    Request,
    Job(Box<Run>),
    Decided(Decision),
}

impl<S: CellStore> Parts<S> {
    /// Answers a poll, and restores the caller of a job.
    #[inline]
    pub fn receive(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        facts: &Facts<'_, impl Request>,
    ) -> Received {
        // Also after `defer` has left the policy, since jobs may still be waiting.
        if let Some(ticket) = facts.request.first(TICKET) {
            return self.read_ticket(rules, facts, ticket);
        }
        match rules.defers.then(|| job_in_path(rules, facts)).flatten() {
            // Without `cors`, preflights are for a later filter or the upstream to answer.
            Some(_) if rules.policy.cors.is_none() && is_preflight(facts.request) => {
                Received::Request
            }
            Some(job) => Received::Decided(self.poll(rules, now, id, facts, job)),
            None => Received::Request,
        }
    }

    #[inline(never)]
    fn read_ticket(&self, rules: &Rules, facts: &Facts<'_, impl Request>, text: &[u8]) -> Received {
        let answer = |reply: JobReply| Received::Decided(Decision::Refuse(reply.into()));
        let Some((jobs, ticket)) = self.jobs.as_ref().zip(Ticket::from_header(text)) else {
            return answer(JobReply::bad_ticket());
        };
        let Some(voucher) = Voucher::verify(&ticket.voucher, &jobs.callers.secret) else {
            return answer(JobReply::bad_ticket());
        };
        facts.restore(voucher.address, voucher.peer.as_deref());
        if jobs.callers.has_changed(rules, facts, voucher.owner) {
            return answer(JobReply::caller_changed());
        }
        Received::Job(Box::new(Run { ticket, voucher }))
    }

    #[inline(never)]
    fn poll(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        facts: &Facts<'_, impl Request>,
        job: &[u8],
    ) -> Decision {
        let answer = |reply: JobReply| Decision::Refuse(reply.into());
        let is_cancel = match facts.request.first(":method") {
            Some(b"GET" | b"HEAD") => false,
            Some(b"DELETE") => true,
            _ => return answer(JobReply::wrong_method()),
        };
        let retry = self.short_retry();
        let Some((jobs, job)) = self.jobs.as_mut().zip(JobId::parse(job)) else {
            return answer(JobReply::not_found());
        };
        let is_owner = |owner: &u128| job.belongs_to(&jobs.callers.secret, *owner);
        let owner = jobs.callers.owners(rules, facts).find(is_owner);
        if let Some(fault) = facts.fault.get() {
            return Decision::Refuse(Refusal::of_fault(&rules.policy, fault, false));
        }
        let Some(owner) = owner else {
            return answer(JobReply::not_found());
        };
        // Without `per`, everyone is one owner.
        let address = facts
            .address()
            .map_or(0, |it| rules.digest_key.hash_address(it));
        if !jobs.poll_rate.admits(now.monotonic, owner as u64 ^ address) {
            return answer(JobReply::too_many_polls(retry));
        }
        let key = job.key(&jobs.callers.secret);
        match is_cancel {
            true => jobs.ask(id, &Call::Cancel(key), Asked::Cancel),
            false => jobs.ask(id, &Call::Read(key), Asked::Read(job)),
        }
        Decision::Hold
    }

    pub fn short_retry(&mut self) -> Span {
        Span::SECOND + Span(self.random.u64(..Span::SECOND.0))
    }

    /// Takes note of a job, or of a request that may become one.
    #[inline(never)]
    pub fn assign_role(
        &mut self,
        rules: &Rules,
        id: u64,
        facts: &Facts<'_, impl Request>,
        claims: &[Claim],
        run: Option<Box<Run>>,
    ) -> Role {
        let Some(jobs) = &mut self.jobs else {
            return Role::Plain;
        };
        if let Some(run) = run {
            let role = Role::Job {
                hold_ms: run.ticket.hold.min(LONGEST_HOLD).ceil_millis() as u32,
                patience_s: run.ticket.patience.ceil_secs().min(u32::MAX.into()) as u32,
            };
            jobs.runs.insert(id, run);
            return role;
        }
        let Some(candidate) = jobs.callers.candidate(rules, facts, claims) else {
            return Role::Plain;
        };
        jobs.candidates.insert(id, candidate);
        Role::Candidate
    }

    /// The first decision on a request that has a role.
    #[inline(never)]
    pub fn decide_with_role(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        facts: &Facts<'_, impl Request>,
        Pending {
            mut claims,
            mut arrival,
        }: Pending,
    ) -> Decision {
        let candidate = self.jobs.as_ref().and_then(|it| it.candidates.get(&id));
        let always = candidate.filter(|it| it.is_always).map(|it| it.claim);
        self.workers.heartbeat(now.monotonic);
        let next = self.with_budgets(rules, now, |context, cells| match always {
            _ if claims.is_empty() => Next::Admit,
            None => decide(context, cells, &mut claims, &arrival, None),
            Some(index) => {
                inspect(context, cells, &mut claims, &arrival);
                claims[index].verdict = Verdict::Refuses;
                let never_fits =
                    |it: &Claim| it.verdict == Verdict::Refuses && it.wait == Wait::Never;
                Next::Refuse(match claims.iter().any(never_fits) {
                    true => Reason::NeverFits,
                    false => Reason::OverLimit,
                })
            }
        });
        if claims.iter().any(|claim| claim.flags.lacks_label) {
            self.send_labels(rules, now, facts, &claims);
        }
        if let Some(metrics) = &mut self.metrics {
            metrics.arrive(rules, facts, &mut claims, &mut arrival);
        }
        let pending = Pending { claims, arrival };
        self.carry_out(rules, now, id, pending, next, Instant::NEVER)
    }

    /// A request that has a role is admitted, or refused for a reason.
    #[inline(never)]
    pub fn conclude(
        &mut self,
        rules: &Rules,
        now: Now,
        id: u64,
        mut pending: Pending,
        refusal: Option<Reason>,
    ) -> Decision {
        pending.arrival.role = Role::Plain;
        if let Some(jobs) = &mut self.jobs {
            match (jobs.runs.remove(&id), jobs.candidates.remove(&id), refusal) {
                (Some(run), _, None) => {
                    let (job, nonce) = (run.voucher.job, run.ticket.nonce);
                    jobs.ask(id, &Call::Start { job, nonce }, Asked::Start(run, pending));
                    return Decision::Hold;
                }
                (Some(run), _, Some(reason)) if reason != Reason::NeverFits => {
                    let (nonce, retry) = (run.ticket.nonce, time_to_resend(now, &pending));
                    return Decision::Refuse(JobReply::not_run(NotRun { nonce, retry }).into());
                }
                // Its first try may be a job by now, and it must not run twice.
                (_, Some(candidate), None) if candidate.has_idempotency_key => {
                    let call = Call::Find(candidate.job.key);
                    jobs.ask(id, &call, Asked::Find(candidate, pending));
                    return Decision::Hold;
                }
                (_, Some(candidate), Some(reason)) if is_deferred(rules, &candidate, &pending) => {
                    return self.submit(id, candidate, pending, reason);
                }
                _ => {}
            }
        }
        let next = refusal.map_or(Next::Admit, Next::Refuse);
        self.carry_out(rules, now, id, pending, next, Instant::NEVER)
    }

    pub fn submit(
        &mut self,
        id: u64,
        mut candidate: Box<Candidate>,
        pending: Pending,
        reason: Reason,
    ) -> Decision {
        if let Some(fault) = candidate.body_fault {
            return Decision::Refuse(Refusal::of_body(fault, false));
        }
        if let Some(jobs) = &mut self.jobs {
            let request = std::mem::take(&mut candidate.request);
            let mut job = std::mem::take(&mut candidate.job);
            if candidate.has_idempotency_key {
                job.fingerprint = jobs.callers.fingerprint(&request.message);
            }
            let asked = Asked::Submit(candidate, pending, reason);
            jobs.ask(id, &Call::Submit(job, request), asked);
        }
        Decision::Hold
    }
}

/// What follows the policy's `jobs_path`.
fn job_in_path<'a>(rules: &Rules, facts: &Facts<'a, impl Request>) -> Option<&'a [u8]> {
    let path = facts.request.first(":path")?;
    let rest = path.strip_prefix(rules.policy.jobs_path.as_bytes())?;
    rest.strip_prefix(b"/")?.split(|byte| *byte == b'?').next()
}

/// Whether a limit that defers refuses it, and no limit is known to for longer than it could wait.
fn is_deferred(rules: &Rules, candidate: &Candidate, Pending { claims, .. }: &Pending) -> bool {
    let refusing = || claims.iter().filter(|it| it.verdict == Verdict::Refuses);
    let is_hopeless = |claim: &Claim| match claim.wait {
        Wait::Never | Wait::Unreachable => true,
        Wait::Exact(_) if claim.rule(rules).counts_failures() => true,
        Wait::Exact(span) => claim.soonest().unwrap_or(span) > candidate.job.wait,
        _ => false,
    };
    refusing().any(|claim| covering(claim.limit(rules), candidate.was_asked).is_some())
        && !refusing().any(is_hopeless)
}

/// A job that has been held for as long as it may comes straight back, so that it keeps its turn.
fn time_to_resend(now: Now, Pending { claims, arrival }: &Pending) -> Span {
    let Arrival { at, .. } = *arrival;
    let has_waited =
        claims.iter().any(|it| it.flags.has_waited) && now.monotonic - at >= Span::SECOND;
    let refusing = claims.iter().filter(|it| it.verdict == Verdict::Refuses);
    let wait = refusing
        .map(|it| it.soonest().unwrap_or(it.wait.span()))
        .max();
    match has_waited {
        true => Span::ZERO,
        false => wait.unwrap_or_default().max(Span::millis(50)),
    }
}
