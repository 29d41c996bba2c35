//! What became of a step's requests.

use std::rc::Rc;

use weir_core::{LimitStatus, PlainRequest, Refusal};
use weir_policy::Span;
use weir_sim::outcome::Reply;

use crate::case::Requests;

#[derive(Clone)]
pub struct Outcome {
    /// In its step, from 1.
    pub number: u32,
    /// As the limiter saw it.
    pub request: Rc<PlainRequest>,
    pub sent: Span,
    pub waited: Span,
    pub verdict: Verdict,
    /// `None` if the caller hung up.
    pub reply: Option<Reply>,
    /// With their final costs.
    pub limits: Vec<LimitStatus>,
    /// How its budgets stood once it had ended, if the step asks.
    pub budgets: Vec<LimitStatus>,
}

#[derive(Clone)]
pub enum Verdict {
    /// Or answered by the proxy, at `usage_path`.
    Admitted,
    Refused(Refusal),
    /// By Envoy, for this reason.
    Rejected(&'static str),
}

/// Those of a step's requests that had one verdict.
#[derive(Default)]
pub struct Group {
    pub count: u32,
    pub first: Option<Rc<Outcome>>,
    pub last: Option<Rc<Outcome>>,
}

pub struct Sent<'a> {
    /// In its case, from 1.
    pub step: usize,
    pub requests: &'a Requests,
    pub admitted: Group,
    pub refused: Group,
}

impl Sent<'_> {
    /// Outcomes come in any order.
    pub fn add(&mut self, outcome: Outcome) {
        let group = match outcome.verdict {
            Verdict::Admitted => &mut self.admitted,
            Verdict::Refused(_) | Verdict::Rejected(_) => &mut self.refused,
        };
        let outcome = Rc::new(outcome);
        group.count += 1;
        if group
            .first
            .as_ref()
            .is_none_or(|first| outcome.number < first.number)
        {
            group.first = Some(outcome.clone());
        }
        if group
            .last
            .as_ref()
            .is_none_or(|last| outcome.number > last.number)
        {
            group.last = Some(outcome);
        }
    }
}
