//! What a host calls for a request whose body the policy reads. The body comes before the decision:
//! [`Limiter::body_need`], [`Limiter::start_body`], [`Limiter::push_body`] for each chunk,
//! [`Limiter::take_body`], then [`Limiter::handle_request`], and last [`Limiter::end_body`].

use weir_policy::{Amount, CostSource, Span};

use super::events::Limiter;
use super::parts::Action;
use crate::body::BodyFault;
use crate::client::Client;
use crate::decide::{plan, stated_in_request};
use crate::held_bodies::BodyNeed;
use crate::llm::Work;
use crate::meter::log_cost;
use crate::refusal::Refusal;
use crate::request::{Fault, Request, is_grpc, parse};
use crate::store::CellStore;
use crate::time::Now;

impl<S: CellStore> Limiter<S> {
    /// If false, [`Self::body_need`] is always `None`.
    #[inline]
    pub fn reads_request_bodies(&self) -> bool {
        self.rules.body_reader.is_used || self.rules.defers
    }

    /// Whether the decision must wait for a body that is [pending](crate::Body::Pending).
    pub fn body_need(&self, request: &impl Request) -> Option<BodyNeed> {
        let facts = self.rules.facts(request);
        let mut claims = Vec::new();
        match plan(&self.rules, &facts, false, &mut claims) {
            Err(Fault::Body(_)) => Some(BodyNeed::Required),
            Err(Fault::Ambiguous(_)) => None,
            // Only a shadow limit has asked for it, or it may be stored with a job.
            Ok(()) => {
                let jobs = self.parts.jobs.as_ref().filter(|_| self.rules.defers);
                (matches!(facts.fault.get(), Some(Fault::Body(_)))
                    || jobs.is_some_and(|it| it.callers.may_defer(&self.rules, request, &claims)))
                .then_some(BodyNeed::Optional)
            }
        }
    }

    /// Fails if the headers show that the body cannot be held. A body that does not arrive in time,
    /// or that gives way to others, is refused through an [`Action`].
    pub fn start_body(
        &mut self,
        now: Now,
        id: u64,
        request: &impl Request,
        need: BodyNeed,
    ) -> Result<(), BodyFault> {
        let policy = &self.rules.policy;
        if request.first("content-length").and_then(parse) > Some(u64::from(policy.max_body)) {
            return Err(BodyFault::TooLarge);
        } else if is_grpc(request) {
            // Its caller may send no more until it has had a reply.
            return Err(BodyFault::ContentType);
        }
        (self.clients).extend(Client::of(policy, request).map(|client| (id, client)));
        let deadline = now.monotonic + policy.body_timeout;
        self.parts.bodies.start(id, need, deadline);
        Ok(())
    }

    /// Holds nothing, but refuses the request as too slow unless this is called again within `pause`.
    pub fn await_chunk(&mut self, now: Now, id: u64, pause: Span) {
        self.parts.bodies.remove(id);
        (self.parts.bodies).start(id, BodyNeed::Required, now.monotonic + pause);
    }

    /// After a failure, the body still has what it had before.
    pub fn push_body(&mut self, now: Now, id: u64, bytes: &[u8]) -> Result<(), BodyFault> {
        (self.parts.bodies).push(&self.rules.policy, now.monotonic, id, bytes)
    }

    /// All that has been pushed.
    pub fn take_body(&mut self, id: u64) -> Vec<u8> {
        self.parts.bodies.take(id)
    }

    /// The request has gone upstream, has been answered, or has ended.
    pub fn end_body(&mut self, id: u64) {
        if self.parts.bodies.remove(id).is_some() {
            self.clients.remove(&id);
        }
    }

    /// For a host that must send the headers upstream ahead of the body: shows `edit` those that an
    /// admission might have to replace, or with no value, remove.
    pub fn early_headers(&self, request: &impl Request, mut edit: impl FnMut(&str, Option<&str>)) {
        let facts = self.rules.facts(request);
        for cost in &self.rules.policy.costs {
            if let Some(CostSource::Llm(_) | CostSource::ResponseJson(_)) = cost.source {
                edit("accept-encoding", Some("identity"));
            }
            if let Some(CostSource::Llm(llm)) = &cost.source
                && llm.asks_usage
                && facts.quote(llm).is_some_and(|it| it.work == Work::Chat)
            {
                edit("content-length", None);
            }
        }
    }

    /// What is known of its costs on entry, for the access log.
    #[inline]
    pub fn stated_costs(&self, request: &impl Request) -> String {
        let mut line = String::new();
        for &id in &self.rules.stated_costs {
            let (cost, facts) = (&self.rules.policy.costs[id.0], self.rules.facts(request));
            let mut log = |name: &str, amount: Amount| log_cost(&mut line, name, amount.into());
            let Some(CostSource::Llm(llm)) = &cost.source else {
                stated_in_request(&self.rules, id, &facts).inspect(|it| log(&cost.name, *it));
                continue;
            };
            match facts
                .quote(llm)
                .map(|it| it.reservation(cost.estimate, false).1)
            {
                _ if facts.fault.get().is_some() => {}
                Some(reserved) => log(&cost.reservation_name(), reserved),
                None => [&cost.reservation_name(), &cost.name]
                    .iter()
                    .for_each(|it| log(it, Amount::ZERO)),
            }
        }
        line
    }

    pub(super) fn refuse_overdue_bodies(&mut self, now: Now) {
        let parts = &mut self.parts;
        while parts.answers.len() < parts.answers_per_call
            && let Some((id, body)) = parts.bodies.pop_overdue(now.monotonic)
        {
            let refusal = Refusal::of_body(body.fault.unwrap_or(BodyFault::TooSlow), false);
            parts.answers.push_back(Action::Refuse { id, refusal });
        }
    }
}
