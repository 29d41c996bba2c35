//! What every kind of limit can be asked.

use weir_policy::{Amount, Span};

use super::control::Control;
use crate::response::Health;
use crate::time::{Instant, Now};
use crate::workers::{WorkerId, WorkerRegistry};

/// How long until a cost fits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wait {
    #[default]
    None,
    Exact(Span),
    /// It depends on the upstream; `None` if there is nothing to go by yet.
    Estimate(Option<Span>),
    Never,
    /// Only the ledger can say.
    Lease,
    /// Only the ledger could say, and it cannot be reached.
    Unreachable,
}

impl Wait {
    /// What is in flight may end at any moment, so a long estimate would keep callers away for nothing.
    const LONGEST_ESTIMATE: Span = Span::secs(5);

    /// The time to tell a caller.
    pub fn span(self) -> Span {
        match self {
            Self::None | Self::Never | Self::Lease => Span::ZERO,
            Self::Unreachable | Self::Estimate(None) => Span::SECOND,
            Self::Exact(span) => span,
            Self::Estimate(Some(span)) => span.min(Self::LONGEST_ESTIMATE),
        }
    }
}

/// What a worker knows of the ledger.
#[derive(Clone, Copy, Debug, Default)]
pub struct LedgerStatus {
    pub is_unreachable: bool,
    pub other_proxies: u32,
    /// When the request in hand arrived, if it has waited for the ledger as long as it may.
    pub overdue_since: Option<Instant>,
    /// When a request last used any lease on this worker.
    pub last_use: Instant,
}

/// What an algorithm may know of the world.
#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub now: Instant,
    /// Time since the Unix epoch.
    pub wall: Span,
    pub ledger: LedgerStatus,
    workers: Option<&'a WorkerRegistry>,
}

impl<'a> Env<'a> {
    #[inline]
    pub(crate) fn new(now: Now, ledger: LedgerStatus, workers: &'a WorkerRegistry) -> Self {
        Self {
            now: now.monotonic,
            wall: now.wall,
            ledger,
            workers: Some(workers),
        }
    }

    /// For the ledger, whose one clock is its store's time since the Unix epoch.
    pub fn at(now: Instant) -> Self {
        Self {
            now,
            wall: Span(now.0),
            ledger: LedgerStatus::default(),
            workers: None,
        }
    }

    pub(crate) fn with_ledger(self, ledger: LedgerStatus) -> Self {
        Self { ledger, ..self }
    }

    /// The worker that is deciding.
    #[inline]
    pub(crate) fn worker(&self) -> WorkerId {
        self.workers.map(WorkerRegistry::own).unwrap_or_default()
    }

    pub(crate) fn is_alive(&self, worker: WorkerId) -> bool {
        self.workers
            .is_none_or(|all| all.is_alive(worker, self.now))
    }

    /// Whether this worker has been kept from running since then.
    pub(crate) fn has_stalled_since(&self, then: Instant) -> bool {
        self.workers
            .is_some_and(|all| all.has_stalled_since(then, self.now))
    }

    pub(crate) fn wake(&self, worker: WorkerId, line: u64) {
        if let Some(workers) = self.workers {
            workers.wake(worker, line, self.now);
        }
    }
}

/// Who sent a request, as far as can be told without `per`. Both are secret hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub address: u32,
    /// The address together with the caller's credentials.
    pub identity: u32,
}

/// What a request asks of a budget.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub cost: Amount,
    /// The cost that is served first.
    pub ahead: Amount,
    /// Known only to kinds that follow the upstream's health.
    pub origin: Origin,
    /// Whether callers have been queued for this moment.
    pub is_backlogged: bool,
    /// Whether the cost may yet be refunded.
    pub is_reservation: bool,
}

impl Demand {
    pub fn of(cost: Amount) -> Self {
        Self {
            cost,
            ..Self::default()
        }
    }

    pub fn behind(self, ahead: Amount) -> Self {
        Self { ahead, ..self }
    }
}

/// Finds a spending again when it is settled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Receipt {
    pub worker: WorkerId,
    /// Each algorithm's own note, such as which window took the cost.
    pub mark: u64,
    /// Whether it is a reservation that has not been settled before.
    pub is_open: bool,
}

/// How the upstream dealt with an admitted request.
#[derive(Clone, Copy)]
pub struct Observation {
    pub(crate) health: Health,
    /// From the last byte of the request. Zero if the time was not the upstream's.
    pub(crate) latency: Span,
    pub(crate) pushback: Option<Span>,
    pub(crate) origin: Origin,
    pub(crate) outcome: Outcome,
}

/// What a reply says of the caller, to a kind that counts failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Failure,
    Success,
    Neither,
}

impl From<Outcome> for Observation {
    fn from(outcome: Outcome) -> Self {
        Self {
            health: Health::Served,
            latency: Span::ZERO,
            pushback: None,
            origin: Origin::default(),
            outcome,
        }
    }
}

/// What a kind needs to hear of an admitted request, besides its cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Follows {
    #[default]
    Nothing,
    /// It holds a permit until the stream ends.
    End,
    /// It holds a permit until the response's headers come, and learns from them.
    FirstByte,
    /// It learns whether the request failed.
    Health,
    /// It learns how long the upstream asks to be left alone.
    Pushback,
    /// It holds an attempt until the reply shows its [`Outcome`].
    Outcome,
}

/// How much a set of terms allows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quota {
    pub amount: Amount,
    /// How long all of it takes to come back; for months, the shortest. Zero for permits.
    pub period: Span,
    /// Whether every period has that length.
    pub is_regular: bool,
}

/// How the core must treat a kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    pub follows: Follows,
    /// `None` if the upstream, and not the policy, decides how much passes.
    pub quota: Option<Quota>,
    /// Whether time repays spending beyond the capacity, which lets a shadow stand in for a queue.
    pub repays_debt: bool,
    /// Whether a cost above the capacity is admitted too.
    pub fits_any_cost: bool,
}

/// What a caller may be told of a budget.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub capacity: Amount,
    pub remaining: Amount,
    pub refill: Span,
}

/// The state of one budget. [`Self::advance`] brings it up to the present, before any other call.
pub trait Algorithm {
    /// The policy's numbers. A reload or an override may change them between two calls.
    type Terms;

    fn traits(terms: &Self::Terms) -> Traits;

    fn unused(terms: &Self::Terms) -> Self;

    fn advance(&mut self, terms: &Self::Terms, env: &Env<'_>);

    fn capacity(&self, terms: &Self::Terms) -> Amount;

    /// Above the capacity when in debt.
    fn used(&self, terms: &Self::Terms, env: &Env<'_>) -> Amount;

    fn wait(&self, terms: &Self::Terms, env: &Env<'_>, demand: &Demand) -> Wait;

    /// Returns the receipt's mark.
    fn spend(&mut self, terms: &Self::Terms, env: &Env<'_>, demand: &Demand) -> u64;

    /// Changes what was spent; to zero, it undoes the spending.
    fn settle(
        &mut self,
        terms: &Self::Terms,
        env: &Env<'_>,
        receipt: Receipt,
        from: Amount,
        to: Amount,
    );

    /// Refunds every open reservation in full.
    fn refund_all(&mut self, terms: &Self::Terms, env: &Env<'_>, open: &[(Receipt, Amount)]) {
        for &(receipt, amount) in open {
            self.settle(terms, env, receipt, amount, Amount::ZERO);
        }
    }

    /// How far apart to tell refused callers of this cost to come back.
    fn gap(&self, terms: &Self::Terms, cost: Amount) -> Span;

    /// From when this state is as good as new.
    fn idle_at(&self, terms: &Self::Terms, env: &Env<'_>) -> Instant;

    /// Refunds quota that has no receipt, and was spent at most `age` ago.
    fn credit(&mut self, _: &Self::Terms, _: &Env<'_>, _amount: Amount, _age: Span) {}

    fn observe(&mut self, _: &Self::Terms, _: &Env<'_>, _: Receipt, _: &Observation) {}

    fn control(&self) -> Option<Control> {
        None
    }

    /// What it is doing and why, for a report.
    fn explain(&self) -> Option<String> {
        self.control().map(|control| control.to_string())
    }

    /// Whether forgetting this state would lose something that is still held.
    fn is_pinned(&self, _: &Self::Terms, _: &Env<'_>) -> bool {
        false
    }

    #[inline]
    fn remaining(&self, terms: &Self::Terms, env: &Env<'_>) -> Amount {
        self.capacity(terms) - self.used(terms, env)
    }

    /// The part of what remains that a request can have now. In a fleet, others may hold the rest.
    fn room(&self, terms: &Self::Terms, env: &Env<'_>) -> Amount {
        self.remaining(terms, env)
    }

    /// If the wait is for what other proxies hold: the wait if they gave it all back.
    fn soonest(&self, _: &Self::Terms, _: &Env<'_>) -> Option<Span> {
        None
    }

    /// The time until one more whole unit is free.
    #[inline]
    fn refill(&self, terms: &Self::Terms, env: &Env<'_>) -> Span {
        let next = Amount::units(self.remaining(terms, env).whole_units() + 1);
        self.wait(terms, env, &Demand::of(next.min(self.capacity(terms))))
            .span()
    }

    /// Three answers for the price of one dispatch. The refill is zero unless it is asked for.
    #[inline]
    fn standing(&self, terms: &Self::Terms, env: &Env<'_>, with_refill: bool) -> Standing {
        Standing {
            capacity: self.capacity(terms),
            remaining: self.remaining(terms, env),
            refill: match with_refill {
                true => self.refill(terms, env),
                false => Span::ZERO,
            },
        }
    }
}

/// Whether no wait would make room for the cost.
pub(crate) fn never_fits(cost: Amount, capacity: Amount) -> bool {
    cost > capacity || capacity == Amount::ZERO
}

/// The part of `span` that `cost` is of `whole`.
pub fn share_of(span: Span, cost: Amount, whole: Amount) -> Span {
    Span((span.0 as f64 * cost.0 as f64 / whole.0.max(1) as f64) as u64)
}

/// The gap for a window. Other traffic's share is unknown, so half is left for it. Callers round
/// their waits to whole seconds and so come in batches, of which a short window may catch two.
pub(crate) fn window_gap(window: Span, cost: Amount, limit: Amount) -> Span {
    share_of(
        window.max(Span::SECOND) * 2 + Span::millis(900),
        cost,
        limit,
    )
}

/// Declares an enum of algorithms and an enum of their terms, which together are an algorithm.
/// Calls go through a `match`, since one through a table is slow in Wasm and cannot be inlined.
macro_rules! any_of {
    ($(#[$doc:meta])* $name:ident, $terms:ident { $($variant:ident($state:ty) = $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($variant($state),)* }

        #[derive(Clone, Copy, Debug)]
        pub enum $terms { $($variant(<$kind as Algorithm>::Terms),)* }

        impl $name {
            #[cold]
            #[inline(never)]
            fn start_again(&mut self, terms: &$terms, env: &Env<'_>) {
                *self = Self::unused(terms);
                self.advance(terms, env);
            }
        }

        impl Algorithm for $name {
            type Terms = $terms;

            fn traits(terms: &$terms) -> Traits {
                match terms { $($terms::$variant(terms) => <$kind>::traits(terms),)* }
            }

            fn unused(terms: &$terms) -> Self {
                match terms {
                    $($terms::$variant(terms) => Self::$variant(<$kind>::unused(terms).into()),)*
                }
            }

            #[inline(always)]
            fn advance(&mut self, all_terms: &$terms, env: &Env<'_>) {
                match all_terms {
                    $($terms::$variant(terms) => match self {
                        Self::$variant(state) => state.advance(terms, env),
                        // The kind is part of a budget's identity, so only a hash collision gets here.
                        _ => self.start_again(all_terms, env),
                    },)*
                }
            }

            fn control(&self) -> Option<Control> {
                match self { $(Self::$variant(state) => state.control(),)* }
            }

            fn explain(&self) -> Option<String> {
                match self { $(Self::$variant(state) => state.explain(),)* }
            }

            any_of! { @each $terms [$($variant)*]
                fn capacity(self: &Self) -> Amount;
                fn used(self: &Self, env: &Env<'_>) -> Amount;
                fn remaining(self: &Self, env: &Env<'_>) -> Amount;
                fn room(self: &Self, env: &Env<'_>) -> Amount;
                fn soonest(self: &Self, env: &Env<'_>) -> Option<Span>;
                fn wait(self: &Self, env: &Env<'_>, demand: &Demand) -> Wait;
                fn spend(self: &mut Self, env: &Env<'_>, demand: &Demand) -> u64;
                fn settle(self: &mut Self, env: &Env<'_>, receipt: Receipt, from: Amount, to: Amount) -> ();
                fn refund_all(self: &mut Self, env: &Env<'_>, open: &[(Receipt, Amount)]) -> ();
                fn gap(self: &Self, cost: Amount) -> Span;
                fn idle_at(self: &Self, env: &Env<'_>) -> Instant;
                fn credit(self: &mut Self, env: &Env<'_>, amount: Amount, age: Span) -> ();
                fn observe(self: &mut Self, env: &Env<'_>, receipt: Receipt, seen: &Observation) -> ();
                fn is_pinned(self: &Self, env: &Env<'_>) -> bool;
                fn refill(self: &Self, env: &Env<'_>) -> Span;
                fn standing(self: &Self, env: &Env<'_>, with_refill: bool) -> $crate::kind::Standing;
            }
        }
    };
    (@each $terms:ident $variants:tt $(fn $method:ident(self: $receiver:ty $(, $argument:ident: $type:ty)*) -> $output:ty;)*) => {
        $(#[inline]
        fn $method(self: $receiver, terms: &$terms $(, $argument: $type)*) -> $output {
            any_of!(@call self, terms, $terms $variants $method (terms $(, $argument)*))
        })*
    };
    (@call $self:ident, $given:ident, $terms:ident [$($variant:ident)*] $method:ident $arguments:tt) => {
        match ($self, $given) {
            $((Self::$variant(state), $terms::$variant($given)) => state.$method $arguments,)*
            // `advance` has made the state fit its terms.
            _ => Default::default(),
        }
    };
}

pub(crate) use any_of;
