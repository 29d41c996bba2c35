//! What a caller does when an attempt goes wrong. Nothing here needs a simulation, so a log replay
//! or a load generator can use it too.

mod clients;

use std::ops::RangeInclusive;

use weir_policy::Span;

use crate::distribution::micros;
use crate::rng::Rng;
use crate::rolling_sum::RollingSum;
pub use clients::{CLIENTS, Client};

const BUDGET_WINDOW: Span = Span::secs(10);
const THROTTLE_WINDOW: Span = Span::secs(120);
/// Past this wait, Weir's refusal says `x-should-retry: false`.
const LONGEST_AUTOMATIC_WAIT: Span = Span::secs(120);
const IDEMPOTENT_METHODS: [&[u8]; 6] = [b"GET", b"HEAD", b"OPTIONS", b"PUT", b"DELETE", b"TRACE"];
/// How much longer than its back-off an AWS SDK will wait when it is told to.
const AWS_EXTRA_WAIT: Span = Span::secs(5);
/// An AWS SDK's back-off is this many times as long for throttling as for other errors.
const AWS_THROTTLING_FACTOR: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// The first try included.
    pub attempts: u32,
    pub when: Causes,
    /// If false, it retries only the methods that are idempotent.
    pub any_method: bool,
    pub backoff: Span,
    pub multiplier: f64,
    pub max_backoff: Span,
    /// The largest share of a back-off that is taken off at random.
    pub jitter: f64,
    pub obey: Obey,
    /// How many retries follow each failure.
    pub fan_out: u32,
    /// Retries as a share of requests.
    pub budget: Option<f64>,
    /// How many attempts a caller sends for each that is accepted.
    pub throttle: Option<f64>,
    /// No retry is sent later than this after the first try.
    pub give_up_after: Option<Span>,
    pub quirks: Quirks,
}

/// What sets real clients apart, beyond the fields of a scenario.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quirks {
    /// The statuses that it retries.
    pub statuses: &'static [RangeInclusive<u16>],
    /// It retries a reply only if that states a time.
    pub needs_time: bool,
    /// It retries even when told that no retry can help.
    pub ignores_never: bool,
    pub reads_should_retry: bool,
    /// It reads `x-amz-retry-after`, which Weir and an upstream's 429 send it, and no other stated time.
    pub aws: bool,
    pub cuts_wait_to: Option<Span>,
    pub quits_above: Option<Span>,
    pub marker: Option<Marker>,
    pub grpc: bool,
}

/// A header that counts attempts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marker {
    pub header: &'static str,
    pub prefix: &'static str,
    /// The count on a first try.
    pub first: u32,
    pub on_first_try: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obey {
    No,
    Seconds,
    Milliseconds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// By Weir.
    Refused,
    /// By the upstream's own limit.
    Limited,
    Failed,
    TimedOut,
}

/// A set of causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Causes(u8);

impl Causes {
    pub const ALL: Self = Self(u8::MAX);

    pub fn of(causes: &[Cause]) -> Self {
        Self(causes.iter().fold(0, |set, cause| set | 1 << *cause as u8))
    }

    const fn without(self, cause: Cause) -> Self {
        Self(self.0 & !(1 << cause as u8))
    }

    fn has(self, cause: Cause) -> bool {
        self != self.without(cause)
    }
}

/// An attempt that went wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    pub cause: Cause,
    /// Absent if there was no reply.
    pub status: Option<u16>,
    /// The retry time that the reply stated.
    pub retry_after: Option<weir_core::Retry>,
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self {
            cause,
            status: None,
            retry_after: None,
        }
    }
}

impl Retry {
    /// A built-in behaviour: `none`, or a real client.
    pub fn named(name: &str) -> Option<Self> {
        CLIENTS
            .iter()
            .find(|client| client.name == name)
            .map(|client| client.retry)
    }

    /// Whether it ever sends a request of this method again.
    pub fn resends(&self, method: &[u8]) -> bool {
        self.any_method || IDEMPOTENT_METHODS.contains(&method)
    }

    /// How long to wait after the `attempt`th try, counted from 1; `None` to give up.
    fn wait(&self, attempt: u32, failure: Failure, rng: &mut Rng) -> Option<Span> {
        let statuses = self.quirks.statuses;
        let is_retried = |status| statuses.iter().any(|range| range.contains(&status));
        let may_retry = self.when.has(failure.cause) && failure.status.is_none_or(is_retried);
        if attempt >= self.attempts || !may_retry {
            return None;
        }
        if self.quirks.aws && self.obey == Obey::No {
            return Some(self.aws_wait(attempt, failure, rng));
        }
        let is_told_not_to = |wait| {
            let is_weirs = failure.cause == Cause::Refused;
            self.quirks.reads_should_retry && is_weirs && wait > LONGEST_AUTOMATIC_WAIT
        };
        let stated = match (self.obey, failure.retry_after) {
            (Obey::No, _) | (_, None) => None,
            (_, Some(weir_core::Retry::Never)) => self.quirks.ignores_never.then_some(None)?,
            (Obey::Seconds, Some(weir_core::Retry::After(wait))) => {
                Some(Span::secs(wait.ceil_secs().max(1)))
            }
            (Obey::Milliseconds, Some(weir_core::Retry::After(wait))) => {
                Some(Span::millis(wait.ceil_millis().max(1)))
            }
        };
        match stated {
            Some(wait) if is_told_not_to(wait) => None,
            Some(wait) if self.quirks.quits_above.is_some_and(|most| wait > most) => None,
            Some(wait) => Some(self.quirks.cuts_wait_to.map_or(wait, |most| wait.min(most))),
            None if self.quirks.needs_time && failure.status.is_some() => None,
            None => Some(self.backoff_after(attempt, rng)),
        }
    }

    fn aws_wait(&self, attempt: u32, failure: Failure, rng: &mut Rng) -> Span {
        let backoff = match failure.status {
            Some(429) => self.backoff,
            _ => Span(self.backoff.0 / AWS_THROTTLING_FACTOR),
        };
        let own = Self { backoff, ..*self }.backoff_after(attempt, rng);
        match (failure.cause, failure.retry_after) {
            (Cause::Limited | Cause::Refused, Some(weir_core::Retry::After(stated))) => {
                Span::millis(stated.ceil_millis()).clamp(own, own + AWS_EXTRA_WAIT)
            }
            _ => own,
        }
    }

    fn backoff_after(&self, attempt: u32, rng: &mut Rng) -> Span {
        let most = self.max_backoff.0 as f64;
        let mut wait = self.backoff.0 as f64;
        for _ in 1..attempt {
            wait = (wait * self.multiplier).min(most);
        }
        micros(wait.min(most) * (1.0 - self.jitter * rng.unit()))
    }
}

/// A retry behaviour with its memory of recent traffic, shared by the callers who use it.
#[derive(Clone, Debug)]
pub struct Retrier {
    retry: Retry,
    /// Each request earns a share of a retry, and each retry spends one.
    allowance: RollingSum,
    attempts: RollingSum,
    accepts: RollingSum,
}

impl Retrier {
    pub fn new(retry: Retry) -> Self {
        Self {
            retry,
            allowance: RollingSum::over(BUDGET_WINDOW),
            attempts: RollingSum::over(THROTTLE_WINDOW),
            accepts: RollingSum::over(THROTTLE_WINDOW),
        }
    }

    pub fn resends(&self, method: &[u8]) -> bool {
        self.retry.resends(method)
    }

    /// Call it before every attempt. A self-throttling caller may say no, and gives up.
    pub fn sends(&mut self, now: Span, attempt: u32, rng: &mut Rng) -> bool {
        if let (Some(share), 1) = (self.retry.budget, attempt) {
            self.allowance.add(now, share);
        }
        let Some(factor) = self.retry.throttle else {
            return true;
        };
        let attempts = self.attempts.total(now);
        let drops = rng.chance((attempts - factor * self.accepts.total(now)) / (attempts + 1.0));
        // An attempt that is sent is counted when it ends. Counted now, it would look like a refusal.
        self.attempts.add(now, f64::from(drops));
        !drops
    }

    pub fn handle_success(&mut self, now: Span) {
        if self.retry.throttle.is_some() {
            self.attempts.add(now, 1.0);
            self.accepts.add(now, 1.0);
        }
    }

    /// How long to wait before a retry; `None` to give up. `attempt` counts from 1, and `elapsed`
    /// is the time since the first try. A caller who fans out asks once for each retry.
    pub fn handle_failure(
        &mut self,
        now: Span,
        attempt: u32,
        elapsed: Span,
        failure: Failure,
        rng: &mut Rng,
    ) -> Option<Span> {
        if self.retry.throttle.is_some() {
            self.attempts.add(now, 1.0 / f64::from(self.retry.fan_out));
        }
        let wait = self.retry.wait(attempt, failure, rng)?;
        if self
            .retry
            .give_up_after
            .is_some_and(|patience| elapsed + wait > patience)
        {
            return None;
        }
        if self.retry.budget.is_some() {
            if self.allowance.total(now) < 1.0 {
                return None;
            }
            self.allowance.add(now, -1.0);
        }
        Some(wait)
    }
}
