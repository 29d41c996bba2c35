//! Properties 1 to 3, as checks of each verdict against the reference.

use weir_core::{Reason, Refusal, Reply, Retry};
use weir_policy::{Amount, Span};

use super::policy::Kind;
use super::reference::InFlight::{AreRefunded, Stay};
use super::reference::{Claim, Reference};
use super::usage::Bound::{Least, Most};

const INSTANT: Span = Span(1);
/// What a caller is told when refunds may make room at any moment, before jitter.
const SHORT_ESTIMATE: Span = Span::SECOND;
const LONGEST_BULKHEAD_ESTIMATE: Span = Span::secs(5);
const LONGEST_AUTOMATIC_WAIT: Span = Span::secs(120);

/// The number of a property, and how it was broken.
pub struct Violation(pub u8, pub String);

pub type Checked = Result<(), Violation>;

pub fn ensure(property: u8, holds: bool, why: impl FnOnce() -> String) -> Checked {
    holds
        .then_some(())
        .ok_or_else(|| Violation(property, why()))
}

/// A request that has no verdict yet.
pub struct Pending {
    pub id: u64,
    pub worker: usize,
    pub claims: Vec<Claim>,
    pub since: Span,
    /// When the caller gives up.
    pub timeout: Option<Span>,
}

impl Pending {
    fn waits(&self) -> impl Iterator<Item = Span> {
        self.claims
            .iter()
            .flat_map(|it| it.queue)
            .map(|queue| queue.wait)
    }

    fn draws_on(&self, claim: &Claim) -> bool {
        self.claims.iter().any(|own| own.budget == claim.budget)
    }

    fn has_timed_out(&self, now: Span) -> bool {
        self.timeout.is_some_and(|timeout| now >= timeout)
    }
}

/// One request, and all that its verdict depends on.
pub struct Check<'a> {
    pub reference: &'a Reference,
    pub waiting: &'a [Pending],
    pub request: &'a Pending,
    pub now: Span,
}

impl Check<'_> {
    fn others(&self) -> impl Iterator<Item = &Pending> {
        self.waiting.iter().filter(|it| it.id != self.request.id)
    }

    /// Whether another waiter may be due the claim's capacity first.
    fn has_rival(&self, claim: &Claim) -> bool {
        claim.queue.is_some_and(|queue| {
            let mut ahead = self
                .others()
                .filter(|it| queue.is_fair || it.since <= self.request.since);
            ahead.any(|it| it.draws_on(claim))
        })
    }

    fn is_queue_full(&self, claim: &Claim) -> bool {
        let shares_queue = |it: &&Pending| {
            it.claims
                .iter()
                .any(|other| other.budget.limit == claim.budget.limit)
        };
        claim
            .queue
            .is_some_and(|queue| self.others().filter(shares_queue).count() >= queue.size)
    }

    fn must_fit(&self, claim: &Claim) -> bool {
        !self.has_rival(claim) && self.reference.fits(claim, self.now, Most, Stay)
    }

    fn describe(&self) -> String {
        let state = |claim: &Claim| {
            let used = |bound| self.reference.used(claim, self.now, bound, Stay);
            let needed = self.reference.needed(claim, self.now, Stay);
            let (limit, capacity) = (claim.budget.limit, claim.terms.capacity);
            format!(
                "l{limit} has used {} to {} of {capacity}, needs {needed}",
                used(Least),
                used(Most)
            )
        };
        let states = Vec::from_iter(self.request.claims.iter().map(state));
        format!(
            "#{} at {}: {}",
            self.request.id,
            self.now,
            states.join("; ")
        )
    }

    fn ensure(&self, property: u8, holds: bool, what: &str) -> Checked {
        ensure(property, holds, || format!("{what}. {}", self.describe()))
    }

    pub fn admitted(&self, claim: &Claim, reserved: Amount) -> Checked {
        let Self { reference, now, .. } = *self;
        self.ensure(
            1,
            !self.request.has_timed_out(now),
            "admitted after its timeout",
        )?;
        self.ensure(
            1,
            reference.fits(claim, now, Least, Stay),
            "admitted without room",
        )?;
        let (guess, capacity) = (reference.guess(claim, now), claim.terms.capacity);
        let left = |bound| capacity - reference.used(claim, now, bound, Stay);
        let least = reference
            .needed(claim, now, Stay)
            .max(left(Most))
            .min(guess);
        self.ensure(1, reserved >= least, "reserved too little")?;
        self.ensure(2, reserved <= guess, "reserved too much")?;
        let is_within = claim.terms.kind == Kind::LeakyBucket || reserved <= left(Least);
        self.ensure(1, is_within, "reserved more than was left")
    }

    /// For a request that is held while no tick is due.
    pub fn held(&self) -> Checked {
        let Self { request, now, .. } = *self;
        let is_blocked = !request.claims.iter().all(|claim| self.must_fit(claim));
        self.ensure(2, is_blocked, "held although it fits")?;
        let is_in_time = request.waits().any(|wait| now < request.since + wait);
        self.ensure(
            2,
            is_in_time && !request.has_timed_out(now),
            "held too long",
        )
    }

    pub fn refused(&self, refusal: &Refusal, reply: &Reply) -> Checked {
        let claims = &self.request.claims;
        let is_justified = match refusal.reason {
            Reason::QueueFull => claims.iter().any(|claim| self.is_queue_full(claim)),
            _ => {
                self.request.has_timed_out(self.now)
                    || claims
                        .iter()
                        .any(|claim| !self.must_fit(claim) && !self.must_wait(claim))
            }
        };
        self.ensure(
            2,
            is_justified,
            "refused although it fits, or may in its queue's time",
        )?;

        let never_fits = claims.iter().any(Claim::never_fits);
        self.ensure(
            3,
            never_fits == (refusal.retry == Retry::Never),
            "wrong about ever fitting",
        )?;
        let Retry::After(told) = refusal.retry else {
            return Ok(());
        };
        let is_early = claims.iter().any(|claim| self.is_early(claim, told));
        self.ensure(3, !is_early, "told too early a time")?;
        let is_late = claims.iter().all(|claim| self.is_late(claim, told));
        self.ensure(3, !is_late, "told too late a time")?;
        let discourages = reply.headers.iter().any(|it| it.0 == "x-should-retry");
        self.ensure(
            3,
            discourages == (told > LONGEST_AUTOMATIC_WAIT),
            "wrong x-should-retry",
        )
    }

    /// Whether its turn may come in time, so that the claim's queue has to hold it.
    fn must_wait(&self, claim: &Claim) -> bool {
        let Self { request, now, .. } = *self;
        let patience = request.since + request.waits().min().unwrap_or_default();
        let last = request
            .timeout
            .map_or(patience, |it| patience.min(it - INSTANT));
        // A bulkhead may go by its estimate when the caller has a timeout.
        let is_estimated = claim.is_permit() && request.timeout.is_some();
        (claim.queue.is_some() && now < last && !is_estimated && !self.has_rival(claim))
            && self.reference.fits(claim, last, Most, AreRefunded)
    }

    fn is_early(&self, claim: &Claim, told: Span) -> bool {
        // A caller who comes back may wait again.
        let at = self.now + told + claim.queue.map_or(Span::ZERO, |queue| queue.wait);
        let is_estimate = claim.is_permit() || claim.queue.is_some() || told >= SHORT_ESTIMATE;
        let in_flight = if is_estimate { AreRefunded } else { Stay };
        !self.reference.fits(claim, at, Least, in_flight)
    }

    /// Whether the claim gives no reason for so long a wait.
    fn is_late(&self, claim: &Claim, told: Span) -> bool {
        let Self { reference, now, .. } = *self;
        let spread = if reference.is_lone(claim, now) {
            Span::ZERO
        } else {
            claim.spread
        };
        // A caller who comes back is behind every waiter.
        let is_behind = claim.queue.is_some() && self.others().any(|it| it.draws_on(claim));
        if is_behind || told <= spread + INSTANT {
            return false;
        }
        if claim.is_permit() {
            return told > LONGEST_BULKHEAD_ESTIMATE + spread;
        }
        let fits = |after, in_flight| reference.fits(claim, now + after, Most, in_flight);
        let short = SHORT_ESTIMATE + SHORT_ESTIMATE.min(claim.spread);
        let sooner = told - spread - INSTANT;
        fits(sooner, Stay) || (sooner >= short && fits(sooner, AreRefunded))
    }
}
