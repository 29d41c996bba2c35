//! The reference limiter: a list of all that has happened to each budget. It follows the core's
//! decisions, and says of each request whether it may fit and whether it must.

use weir_policy::{Amount, Span};

use super::events::Request;
use super::policy::{Cost, Kind, Policy, Price, Queue, Terms};
use super::usage::{Bound, Charge, used};

const MEAN_MEMORY: Span = Span::secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub limit: usize,
    /// Set if an override for this path has a budget of its own.
    path: Option<&'static str>,
    user: Option<&'static str>,
}

/// One enforced limit's part in a request.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub budget: Budget,
    /// The limit's position in the policy that the request came under.
    pub position: usize,
    pub terms: Terms,
    pub queue: Option<Queue>,
    pub spread: Span,
    counts_failures: bool,
    /// The price, or the guess before any learning.
    asked: Amount,
    /// For a guess, the least that must be left.
    room: Option<Amount>,
    /// Set if the reply settles it.
    source: Option<Cost>,
}

impl Claim {
    pub fn all(policy: &Policy, request: &Request) -> Vec<Self> {
        let enforced = policy
            .limits
            .iter()
            .enumerate()
            .filter(|it| !it.1.is_shadow);
        let claims = enforced.filter_map(|(position, limit)| {
            let fitting = limit.overrides.iter().filter(|it| {
                it.path.is_none_or(|path| path == request.path)
                    && it.plan.is_none_or(|plan| plan == request.plan)
            });
            // One with neither terms nor a price is unlimited.
            let chosen = fitting
                .clone()
                .find(|it| it.terms.is_some() || it.price.is_none());
            if chosen.is_some_and(|it| it.terms.is_none()) {
                return None;
            }
            let (cost, stated) = (policy.cost, request.stated.unwrap_or_default());
            let price = fitting
                .clone()
                .find_map(|it| it.price)
                .unwrap_or(limit.price);
            let unit = if cost.estimate < Amount::ONE {
                Amount(1)
            } else {
                Amount::ONE
            };
            let (asked, room) = match price {
                Price::Fixed(amount) => (amount, None),
                Price::Named if cost.trusted && request.stated.is_some() => (stated, None),
                Price::Named => (
                    cost.estimate.max(stated),
                    cost.has_source.then_some(unit.max(stated)),
                ),
            };
            Some(Self {
                budget: Budget {
                    limit: limit.name,
                    path: chosen.and_then(|it| it.terms.and(it.path)),
                    user: limit.is_per_user.then_some(request.user),
                },
                position,
                terms: chosen.and_then(|it| it.terms).unwrap_or(limit.terms),
                queue: limit.queue,
                spread: limit.spread,
                counts_failures: limit.counts_failures,
                asked,
                room,
                source: (matches!(price, Price::Named) && cost.has_source).then_some(cost),
            })
        });
        claims.collect()
    }

    pub fn is_permit(&self) -> bool {
        self.terms.kind == Kind::Concurrency
    }

    pub fn never_fits(&self) -> bool {
        self.terms.kind != Kind::LeakyBucket
            && self.room.unwrap_or(self.asked) > self.terms.capacity
    }

    fn learns(&self) -> bool {
        self.room.is_some() && self.source.is_some_and(|cost| cost.learn)
    }
}

/// What to suppose of the requests in flight.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InFlight {
    Stay,
    AreRefunded,
}

/// An admitted request's part in one budget.
pub struct Reservation {
    claim: Claim,
    /// Its position in the list of entries.
    entry: usize,
    guess: Amount,
    charged: Amount,
    /// Whether its reply did not count.
    is_void: bool,
    is_settled: bool,
}

struct Entry {
    budget: Budget,
    charge: Charge,
    /// Whether the cost is not final yet.
    is_open: bool,
}

#[derive(Default)]
pub struct Reference {
    entries: Vec<Entry>,
    /// Each measured cost, and when.
    measured: Vec<(Budget, Amount, Span)>,
    /// Until when each refusal may make other callers' times later.
    refusals: Vec<(Budget, Span)>,
}

impl Reference {
    fn entries(&self, claim: &Claim) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|it| it.budget == claim.budget)
    }

    pub fn has_open(&self, claim: &Claim) -> bool {
        self.entries(claim).any(|it| it.is_open)
    }

    pub fn is_lone(&self, claim: &Claim, now: Span) -> bool {
        let is_expected = |it: &(Budget, Span)| it.0 == claim.budget && it.1 > now;
        claim.spread == Span::ZERO || !self.refusals.iter().any(is_expected)
    }

    pub fn used(&self, claim: &Claim, at: Span, bound: Bound, in_flight: InFlight) -> Amount {
        let charges = self.entries(claim).map(|it| match in_flight {
            InFlight::AreRefunded if it.is_open || claim.is_permit() => Charge {
                amount: it.charge.amount.and(Some(Amount::ZERO)),
                ..it.charge
            },
            _ => it.charge,
        });
        used(charges, claim.terms, at, bound)
    }

    /// The price, or the whole guess.
    pub fn guess(&self, claim: &Claim, now: Span) -> Amount {
        let mut mean: Option<(Amount, Span)> = None;
        let recent = |mean: Option<(Amount, Span)>, now| mean.filter(|it| it.1 + MEAN_MEMORY > now);
        for &(_, cost, at) in self.measured.iter().filter(|it| it.0 == claim.budget) {
            let before = recent(mean, at).map_or(cost, |it| it.0);
            mean = Some((Amount((before * 7 + cost).0 / 8), at));
        }
        let mean = recent(mean, now).filter(|_| claim.learns());
        let learned = mean.map_or(Amount::ZERO, |it| it.0.min(claim.terms.capacity));
        let guess = claim.asked.max(learned);
        match claim.room {
            Some(room) if claim.terms.kind != Kind::LeakyBucket => {
                guess.min(claim.terms.capacity).max(room)
            }
            _ => guess,
        }
    }

    /// How much must be left for the claim to be admitted.
    pub fn needed(&self, claim: &Claim, now: Span, in_flight: InFlight) -> Amount {
        match claim.room {
            None => claim.asked,
            Some(_) if claim.is_permit() => self.guess(claim, now),
            Some(room) if in_flight == InFlight::AreRefunded || !self.has_open(claim) => room,
            Some(_) => self.guess(claim, now),
        }
    }

    /// Whether it fits at `at`, if nobody else comes.
    pub fn fits(&self, claim: &Claim, at: Span, bound: Bound, in_flight: InFlight) -> bool {
        let used = self.used(claim, at, bound, in_flight);
        match claim.terms.kind {
            Kind::LeakyBucket => used == Amount::ZERO,
            _ => used + self.needed(claim, at, in_flight) <= claim.terms.capacity,
        }
    }

    fn push(&mut self, claim: &Claim, admitted: Span, at: Span, amount: Option<Amount>) {
        self.entries.push(Entry {
            budget: claim.budget,
            charge: Charge {
                terms: claim.terms,
                admitted,
                at,
                amount,
            },
            is_open: false,
        });
    }

    /// A request has met the budget, and spent nothing.
    pub fn touch(&mut self, claim: &Claim, now: Span) {
        let mut since_spending = self
            .entries
            .iter()
            .rev()
            .take_while(|it| it.charge.amount.is_none());
        let is_repeat = |it: &Entry| (it.budget, it.charge.terms) == (claim.budget, claim.terms);
        if !since_spending.any(is_repeat) {
            self.push(claim, now, now, None);
        }
    }

    pub fn admit(&mut self, claim: Claim, reserved: Amount, now: Span) -> Reservation {
        let entry = self.entries.len();
        let may_change = claim.counts_failures || claim.source.is_some();
        self.push(&claim, now, now, Some(reserved));
        self.entries[entry].is_open = may_change && reserved > Amount::ZERO;
        Reservation {
            claim,
            entry,
            guess: self.guess(&claim, now),
            charged: reserved,
            is_void: false,
            is_settled: false,
        }
    }

    pub fn refuse(&mut self, claim: &Claim, told: Span, now: Span) {
        let spread = if self.is_lone(claim, now) {
            Span::ZERO
        } else {
            claim.spread
        };
        self.refusals.push((claim.budget, now + told + spread));
        self.touch(claim, now);
    }

    /// A refund rewrites the past; a higher cost is a new charge.
    fn settle(&mut self, reservation: &mut Reservation, cost: Amount, now: Span) {
        let Reservation { claim, charged, .. } = *reservation;
        let entry = &mut self.entries[reservation.entry];
        entry.is_open = false;
        entry.charge.amount = entry.charge.amount.min(Some(cost));
        let admitted = entry.charge.admitted;
        self.push(
            &claim,
            admitted,
            now,
            (cost > charged).then(|| cost - charged),
        );
        (reservation.charged, reservation.is_settled) = (cost, true);
    }

    fn measure(&mut self, claim: &Claim, cost: Amount, now: Span) {
        if claim.learns() {
            self.measured.push((claim.budget, cost, now));
        }
    }

    pub fn respond(
        &mut self,
        reservation: &mut Reservation,
        status: u16,
        cost: Option<Amount>,
        now: Span,
    ) {
        let claim = reservation.claim;
        match (claim.source, cost) {
            _ if claim.is_permit() => {}
            _ if claim.counts_failures && status != 401 => {
                reservation.is_void = true;
                self.settle(reservation, Amount::ZERO, now);
            }
            (Some(_), Some(cost)) => {
                self.settle(reservation, cost, now);
                self.measure(&claim, cost, now);
            }
            (Some(_), None) => {}
            (None, _) => self.settle(reservation, reservation.charged, now),
        }
    }

    /// `read` is the cost in the reply's header or trailer.
    pub fn end(
        &mut self,
        mut reservation: Reservation,
        read: Option<Amount>,
        is_whole: bool,
        now: Span,
    ) {
        let claim = reservation.claim;
        if let Some(cost) = read.filter(|_| is_whole && !reservation.is_settled) {
            self.measure(&claim, cost, now);
        }
        let cost = match claim.source {
            _ if claim.is_permit() || reservation.is_void => Amount::ZERO,
            None => reservation.charged,
            Some(source) => {
                let missing = source.missing.unwrap_or(reservation.guess);
                let least = if is_whole { Amount::ZERO } else { missing };
                read.unwrap_or(missing).max(least)
            }
        };
        self.settle(&mut reservation, cost, now);
    }
}
