//! Records the journeys of the requests with the lowest seeds. Seeds are random and independent of the
//! policy, so the sample is uniform, and the same under every policy.

use std::collections::BinaryHeap;
use std::num::NonZeroU8;

use rustc_hash::FxHashMap;
use weir_core::{Admission, LimitStatus, Limiter, Refusal, Settled};
use weir_policy::{Policy, Span};

use crate::callers::{self, Conclusion};
use crate::message::Message;
use crate::outcome::{
    Attempt, Check, Ending, Journey, Reply, Verdict, settle_checks, why_admitted, why_refused,
};
use crate::retry::Cause;

const MAX_ATTEMPTS: usize = 12;

/// Where an attempt is recorded.
#[derive(Clone, Copy, Debug)]
pub struct JourneyRef {
    seed: u64,
    /// From 1, so that an `Option` of this is no larger.
    number: NonZeroU8,
}

pub struct Journeys {
    kept: FxHashMap<u64, Journey>,
    highest: BinaryHeap<u64>,
    /// Seeds in order of arrival, some since dropped.
    arrived: Vec<u64>,
    most: usize,
    /// No seed from this one up is kept.
    cut_off: u64,
}

impl Journeys {
    pub fn new(most: u32) -> Self {
        Self {
            kept: FxHashMap::default(),
            highest: BinaryHeap::new(),
            arrived: Vec::new(),
            most: most as usize,
            cut_off: if most == 0 { 0 } else { u64::MAX },
        }
    }

    pub fn begin(
        &mut self,
        now: Span,
        attempt: &callers::Attempt,
        proxy: u32,
        message: &Message,
    ) -> Option<JourneyRef> {
        let (info, seed) = (&attempt.info, attempt.info.seed);
        if seed >= self.cut_off {
            return None;
        }
        if attempt.number == 1 {
            self.keep(
                seed,
                Journey {
                    group: info.group,
                    number: info.number,
                    caller: info.caller,
                    request: message.line(),
                    cost: info.cost.as_f64(),
                    ..Journey::default()
                },
            );
        }
        let journey = self.kept.get_mut(&seed)?;
        if journey.attempts.len() == MAX_ATTEMPTS {
            journey.omitted += 1;
            return None;
        }
        journey.attempts.push(Attempt {
            sent_at: now.as_secs_f64(),
            proxy,
            ..Attempt::default()
        });
        Some(JourneyRef {
            seed,
            number: NonZeroU8::new(journey.attempts.len() as u8)?,
        })
    }

    pub fn hold(&mut self, at: Option<JourneyRef>) {
        if let Some(attempt) = self.find(at) {
            attempt.held = true;
            attempt.why = "It is waiting in a queue.".to_owned();
        }
    }

    pub fn admit(
        &mut self,
        at: Option<JourneyRef>,
        now: Span,
        admission: &Admission,
        policy: &Policy,
    ) {
        let Some(attempt) = self.find(at) else {
            return;
        };
        decide(attempt, now, Verdict::Admitted, admission.limits(), policy);
        attempt.why = why_admitted(policy, admission);
    }

    pub fn refuse(&mut self, at: JourneyRef, now: Span, refusal: &Refusal, limiter: &Limiter) {
        let Some(attempt) = self.find(Some(at)) else {
            return;
        };
        decide(
            attempt,
            now,
            Verdict::Refused,
            refusal.limits(),
            limiter.policy(),
        );
        attempt.decided_by = refusal.limit;
        attempt.why = why_refused(limiter.policy(), refusal);
        attempt.reply = Some(limiter.reply(refusal).into());
    }

    pub fn start(&mut self, at: Option<JourneyRef>, started_at: Option<Span>) {
        if let Some(attempt) = self.find(at) {
            attempt.started_at = started_at.map(Span::as_secs_f64);
        }
    }

    pub fn settle(&mut self, at: Option<JourneyRef>, settled: &Settled<'_>) {
        if let Some(attempt) = self.find(at) {
            settle_checks(&mut attempt.checks, settled);
        }
    }

    pub fn reply(&mut self, at: JourneyRef, reply: Reply) {
        if let Some(attempt) = self.find(Some(at)) {
            attempt.reply = Some(reply);
        }
    }

    pub fn end(
        &mut self,
        at: Option<JourneyRef>,
        now: Span,
        cause: Option<Cause>,
        throttled: bool,
    ) {
        let Some(attempt) = self.find(at) else {
            return;
        };
        let (ending, unjudged) = match cause {
            _ if throttled => (
                Ending::Throttled,
                "The caller held it back, after many refusals.",
            ),
            None => (Ending::Served, ""),
            Some(Cause::Refused) => (Ending::Refused, ""),
            Some(Cause::Limited) => (Ending::Limited, ""),
            Some(Cause::Failed) => (Ending::Failed, "The proxy was down."),
            Some(Cause::TimedOut) => (Ending::TimedOut, "The caller left before its turn came."),
        };
        if attempt.verdict.is_none() {
            attempt.why = unjudged.to_owned();
        } else if let Some(sequel) = after_admission(attempt, ending) {
            attempt.why = format!("{} {sequel}", attempt.why);
        }
        (attempt.ended_at, attempt.ending) = (Some(now.as_secs_f64()), Some(ending));
    }

    pub fn conclude(&mut self, seed: u64, now: Span, conclusion: Conclusion) {
        if seed < self.cut_off
            && let Some(journey) = self.kept.get_mut(&seed)
        {
            match conclusion {
                Conclusion::Served => journey.served_at = Some(now.as_secs_f64()),
                Conclusion::GaveUp => journey.gave_up_at = Some(now.as_secs_f64()),
                Conclusion::ServedAgain | Conclusion::Unchanged => {}
            }
        }
    }

    pub fn finish(mut self) -> Vec<Journey> {
        self.arrived
            .iter()
            .filter_map(|seed| self.kept.remove(seed))
            .collect()
    }

    fn keep(&mut self, seed: u64, journey: Journey) {
        self.kept.insert(seed, journey);
        self.highest.push(seed);
        self.arrived.push(seed);
        if self.highest.len() > self.most
            && let Some(dropped) = self.highest.pop()
        {
            self.kept.remove(&dropped);
            self.cut_off = dropped;
        }
        if self.arrived.len() > 2 * self.most {
            self.arrived.retain(|seed| *seed < self.cut_off);
        }
    }

    fn find(&mut self, at: Option<JourneyRef>) -> Option<&mut Attempt> {
        let JourneyRef { seed, number } = at?;
        self.kept
            .get_mut(&seed)?
            .attempts
            .get_mut(usize::from(number.get() - 1))
    }
}

fn decide(
    attempt: &mut Attempt,
    now: Span,
    verdict: Verdict,
    statuses: impl Iterator<Item = LimitStatus>,
    policy: &Policy,
) {
    attempt.checks = statuses.map(|status| Check::new(policy, status)).collect();
    (attempt.decided_at, attempt.verdict) = (Some(now.as_secs_f64()), Some(verdict));
}

/// Why an attempt that Weir admitted came to nothing.
fn after_admission(attempt: &Attempt, ending: Ending) -> Option<&'static str> {
    let status = attempt.reply.as_ref().map(|reply| reply.status);
    Some(match (ending, status) {
        (Ending::TimedOut, _) if attempt.started_at.is_none() => {
            "But the caller timed out while it was still queued for the service's pool."
        }
        (Ending::TimedOut, _) => "But the caller timed out while the service was working on it.",
        (Ending::Limited, _) => "But the service's own limit refused it.",
        (Ending::Failed, Some(503)) => "But the service's queue was full.",
        (Ending::Failed, Some(504)) => "But the proxy timed out waiting for the service.",
        (Ending::Failed, Some(_)) => "But the service failed.",
        (Ending::Failed, None) => "But the proxy crashed before the reply came.",
        (Ending::Served | Ending::Refused | Ending::Throttled, _) => return None,
    })
}
