//! What the proxy says about a job.

use serde::Serialize;
use weir_policy::Span;

use super::prefer::RESPOND_ASYNC;
use super::ticket::{NOT_RUN, NotRun};
use super::wire::{JobKey, Message, State, Status};
use crate::request::{Headers, parse};

/// On every reply about a job, so that a stored 202 or 404 can be told from the proxy's own.
pub const STATE: &str = "weir-job-state";

/// Unlike a refusal, it may hold any header and body that an upstream sent.
#[derive(Clone, Debug, PartialEq)]
pub struct JobReply {
    pub status: u16,
    pub message: Message,
    /// For the access log.
    pub log: Option<String>,
    /// With a 202, the job and when to poll it.
    pub accepted: Option<(JobKey, Span)>,
}

#[derive(Serialize)]
struct Pending<'a> {
    id: &'a str,
    state: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<u64>,
    location: &'a str,
    retry_after_ms: u64,
}

/// RFC 9457.
#[derive(Serialize)]
struct Problem<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'a str>,
}

impl JobReply {
    pub(crate) fn empty(status: u16) -> Self {
        let mut message = Message::default();
        message.add("cache-control", "no-store");
        Self {
            status,
            message,
            log: None,
            accepted: None,
        }
    }

    fn with(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.message.add(name, value);
        self
    }

    fn with_json(mut self, media_type: &str, body: &impl Serialize) -> Self {
        self.message.body = serde_json::to_vec(body).unwrap_or_default();
        self.message.body.push(b'\n');
        self.with("content-type", media_type)
    }

    fn with_retry(self, wait: Span) -> Self {
        self.with("retry-after", wait.ceil_secs().to_string())
            .with("retry-after-ms", wait.ceil_millis().to_string())
    }

    fn problem(status: u16, title: &str, detail: &str, state: Option<State>) -> Self {
        let problem = Problem {
            r#type: "about:blank",
            title,
            status,
            detail,
            state: state.map(State::name),
        };
        let reply = Self::empty(status).with_json("application/problem+json", &problem);
        match state {
            Some(state) => reply
                .with(STATE, state.name())
                .with("x-should-retry", "false"),
            None => reply,
        }
    }

    pub(crate) fn accepted(jobs_path: &str, id: &str, status: Status, was_asked: bool) -> Self {
        let location = &[jobs_path, "/", id].concat();
        let pending = Pending {
            id,
            state: status.state.name(),
            place: status.place,
            location,
            retry_after_ms: status.ask_again.ceil_millis(),
        };
        let reply = (Self::empty(202).with("location", location))
            .with(STATE, pending.state)
            .with_retry(status.ask_again)
            .with_json("application/json", &pending);
        match was_asked {
            true => reply.with("preference-applied", RESPOND_ASYNC),
            false => reply,
        }
    }

    pub(crate) fn stored(state: State, mut message: Message) -> Self {
        let status = message.first(":status").and_then(parse);
        message
            .headers
            .retain(|(name, _)| !name.starts_with(b":") && **name != *STATE.as_bytes());
        if message.first("cache-control").is_none() {
            message.add("cache-control", "no-store");
        }
        message.add(STATE, state.name());
        Self {
            status: status.filter(|it| (200..600).contains(it)).unwrap_or(502),
            message,
            log: None,
            accepted: None,
        }
    }

    /// For a job that has ended without a response.
    pub(crate) fn failed(state: State) -> Self {
        let (title, detail) = match state {
            State::Cancelled => ("Gone", "The job was cancelled."),
            State::Expired => ("Gateway Timeout", "The job's turn did not come in time."),
            State::Interrupted => (
                "Bad Gateway",
                "The job was started, and whether it finished is not known.",
            ),
            State::TooLarge => (
                "Bad Gateway",
                "The job ran, but its response is over the 8 MiB that can be kept.",
            ),
            _ => ("Bad Gateway", "The stored job can no longer be read."),
        };
        Self::problem(Self::status_of_failure(state), title, detail, Some(state))
    }

    pub fn status_of_failure(state: State) -> u16 {
        match state {
            State::Cancelled => 410,
            State::Expired => 504,
            _ => 502,
        }
    }

    pub(crate) fn not_found() -> Self {
        Self::problem(404, "Not Found", "This caller has no such job.", None)
    }

    pub(crate) fn wrong_method() -> Self {
        let detail = "Read a job with GET, or cancel it with DELETE.";
        Self::problem(405, "Method Not Allowed", detail, None).with("allow", "GET, HEAD, DELETE")
    }

    pub(crate) fn already_running() -> Self {
        let detail = "The job is running, and can no longer be cancelled.";
        Self::problem(409, "Conflict", detail, Some(State::Running))
    }

    pub(crate) fn key_reused() -> Self {
        let detail = "This Idempotency-Key belongs to a different request.";
        Self::problem(422, "Unprocessable Content", detail, None)
    }

    pub(crate) fn too_many_polls(wait: Span) -> Self {
        let detail = "Jobs are being polled too often.";
        Self::problem(429, "Too Many Requests", detail, None).with_retry(wait)
    }

    pub(crate) fn unavailable(wait: Span) -> Self {
        let detail = "Jobs cannot be reached at present.";
        Self::problem(503, "Service Unavailable", detail, None).with_retry(wait)
    }

    pub(crate) fn bad_ticket() -> Self {
        let detail = "The job's ticket was not signed for this policy, or with this digest key.";
        Self::problem(403, "Forbidden", detail, None)
    }

    pub(crate) fn caller_changed() -> Self {
        let detail = "When its turn came, the job's credentials no longer named its caller.";
        Self::problem(401, "Unauthorized", detail, None)
    }

    pub(crate) fn not_run(not_run: NotRun) -> Self {
        Self::problem(503, "Service Unavailable", "The job was not started.", None)
            .with(NOT_RUN, not_run.to_header())
    }
}
