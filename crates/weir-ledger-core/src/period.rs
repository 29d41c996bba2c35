//! The month or day that an export is of. A window belongs to the period in which it starts, by the
//! calendar of its `starts`.

use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use weir_policy::{Kind, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// By its first day.
    Month(Date),
    Day(Date),
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let period = match text.len() {
            7 => format!("{text}-01").parse().ok().map(Self::Month),
            10 => text.parse().ok().map(Self::Day),
            _ => None,
        };
        period.ok_or_else(|| format!("{text:?} is not a period; write a month such as 2027-01, or a day such as 2027-01-15"))
    }
}

impl Period {
    /// `id` is the end that the window opened with.
    pub(crate) fn contains(self, kind: Kind, id: u64) -> bool {
        start(kind, id).is_some_and(|start| match self {
            Self::Month(first) => start.first_of_month() == first,
            Self::Day(day) => start == day,
        })
    }
}

/// For a window of months, only its month is exact.
fn start(kind: Kind, id: u64) -> Option<Date> {
    let Kind::FixedWindow { window, starts, .. } = kind else {
        return None;
    };
    let offset = Offset::from_seconds(starts.map_or(0, |starts| starts.offset)).ok()?;
    let date = |time: u64| {
        let time = Timestamp::from_microsecond(time.try_into().ok()?).ok()?;
        Some(offset.to_datetime(time).date())
    };
    match window {
        Window::Every(length) => date(id.checked_sub(length.0)?),
        Window::Months(months) => {
            let months = 0.months().try_months(months).ok()?;
            date(id)?.checked_sub(months).ok()
        }
    }
}
