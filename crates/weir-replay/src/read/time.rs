//! Times as logs write them. One that could be read in two ways is not guessed at.

use jiff::Timestamp;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use weir_policy::Span;

use crate::error::quote;
use crate::format::Unreadable;
use crate::{Error, Mapping, Result};

/// Each unit of a number, in microseconds.
pub const UNITS: [(&str, f64); 4] = [("s", 1e6), ("ms", 1e3), ("us", 1.0), ("ns", 1e-3)];

const PATTERNS: [&str; 4] = [
    "%d/%b/%Y:%H:%M:%S%.f %z",
    "%Y-%m-%d %H:%M:%S%.f %z",
    "%Y/%m/%d %H:%M:%S%.f",
    "%a, %d %b %Y %H:%M:%S %z",
];

/// The years 1990 to 2100, in microseconds. A timestamp falls in this range in only one unit.
const PLAUSIBLE: std::ops::Range<f64> = 6.3e14..4.1e15;

pub struct Clock {
    format: Option<String>,
    zone: Option<Offset>,
    /// Neighbouring lines often have the same time.
    last: (Vec<u8>, Span),
    pub assumed_utc: bool,
}

impl Clock {
    pub fn new(mapping: &Mapping) -> Result<Self> {
        let zone = mapping.zone.as_deref().map(|zone| {
            let offset = ["%:z", "%z"]
                .iter()
                .find_map(|form| BrokenDownTime::parse(form, zone).ok()?.offset());
            offset.ok_or_else(|| {
                Error(format!(
                    "--zone takes an offset such as +02:00, not {}",
                    quote(zone.as_bytes())
                ))
            })
        });
        Ok(Self {
            format: mapping.time_format.clone(),
            zone: zone.transpose()?,
            last: Default::default(),
            assumed_utc: false,
        })
    }

    /// Since the Unix epoch.
    pub fn read(&mut self, text: &[u8]) -> Result<Span, Unreadable> {
        if text != self.last.0 {
            let micros = str::from_utf8(text).ok().and_then(|text| self.micros(text));
            let range = 0..=Timestamp::MAX.as_microsecond();
            let Some(micros) = micros.filter(|micros| range.contains(micros)) else {
                return Err(match self.format {
                    Some(_) => format!("the time {} does not fit --time-format", quote(text)),
                    None => format!(
                        "the time {} is not in a known form; pass --time-format",
                        quote(text)
                    ),
                }
                .into());
            };
            text.clone_into(&mut self.last.0);
            self.last.1 = Span(micros as u64);
        }
        Ok(self.last.1)
    }

    fn micros(&mut self, text: &str) -> Option<i64> {
        let number = || text.parse::<f64>().ok().filter(|number| number.is_finite());
        let patterned = |pattern: &str, text: &str| {
            let parsed = BrokenDownTime::parse(pattern, text).ok()?;
            if let Some(since_epoch) = parsed.timestamp() {
                return Some((Offset::UTC.to_datetime(since_epoch), Some(Offset::UTC)));
            }
            Some((parsed.to_datetime().ok()?, parsed.offset()))
        };
        let (civil, offset) = match self.format.as_deref() {
            Some(format) => match UNITS.iter().find(|(unit, _)| *unit == format) {
                Some((_, micros)) => return Some((number()? * micros).round() as i64),
                None => patterned(format, text)?,
            },
            None => {
                if let Some(number) = number() {
                    let mut readings = UNITS.iter().map(|(_, micros)| number * micros);
                    return readings
                        .find(|micros| PLAUSIBLE.contains(micros))
                        .map(|micros| micros.round() as i64);
                }
                let utc = text
                    .strip_suffix(" UTC")
                    .or_else(|| text.strip_suffix(" GMT"));
                let text = utc.unwrap_or(text);
                let iso = || {
                    let pieces = Pieces::parse(text).ok()?;
                    Some((
                        pieces.date().to_datetime(pieces.time()?),
                        pieces.to_numeric_offset(),
                    ))
                };
                let starts_with_year = text.as_bytes().get(4) == Some(&b'-');
                let (civil, offset) = (starts_with_year.then(iso).flatten())
                    .or_else(|| PATTERNS.iter().find_map(|pattern| patterned(pattern, text)))?;
                (civil, offset.or(utc.map(|_| Offset::UTC)))
            }
        };
        let offset = offset.or(self.zone);
        self.assumed_utc |= offset.is_none();
        Some(
            offset
                .unwrap_or(Offset::UTC)
                .to_timestamp(civil)
                .ok()?
                .as_microsecond(),
        )
    }
}

/// RFC 3339, in UTC.
pub fn show(since_epoch: Span) -> String {
    Timestamp::from_microsecond(since_epoch.0 as i64)
        .unwrap_or(Timestamp::MAX)
        .to_string()
}
