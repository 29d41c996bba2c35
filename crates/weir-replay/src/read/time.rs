//! Times as logs and spreadsheets write them. One that could be read in two ways is not guessed at.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use weir_policy::Span;

use super::fault::{Fault, Question};
use crate::error::quote;
use crate::producers::Unit;
use crate::{Error, Mapping, Result};

/// The years 1990 to 2100, in microseconds. A timestamp falls in this range in only one unit.
const PLAUSIBLE: std::ops::Range<f64> = 6.3e14..4.1e15;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];
/// The serial number that spreadsheets give 1 January 1970.
const EPOCH_IN_DAYS: f64 = 25_569.0;
const MINUTE: Span = Span::secs(60);

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// Since the Unix epoch.
    pub time: Span,
    /// What it is written in whole numbers of. Zero if it has a fraction of a second.
    pub tick: Span,
    pub states_zone: bool,
}

#[derive(Clone)]
pub struct Clock {
    format: Option<String>,
    zone: Option<Offset>,
    /// Neighbouring lines often have the same time.
    last: (Vec<u8>, Reading),
}

/// A time as written, its offset if it has one, and its tick.
type Civil = (DateTime, Option<Offset>, Span);

impl Clock {
    pub fn new(mapping: &Mapping) -> Result<Self> {
        let zone = mapping.zone.as_deref().map(|text| {
            let wrong = || {
                Error(format!(
                    "--zone takes an offset such as +02:00, not {}",
                    quote(text.as_bytes())
                ))
            };
            zone(text).flatten().ok_or_else(wrong)
        });
        Ok(Self {
            format: mapping.time_format.clone(),
            zone: zone.transpose()?,
            last: Default::default(),
        })
    }

    /// A date such as `14/03/2025` sets `is_day_first`.
    #[inline]
    pub fn read(&mut self, text: &[u8], is_day_first: &mut Option<bool>) -> Result<Reading, Fault> {
        if text != self.last.0 {
            self.last.1 = self.parse(text, is_day_first)?;
            text.clone_into(&mut self.last.0);
        }
        Ok(self.last.1)
    }

    fn parse(&self, bytes: &[u8], is_day_first: &mut Option<bool>) -> Result<Reading, Fault> {
        let text = str::from_utf8(bytes).unwrap_or_default();
        let civil = match (self.format.as_deref(), number(text)) {
            (Some("days"), number) => number.and_then(from_days),
            (Some(format), number) => match Unit::named(format) {
                Some(unit) => number.and_then(|number| since_epoch(number, unit, text)),
                None => patterned(format, text),
            },
            (None, Some(number)) => (Unit::ALL.into_iter())
                .find(|unit| PLAUSIBLE.contains(&(number * unit.micros())))
                .and_then(|unit| since_epoch(number, unit, text)),
            (None, None) => written(text, is_day_first).transpose()?,
        };
        let reading = civil.and_then(|(civil, offset, tick)| {
            let offset = offset.or(self.zone);
            let time = offset.unwrap_or(Offset::UTC).to_timestamp(civil).ok()?;
            Some(Reading {
                time: Span(time.as_microsecond().try_into().ok()?),
                tick,
                states_zone: offset.is_some(),
            })
        });
        reading.ok_or_else(|| {
            let advice = match (&self.format, number(text)) {
                (Some(_), _) => "does not fit --time-format",
                (None, Some(_)) => "is a number of no known unit; pass --time-format s, ms, us or ns, or days for a spreadsheet's dates",
                (None, None) => "is not a date and time in a known form; pass --time-format",
            };
            format!("the time {} {advice}", quote(bytes)).into()
        })
    }
}

fn number(text: &str) -> Option<f64> {
    let is_numeric = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b".,eE+".contains(&byte));
    is_numeric.then(|| {
        text.parse()
            .or_else(|_| text.replace(',', ".").parse())
            .ok()
    })?
}

fn since_epoch(number: f64, unit: Unit, text: &str) -> Option<Civil> {
    let time = Timestamp::from_microsecond((number * unit.micros()).round() as i64).ok()?;
    let is_whole = unit == Unit::Seconds && !text.contains(['.', ',']);
    let tick = if is_whole { Span::SECOND } else { Span::ZERO };
    Some((Offset::UTC.to_datetime(time), Some(Offset::UTC), tick))
}

/// To the millisecond, which is all that a spreadsheet keeps.
fn from_days(days: f64) -> Option<Civil> {
    let time = Timestamp::from_millisecond(((days - EPOCH_IN_DAYS) * 864e5).round() as i64).ok()?;
    Some((Offset::UTC.to_datetime(time), None, Span::ZERO))
}

fn patterned(pattern: &str, text: &str) -> Option<Civil> {
    let parsed = BrokenDownTime::parse(pattern, text).ok()?;
    if let Some(time) = parsed.timestamp() {
        return Some((
            Offset::UTC.to_datetime(time),
            Some(Offset::UTC),
            Span::SECOND,
        ));
    }
    let stated = [
        (parsed.subsec_nanosecond().is_some(), 0),
        (parsed.second().is_some(), 1),
        (parsed.minute().is_some(), 60),
        (parsed.hour().is_some(), 3_600),
    ];
    let tick = stated
        .into_iter()
        .find(|(is_stated, _)| *is_stated)
        .map_or(86_400, |(_, tick)| tick);
    Some((
        parsed.to_datetime().ok()?,
        parsed.offset(),
        Span::secs(tick),
    ))
}

/// Whether the text starts with a time of day, as in `9:50`.
pub fn is_time_of_day(text: &[u8]) -> bool {
    matches!(
        text,
        [b'0'..=b'9', b':', ..] | [b'0'..=b'9', b'0'..=b'9', b':', ..]
    )
}

/// The text before any time of day in it.
pub fn date_part(text: &[u8]) -> &[u8] {
    let starts_word = |at: &usize| b" T".contains(&text[at - 1]) && is_time_of_day(&text[*at..]);
    &text[..(1..text.len())
        .find(starts_word)
        .map_or(text.len(), |at| at - 1)]
}

/// The next run of digits or of letters, after any punctuation.
fn token<'a>(text: &mut &'a str) -> Option<&'a str> {
    let rest = &text[text.bytes().position(|byte| byte.is_ascii_alphanumeric())?..];
    let is_like = match rest.as_bytes()[0] {
        b'0'..=b'9' => u8::is_ascii_digit,
        _ => u8::is_ascii_alphabetic,
    };
    let token;
    (token, *text) = rest.split_at(rest.bytes().take_while(is_like).count());
    Some(token)
}

/// The place of a name, whole or cut to three letters or more, from 1.
fn named(names: &[&str], word: &str) -> Option<i16> {
    let fits = |name: &&str| {
        name.get(..word.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(word))
    };
    (word.len() >= 3).then(|| Some(names.iter().position(fits)? as i16 + 1))?
}

/// A date in three parts, then a time of day and perhaps a zone.
fn written(text: &str, is_day_first: &mut Option<bool>) -> Option<Result<Civil, Fault>> {
    let rest = &mut { text };
    let mut first = token(rest)?;
    if !first.starts_with(|it: char| it.is_ascii_digit()) && named(&WEEKDAYS, first).is_some() {
        first = token(rest)?;
    }
    let separator = rest.chars().next()?;
    let (second, third) = (token(rest)?, token(rest)?);
    let (time, offset, tick) = time_of_day(rest)?;
    let [a, b, c] = [first, second, third].map(|part| part.parse::<i16>().ok());
    let year = c.map(|year| if third.len() == 2 { 2000 + year } else { year });
    let (year, month, day) = match (a, b) {
        (Some(year), Some(month)) if first.len() == 4 => (year, month, c?),
        (Some(year), None) if first.len() == 4 => (year, named(&MONTHS, second)?, c?),
        (Some(day), None) => (year?, named(&MONTHS, second)?, day),
        (None, day) => (year?, named(&MONTHS, first)?, day?),
        (Some(day), Some(month)) if separator == '.' => (year?, month, day),
        (Some(_), Some(_)) if separator != '/' && third.len() != 4 => return None,
        (Some(a), Some(b)) => {
            // In `25/03/04`, the 25 may be the year.
            let shown = match (a, b) {
                (13.., ..=12) if third.len() == 4 => Some(true),
                (..=12, 13..) => Some(false),
                _ => None,
            };
            *is_day_first = is_day_first.or(shown);
            match *is_day_first {
                Some(true) => (year?, b, a),
                Some(false) => (year?, a, b),
                None if a == b && third.len() == 4 => (year?, a, b),
                None => return Some(Err(which_order(text, tick))),
            }
        }
    };
    let date = Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(Ok((date.to_datetime(time), offset, tick)))
}

fn which_order(text: &str, tick: Span) -> Fault {
    let seconds = if tick == MINUTE { "" } else { ":%S" };
    Fault::Ambiguous(Question {
        text: format!(
            "the date in {} may start with the day or the month; pass --time-format, such as '%d/%m/%Y %H:%M{seconds}'",
            quote(text.as_bytes())
        ),
        separator: None,
    })
}

fn time_of_day(text: &str) -> Option<(Time, Option<Offset>, Span)> {
    let text = text.trim_start_matches([' ', ',', ':', '@', '_', 'T', 't', 'a']);
    let rest = &mut { text };
    is_time_of_day(text.as_bytes()).then_some(())?;
    let mut hour: i8 = token(rest)?.parse().ok()?;
    let minute = token(rest)?.parse().ok()?;
    let (mut second, mut nanos, mut tick) = (0, 0, MINUTE);
    if rest.starts_with(':') {
        (second, tick) = (token(rest)?.parse::<i8>().ok()?.min(59), Span::SECOND);
        if rest.starts_with(['.', ',']) {
            let digits = token(rest)?;
            let digits = &digits[..digits.len().min(9)];
            nanos = digits.parse::<i32>().ok()? * 10_i32.pow(9 - digits.len() as u32);
            tick = Span::ZERO;
        }
    }
    let mut rest = rest.trim_start();
    for (half, hours) in [("am", 0), ("pm", 12)] {
        if rest
            .get(..2)
            .is_some_and(|it| it.eq_ignore_ascii_case(half))
            && (1..=12).contains(&hour)
        {
            (hour, rest) = (hour % 12 + hours, rest[2..].trim_start());
        }
    }
    Some((
        Time::new(hour, minute, second, nanos).ok()?,
        zone(rest)?,
        tick,
    ))
}

/// The inner `None` is for no zone at all. A name after an offset says nothing more.
fn zone(text: &str) -> Option<Option<Offset>> {
    let offset = text
        .strip_prefix("UTC")
        .or_else(|| text.strip_prefix("GMT"))
        .unwrap_or(text);
    let sign = match offset.as_bytes() {
        _ if text.is_empty() => return Some(None),
        [] | [b'Z' | b'z'] | [b'Z', b'[', ..] => return Some(Some(Offset::UTC)),
        [b'+', ..] => 1,
        [b'-', ..] => -1,
        _ => return None,
    };
    let digits = offset[1..].split([' ', '[']).next()?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() <= 2 => (digits, "0"),
        None => digits.split_at_checked(2)?,
    };
    let [hours, minutes] = [hours, minutes].map(|part| part.parse::<u8>().ok().map(i32::from));
    Offset::from_seconds(sign * (hours? * 3_600 + minutes? * 60))
        .ok()
        .map(Some)
}

/// RFC 3339, in UTC.
pub fn show(since_epoch: Span) -> String {
    Timestamp::from_microsecond(since_epoch.0 as i64)
        .unwrap_or(Timestamp::MAX)
        .to_string()
}
