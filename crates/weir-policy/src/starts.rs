//! The time that fixed windows are aligned to.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use weir_yaml::number;

use crate::NotationError;

/// One boundary between windows. The others lie whole windows before and after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Starts {
    /// Since the Unix epoch.
    pub second: i64,
    /// Seconds east of UTC, which say whose calendar months are counted in.
    pub offset: i32,
}

impl Starts {
    /// Reads RFC 3339, a date or Unix seconds. Without an offset it is in UTC.
    pub fn read(text: &str) -> Option<Self> {
        let (time, offset) = match number(text) {
            Some(seconds @ 0.0..) => (Timestamp::from_second(seconds as i64).ok()?, Offset::UTC),
            Some(_) => return None,
            None => {
                let pieces = Pieces::parse(text).ok()?;
                let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
                    (None, Some(_)) => return None,
                    (offset, _) => offset.unwrap_or(Offset::UTC),
                };
                let time = pieces.time().unwrap_or(Time::midnight());
                (
                    offset.to_timestamp(pieces.date().to_datetime(time)).ok()?,
                    offset,
                )
            }
        };
        Some(Self {
            second: time.as_second(),
            offset: offset.seconds(),
        })
    }
}

impl FromStr for Starts {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // `15` or `20270115` is meant as a day, and not as a second in the early 1970s.
        let is_day = number(text).is_some_and(|number| (1.0..1e8).contains(&number));
        Self::read(text).filter(|_| !is_day).ok_or_else(|| {
            let help = "write a date such as 2027-01-15, a time such as 2027-01-04T00:00:00+01:00, or Unix seconds";
            NotationError::new(text, "is not a time", help)
        })
    }
}
