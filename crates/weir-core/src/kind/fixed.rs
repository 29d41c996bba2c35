//! A fixed window: a count that starts again at each UTC boundary.

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span, Window};

use super::{Algorithm, Receipt, Spending, Wait, never_fits, window_gap};
use crate::time::{Instant, Now};

/// The two clocks are not read at the same moment; a greater disagreement is a step.
const CLOCK_TOLERANCE: Span = Span::SECOND;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fixed {
    used: Amount,
    /// The window's end on both clocks. The wall decides unless it has stepped, since a step must
    /// neither lock callers out nor hand them a fresh window.
    ends_wall: Span,
    ends: Instant,
    #[serde(skip)]
    limit: Amount,
    #[serde(skip)]
    length: Span,
}

impl Fixed {
    /// Differs from one window to the next.
    pub fn mark(&self) -> u64 {
        self.ends_wall.0
    }

    pub fn advance(&mut self, limit: Amount, window: Window, length: Span, now: Now) {
        (self.limit, self.length) = (limit, length);
        let offset_now = i128::from(now.wall.0) - i128::from(now.monotonic.0);
        let offset_then = i128::from(self.ends_wall.0) - i128::from(self.ends.0);
        if offset_now.abs_diff(offset_then) < CLOCK_TOLERANCE.0.into() {
            self.ends = now.monotonic + (self.ends_wall - now.wall);
        }
        if self.ends <= now.monotonic {
            self.used = Amount::ZERO;
            self.ends_wall = end_of(window, now.wall);
            self.ends = now.monotonic + (self.ends_wall - now.wall);
        }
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
    fn capacity(&self) -> Amount {
        self.limit
    }

    fn used(&self) -> Amount {
        self.used
    }

    fn wait(&self, cost: Amount, ahead: Amount, now: Instant) -> Wait {
        if never_fits(cost, self.limit) {
            return Wait::Never;
        }
        if self.used + ahead + cost <= self.limit {
            return Wait::None;
        }
        let later_windows = (ahead + cost - self.remaining()).0.saturating_sub(1) / self.limit.0;
        Wait::Exact((self.ends - now) + self.length * later_windows)
    }

    fn spend(&mut self, spending: &Spending) -> u64 {
        self.used += spending.cost;
        self.mark()
    }

    fn resettle(&mut self, receipt: Receipt, from: Amount, to: Amount) {
        if receipt.mark == self.mark() {
            self.used = self.used + to - from;
        }
    }

    fn credit(&mut self, amount: Amount, _: Span) {
        self.used = self.used - amount;
    }

    fn refill(&self, now: Instant) -> Span {
        self.ends - now
    }

    fn gap(&self, cost: Amount) -> Span {
        window_gap(self.length, cost, self.limit)
    }

    fn idle_at(&self) -> Instant {
        if self.used == Amount::ZERO {
            Instant::default()
        } else {
            self.ends + CLOCK_TOLERANCE
        }
    }
}
