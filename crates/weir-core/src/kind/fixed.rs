//! A fixed window: a count that starts again at each boundary.
//!
//! When `starts` changes, the open window runs on to the first new boundary at or after the end that
//! it opened with. So no change frees quota early, and no number of changes adds a whole window.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span, Starts, Window};

use super::algorithm::{
    Algorithm, Demand, Env, Quota, Receipt, Traits, Wait, never_fits, window_gap,
};
use super::calendar::boundary_after;
use crate::time::Instant;

/// The limit, the window and what it is aligned to.
type Terms = (Amount, Window, Option<Starts>);

/// The two clocks are not read at the same moment; a greater disagreement is a step.
const CLOCK_TOLERANCE: Span = Span::SECOND;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fixed {
    used: Amount,
    /// The window's end on both clocks. The wall decides unless it has stepped, since a step must
    /// neither lock callers out nor hand them a fresh window.
    ends_wall: Span,
    ends: Instant,
    /// The latest that it has been told, which the next window opens under.
    starts: Option<Starts>,
    /// How much later it ends than it did when it opened.
    extended_by: Span,
}

impl Fixed {
    /// Differs from one window to the next.
    pub fn mark(&self) -> u64 {
        (self.ends_wall - self.extended_by).0
    }

    pub fn end(&self) -> Span {
        self.ends_wall
    }

    #[cold]
    fn realign(&mut self, window: Window, starts: Option<Starts>) {
        let later = boundary_after(window, starts, Span(self.mark()) - Span(1)) - self.ends_wall;
        (self.starts, self.ends) = (starts, self.ends + later);
        self.ends_wall += later;
        self.extended_by += later;
    }
}

/// For months, the shortest that it can be.
fn length(window: Window) -> Span {
    match window {
        Window::Every(length) => length,
        Window::Months(months) => Span::secs(28 * 86_400) * months.into(),
    }
}

impl Algorithm for Fixed {
    type Terms = Terms;

    fn traits(&(amount, window, _): &Terms) -> Traits {
        let quota = Quota {
            amount,
            period: length(window),
            is_regular: matches!(window, Window::Every(_)),
        };
        Traits {
            quota: Some(quota),
            ..Traits::default()
        }
    }

    fn unused(&(.., starts): &Terms) -> Self {
        Self {
            starts,
            ..Self::default()
        }
    }

    fn advance(&mut self, &(_, window, starts): &Terms, env: &Env<'_>) {
        let offset_now = i128::from(env.wall.0) - i128::from(env.now.0);
        let offset_then = i128::from(self.ends_wall.0) - i128::from(self.ends.0);
        if offset_now.abs_diff(offset_then) < CLOCK_TOLERANCE.0.into() {
            self.ends = env.now + (self.ends_wall - env.wall);
        }
        if self.ends <= env.now {
            (self.used, self.extended_by) = (Amount::ZERO, Span::ZERO);
            self.ends_wall = boundary_after(window, self.starts, env.wall);
            self.ends = env.now + (self.ends_wall - env.wall);
        }
        if self.starts != starts {
            self.realign(window, starts);
        }
    }

    fn capacity(&self, &(limit, ..): &Terms) -> Amount {
        limit
    }

    fn used(&self, _: &Terms, _: &Env<'_>) -> Amount {
        self.used
    }

    fn wait(&self, &(limit, window, _): &Terms, env: &Env<'_>, demand: &Demand) -> Wait {
        let needed = demand.ahead + demand.cost;
        if never_fits(demand.cost, limit) {
            return Wait::Never;
        }
        if self.used + needed <= limit {
            return Wait::None;
        }
        let later_windows = (needed - (limit - self.used)).0.saturating_sub(1) / limit.0;
        Wait::Exact((self.ends - env.now) + length(window) * later_windows)
    }

    fn spend(&mut self, _: &Terms, _: &Env<'_>, demand: &Demand) -> u64 {
        self.used += demand.cost;
        self.mark()
    }

    fn settle(&mut self, _: &Terms, _: &Env<'_>, receipt: Receipt, from: Amount, to: Amount) {
        if receipt.mark == self.mark() {
            self.used = self.used + to - from;
        }
    }

    fn credit(&mut self, _: &Terms, _: &Env<'_>, amount: Amount, _: Span) {
        self.used = self.used - amount;
    }

    fn refill(&self, _: &Terms, env: &Env<'_>) -> Span {
        self.ends - env.now
    }

    fn gap(&self, &(limit, window, _): &Terms, cost: Amount) -> Span {
        window_gap(length(window), cost, limit)
    }

    fn idle_at(&self, &(_, window, _): &Terms, _: &Env<'_>) -> Instant {
        match (self.used, self.starts) {
            (Amount::ZERO, None) => Instant::default(),
            // A caller who was forgotten could open the next window under another `starts`, and end it at once.
            (Amount(1..), Some(_)) => self.ends + length(window),
            _ => self.ends + CLOCK_TOLERANCE,
        }
    }
}
