//! How quantities are written: `250ms`, `10/30s`, `1mo`, `2.5`.

use std::fmt;
use std::str::FromStr;

use weir_yaml::{number, quote};

use crate::{Amount, Rate, Span, Starts, Window};

/// Largest first, so that a span is shown in the largest unit that divides it.
const TIME_UNITS: [(&str, Span); 5] = [
    ("d", Span::secs(86_400)),
    ("h", Span::secs(3_600)),
    ("m", Span::secs(60)),
    ("s", Span::SECOND),
    ("ms", Span::millis(1)),
];
const LONGEST: Span = Span::secs(1_000 * 86_400);
const MOST_MONTHS: u32 = 24;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotationError {
    pub message: String,
    pub help: &'static str,
}

impl NotationError {
    fn new(text: &str, fault: &str, help: &'static str) -> Self {
        Self {
            message: format!("{} {fault}", quote(text)),
            help,
        }
    }
}

impl fmt::Display for NotationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.help)
    }
}

impl std::error::Error for NotationError {}

impl FromStr for Amount {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let error = |fault, help| NotationError::new(text, fault, help);
        let range = "write 0, or a number from 0.000001 to 1000000000000";
        let units = number(text).ok_or_else(|| {
            error(
                "is not a number",
                "write digits with no separator or unit, such as 10000 or 0.5",
            )
        })?;
        match Amount::from_f64(units) {
            None => Err(error("is negative", range)),
            Some(Amount::ZERO) if units > 0.0 => Err(error("is too small", range)),
            Some(_) if units > Amount::MAX.as_f64() => Err(error("is too large", range)),
            // Millionths of a large whole number are more than a float holds exactly.
            Some(_) if units.fract() == 0.0 => Ok(Amount::units(units as u64)),
            Some(amount) => Ok(amount),
        }
    }
}

impl FromStr for Span {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let error = |fault, help| NotationError::new(text, fault, help);
        let digits = text.trim_end_matches(char::is_alphabetic);
        let unit = TIME_UNITS
            .iter()
            .find(|(name, _)| *name == &text[digits.len()..]);
        let (Some(count), Some((_, unit))) = (number(digits.trim_end()), unit) else {
            let help = "write a number and one unit of ms, s, m, h or d, such as 250ms or 90m";
            return Err(error("is not a duration", help));
        };
        let span = Span((count * unit.0 as f64).round() as u64);
        if count < 0.0 || span > LONGEST || (count > 0.0 && span == Span::ZERO) {
            return Err(error(
                "is out of range",
                "a duration is from 0s to 1000d, in steps of 0.001ms",
            ));
        }
        Ok(span)
    }
}

impl FromStr for Rate {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let malformed = || {
            let help = "write an amount, a slash and a period, such as 100/s, 5/m or 10/30s";
            NotationError::new(text, "is not a rate", help)
        };
        let (amount, period) = text.split_once('/').ok_or_else(malformed)?;
        let (amount, period) = (amount.trim(), period.trim());
        number(amount).ok_or_else(malformed)?;
        let period = match TIME_UNITS.iter().find(|(name, _)| *name == period) {
            Some((_, unit)) => Some(*unit),
            None => period.parse().ok().filter(|period| *period > Span::ZERO),
        };
        Ok(Self {
            amount: amount.parse()?,
            period: period.ok_or_else(malformed)?,
        })
    }
}

impl FromStr for Window {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let error = |fault, help| NotationError::new(text, fault, help);
        match text.strip_suffix("mo") {
            Some(months) => match months.trim_end().parse() {
                Ok(months @ 1..=MOST_MONTHS) => Ok(Self::Months(months)),
                _ => Err(error("is not a number of months", "write 1mo to 24mo")),
            },
            None => match text.parse()? {
                span if span < Span::millis(1) => {
                    Err(error("is too short", "a window is at least 1ms"))
                }
                span => Ok(Self::Every(span)),
            },
        }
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

/// Writes `value / 10^places` without trailing zeros.
fn decimal(value: u64, places: u32) -> String {
    let (whole, fraction) = (value / 10_u64.pow(places), value % 10_u64.pow(places));
    let text = format!("{whole}.{fraction:0width$}", width = places as usize);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&decimal(self.0, 6))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match TIME_UNITS
            .iter()
            .find(|(_, unit)| self.0.is_multiple_of(unit.0))
        {
            _ if *self == Span::ZERO => "0s".to_owned(),
            Some((name, unit)) => format!("{}{name}", self.0 / unit.0),
            None => format!("{}ms", decimal(self.0, 3)),
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            &match TIME_UNITS.iter().find(|(_, unit)| *unit == self.period) {
                Some((name, _)) => format!("{}/{name}", self.amount),
                None => format!("{}/{}", self.amount, self.period),
            },
        )
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(span) => span.fmt(f),
            Self::Months(months) => f.pad(&format!("{months}mo")),
        }
    }
}
