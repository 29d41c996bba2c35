//! The time that fixed windows are aligned to.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use weir_yaml::number;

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
