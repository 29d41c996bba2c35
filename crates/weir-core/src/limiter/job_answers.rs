//! What follows from the ledger's answers about jobs.

use weir_policy::Span;

use super::parts::{Action, Decision, Parts};
use crate::admission::Admission;
use crate::claim::{Pending, Verdict};
use crate::decide::refund;
use crate::jobs::wire::{Answer, State, Status, decode};
use crate::jobs::{Asked, Candidate, JobId, JobReply, LedgerCounts, NotRun, Run, TICKET, Voucher};
use crate::reason::Reason;
use crate::rules::Rules;
use crate::store::CellStore;
use crate::time::Now;

impl<S: CellStore> Parts<S> {
    /// `body` is `None` if the call failed.
    pub fn handle_job_answer(&mut self, rules: &Rules, now: Now, call: u64, body: Option<&[u8]>) {
        match (body.and_then(decode), &mut self.jobs) {
            (None, Some(jobs)) => jobs.failed.push_back(call),
            (answer, _) => self.continue_request(rules, now, call, answer),
        }
    }

    pub fn tick_jobs(&mut self, rules: &Rules, now: Now) {
        while self.answers.len() < self.answers_per_call
            && let Some(call) = self.jobs.as_mut().and_then(|it| it.failed.pop_front())
        {
            self.continue_request(rules, now, call, None);
        }
        if let Some(jobs) = &mut self.jobs {
            jobs.fetch_counts(rules, &self.cells.shared(), now.monotonic);
        }
    }

    /// The caller has left.
    pub fn forget_job_request(&mut self, rules: &Rules, now: Now, id: u64) {
        let Some(jobs) = &mut self.jobs else {
            return;
        };
        jobs.candidates.remove(&id);
        jobs.runs.remove(&id);
        if let Some((call, asked)) = jobs.asking.remove(&id) {
            jobs.calls.remove(&call);
            if let Asked::Find(_, mut pending) | Asked::Start(_, mut pending) = asked {
                self.refund(rules, now, &mut pending);
            }
        }
    }

    fn continue_request(&mut self, rules: &Rules, now: Now, call: u64, answer: Option<Answer>) {
        let Some(jobs) = &mut self.jobs else {
            return;
        };
        let id = match jobs.calls.remove(&call) {
            Some(Some(id)) => id,
            Some(None) => return self.note_counts(rules, answer),
            None => return,
        };
        let Some((_, asked)) = jobs.asking.remove(&id) else {
            return;
        };
        let decision = match (asked, answer) {
            (Asked::Submit(candidate, pending, reason), answer) => {
                self.submitted(rules, now, (&candidate, pending, reason), answer)
            }
            // The ledger compares the two requests.
            (Asked::Find(candidate, mut pending), Some(Answer::Status(_))) => {
                self.refund(rules, now, &mut pending);
                pending.claims[candidate.claim].verdict = Verdict::Refuses;
                self.submit(id, candidate, pending, Reason::LedgerUnreachable)
            }
            (
                Asked::Find(
                    _,
                    Pending {
                        claims,
                        mut arrival,
                    },
                ),
                _,
            ) => Decision::Admit(self.admit(rules, now, claims, &mut arrival)),
            (Asked::Start(run, pending), Some(Answer::Started)) => {
                Decision::Admit(self.start(rules, now, *run, pending))
            }
            (Asked::Start(run, mut pending), _) => {
                self.refund(rules, now, &mut pending);
                let (nonce, retry) = (run.ticket.nonce, Span::millis(100));
                Decision::Refuse(JobReply::not_run(NotRun { nonce, retry }).into())
            }
            (Asked::Read(job), answer) => Decision::Refuse(self.read(rules, job, answer).into()),
            (Asked::Cancel, answer) => Decision::Refuse(self.cancelled(answer).into()),
        };
        match decision {
            Decision::Admit(admission) => self.answers.push_back(Action::Release { id, admission }),
            Decision::Refuse(refusal) => self.answers.push_back(Action::Refuse { id, refusal }),
            Decision::Hold => {}
        }
    }

    fn submitted(
        &mut self,
        rules: &Rules,
        now: Now,
        (candidate, pending, reason): (&Candidate, Pending, Reason),
        answer: Option<Answer>,
    ) -> Decision {
        let reason = match answer {
            Some(Answer::Status(status)) => {
                let claim = &pending.claims[candidate.claim];
                let mut reply = self.accepted(rules, candidate.id, status, candidate.was_asked);
                if let Some(metrics) = &mut self.metrics {
                    metrics.defer(now.monotonic, claim);
                    let caller = pending.arrival.callers.get(candidate.claim);
                    let caller = caller.filter(|it| !it.is_empty()).map_or("all", |it| it);
                    let limit = &claim.limit(rules).name;
                    reply.log =
                        Some(["verdict=deferred limit=", limit, " caller=", caller].concat());
                }
                return Decision::Refuse(reply.into());
            }
            Some(Answer::Conflict) => return Decision::Refuse(JobReply::key_reused().into()),
            Some(Answer::Full) => Reason::QueueFull,
            _ if candidate.is_always => Reason::LedgerUnreachable,
            _ => reason,
        };
        Decision::Refuse(self.refuse(rules, now, pending, reason))
    }

    fn start(&mut self, rules: &Rules, now: Now, run: Run, mut pending: Pending) -> Admission {
        let mut admission = self.admit(rules, now, pending.claims, &mut pending.arrival);
        let restored = Voucher::HEADERS.into_iter().zip(run.voucher.headers);
        admission.progress.get_or_insert_default().restored =
            restored.chain([(TICKET, None)]).collect();
        admission
    }

    fn read(&mut self, rules: &Rules, job: JobId, answer: Option<Answer>) -> JobReply {
        match answer {
            Some(Answer::Status(it)) if it.state.has_ended() => JobReply::failed(it.state),
            Some(Answer::Status(status)) => self.accepted(rules, job, status, false),
            Some(Answer::Response(state, message)) => JobReply::stored(state, message),
            Some(Answer::Unknown) => JobReply::not_found(),
            _ => JobReply::unavailable(self.short_retry()),
        }
    }

    fn cancelled(&mut self, answer: Option<Answer>) -> JobReply {
        match answer {
            Some(Answer::Status(it)) if it.state == State::Running => JobReply::already_running(),
            Some(Answer::Status(_) | Answer::Removed) => JobReply::empty(204),
            Some(Answer::Unknown) => JobReply::not_found(),
            _ => JobReply::unavailable(self.short_retry()),
        }
    }

    fn accepted(
        &mut self,
        rules: &Rules,
        job: JobId,
        mut status: Status,
        is_asked: bool,
    ) -> JobReply {
        status.ask_again = status.spread(self.random.u64(..));
        let key = self.jobs.as_ref().map(|it| job.key(&it.callers.secret));
        JobReply {
            accepted: key.map(|key| (key, status.ask_again)),
            ..JobReply::accepted(&rules.policy.jobs_path, &job.text(), status, is_asked)
        }
    }

    /// Gives back what a request was charged, when it turns out not to go upstream.
    fn refund(&mut self, rules: &Rules, now: Now, pending: &mut Pending) {
        self.with_budgets(rules, now, |context, cells| {
            for claim in &mut pending.claims {
                refund(context, cells, claim);
            }
        });
    }

    fn note_counts(&mut self, rules: &Rules, answer: Option<Answer>) {
        let by_limit = match answer {
            Some(Answer::Counts(counts)) => Some(counts),
            _ => None,
        };
        let note = |counts: &mut LedgerCounts| counts.by_limit.clone_from(&by_limit);
        self.cells.shared().update(LedgerCounts::entry(rules), note);
    }
}
