//! Where fixed windows begin and end.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use weir_policy::{Span, Starts, Window};

const EPOCH: Starts = Starts {
    second: 0,
    offset: 0,
};

/// The first boundary that is later than `wall`. Both are times since the Unix epoch.
pub fn boundary_after(window: Window, starts: Option<Starts>, wall: Span) -> Span {
    match window {
        Window::Every(length) => {
            let since = i128::from(wall.0) - i128::from(starts.unwrap_or(EPOCH).second) * 1_000_000;
            wall + (length - Span(since.rem_euclid(length.0.max(1).into()) as u64))
        }
        Window::Months(months) => {
            month_after(months.max(1).into(), starts, wall).unwrap_or(Span(u64::MAX))
        }
    }
}

/// `None` past the year 9999.
fn month_after(months: i64, starts: Option<Starts>, wall: Span) -> Option<Span> {
    let Starts { second, offset } = starts.unwrap_or(EPOCH);
    let (offset, wall) = (
        Offset::from_seconds(offset).ok()?,
        i64::try_from(wall.0).ok()?,
    );
    let anchor = offset.to_datetime(Timestamp::from_second(second).ok()?);
    let today = offset.to_datetime(Timestamp::from_microsecond(wall).ok()?);
    let number = |date: Date| i64::from(date.year()) * 12 + i64::from(date.month()) - 1;
    // Each boundary is found from the anchor's own day, so a short month does not move later ones.
    let boundary = |month: i64| {
        let (year, month) = ((month / 12).try_into().ok()?, (month % 12 + 1) as i8);
        let day = anchor
            .day()
            .min(Date::new(year, month, 1).ok()?.days_in_month());
        let time = Date::new(year, month, day).ok()?.to_datetime(anchor.time());
        Some(offset.to_timestamp(time).ok()?.as_microsecond())
    };
    // Without `starts`, windows of several months are counted from the year 0.
    let first = starts.map_or(0, |_| number(anchor.date()));
    let latest = number(today.date()) - (number(today.date()) - first).rem_euclid(months);
    let next = boundary(latest)
        .filter(|it| *it > wall)
        .or_else(|| boundary(latest + months))?;
    next.try_into().ok().map(Span)
}
