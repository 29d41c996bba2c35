//! A fixed window: a count that starts again at each UTC boundary.

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span, Window};

use super::algorithm::{
    Algorithm, Demand, Env, Quota, Receipt, Traits, Wait, never_fits, window_gap,
};
use crate::time::Instant;

/// The limit and the window.
type Terms = (Amount, Window);

/// The two clocks are not read at the same moment; a greater disagreement is a step.
const CLOCK_TOLERANCE: Span = Span::SECOND;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fixed {
    used: Amount,
    /// The window's end on both clocks. The wall decides unless it has stepped, since a step must
    /// neither lock callers out nor hand them a fresh window.
    ends_wall: Span,
    ends: Instant,
}

impl Fixed {
    /// Differs from one window to the next.
    pub fn mark(&self) -> u64 {
        self.ends_wall.0
    }
}

/// For months, the shortest that it can be.
fn length(window: Window) -> Span {
    match window {
        Window::Every(length) => length,
        Window::Months(months) => Span::secs(28 * 86_400) * months.into(),
    }
}

fn end_of(window: Window, wall: Span) -> Span {
    match window {
        Window::Every(length) => length * (wall.0 / length.0.max(1) + 1),
        Window::Months(months) => end_of_months(months, wall).unwrap_or(Span(u64::MAX)),
    }
}

/// `None` past the year 9999.
fn end_of_months(months: u32, wall: Span) -> Option<Span> {
    let today =
        Offset::UTC.to_datetime(jiff::Timestamp::from_microsecond(wall.0.try_into().ok()?).ok()?);
    let month = i64::from(today.year()) * 12 + i64::from(today.month()) - 1;
    let months = i64::from(months.max(1));
    let next = (month / months + 1) * months;
    let first = Date::new((next / 12).try_into().ok()?, (next % 12 + 1) as i8, 1).ok()?;
    Offset::UTC
        .to_timestamp(first.at(0, 0, 0, 0))
        .ok()?
        .as_microsecond()
        .try_into()
        .ok()
        .map(Span)
}

impl Algorithm for Fixed {
    type Terms = Terms;

    fn traits(&(amount, window): &Terms) -> Traits {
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

    fn unused(_: &Terms) -> Self {
        Self::default()
    }

    fn advance(&mut self, &(_, window): &Terms, env: &Env<'_>) {
        let offset_now = i128::from(env.wall.0) - i128::from(env.now.0);
        let offset_then = i128::from(self.ends_wall.0) - i128::from(self.ends.0);
        if offset_now.abs_diff(offset_then) < CLOCK_TOLERANCE.0.into() {
            self.ends = env.now + (self.ends_wall - env.wall);
        }
        if self.ends <= env.now {
            self.used = Amount::ZERO;
            self.ends_wall = end_of(window, env.wall);
            self.ends = env.now + (self.ends_wall - env.wall);
        }
    }

    fn capacity(&self, &(limit, _): &Terms) -> Amount {
        limit
    }

    fn used(&self, _: &Terms, _: &Env<'_>) -> Amount {
        self.used
    }

    fn wait(&self, &(limit, window): &Terms, env: &Env<'_>, demand: &Demand) -> Wait {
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

    fn gap(&self, &(limit, window): &Terms, cost: Amount) -> Span {
        window_gap(length(window), cost, limit)
    }

    fn idle_at(&self, _: &Terms, _: &Env<'_>) -> Instant {
        if self.used == Amount::ZERO {
            Instant::default()
        } else {
            self.ends + CLOCK_TOLERANCE
        }
    }
}
