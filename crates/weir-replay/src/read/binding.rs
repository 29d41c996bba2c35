//! Ties a slot to a file's columns, and turns their text into the value that is kept.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};

use weir_policy::{Amount, Span};

use super::time::UNITS;
use crate::error::quote;
use crate::format::{Row, Unreadable, request_line, same_name};
use crate::slots::{Role, Slot};

const LONGEST_REQUEST: Span = Span::secs(30 * 86_400);

#[derive(Default)]
pub struct Binding {
    /// Alternatives, best first; or, for a mapped cost, the terms of a sum.
    columns: Vec<usize>,
    /// The unit of a duration in each column.
    units: Vec<(&'static str, f64)>,
}

fn column(names: &[String], wanted: &str) -> Option<usize> {
    let exact = names.iter().position(|name| name == wanted);
    exact.or_else(|| names.iter().position(|name| same_name(name, wanted)))
}

/// The unit that a field's name ends with. Otherwise nginx's seconds, or Envoy's milliseconds.
fn unit_of(name: &str) -> (&'static str, f64) {
    let name = name.to_ascii_lowercase();
    let suffix = match name
        .trim_end_matches([')', ']'])
        .rsplit(['_', '-', ' ', '(', '['])
        .next()
    {
        Some("sec" | "secs" | "seconds") => "s",
        _ if name.ends_with("request_time") || name.ends_with("upstream_response_time") => "s",
        suffix => suffix.unwrap_or_default(),
    };
    UNITS
        .into_iter()
        .find(|(unit, _)| *unit == suffix)
        .unwrap_or(UNITS[1])
}

impl Binding {
    pub fn new(slot: &Slot, names: &[String]) -> Self {
        let find = |wanted: &str| column(names, wanted);
        let mut stated_unit = None;
        let columns: Vec<_> = match (&slot.role, &slot.fields[..]) {
            (Role::Cost(_), [sum]) if slot.mapped && !names.contains(sum) => sum
                .split('+')
                .map(|term| find(term.trim()))
                .collect::<Option<_>>()
                .unwrap_or_default(),
            (Role::Duration, [field]) if slot.mapped => {
                let (name, unit) = field.rsplit_once(':').unwrap_or((field, ""));
                stated_unit = UNITS.into_iter().find(|(known, _)| *known == unit);
                find(if stated_unit.is_some() { name } else { field })
                    .into_iter()
                    .collect()
            }
            _ => slot.fields.iter().filter_map(|field| find(field)).collect(),
        };
        let units = columns
            .iter()
            .map(|column| stated_unit.unwrap_or_else(|| unit_of(&names[*column])));
        Self {
            units: units.collect(),
            columns,
        }
    }

    /// Whether a column of this name could change the slot's binding.
    pub fn reads_column(slot: &Slot, name: &str) -> bool {
        slot.fields.iter().any(|field| {
            let without_unit = field.rsplit_once(':').map(|(field, _)| field);
            let mut wanted = field.split('+').chain([&**field]).chain(without_unit);
            wanted.any(|wanted| same_name(wanted, name))
        })
    }

    pub fn is_bound(&self) -> bool {
        !self.columns.is_empty()
    }

    /// A name that this reads and that two columns have.
    pub fn ambiguous<'a>(&self, names: &'a [String]) -> Option<&'a String> {
        let mut read = self.columns.iter().map(|column| &names[*column]);
        read.find(|read| names.iter().filter(|name| name == read).count() > 1)
    }

    /// Such as ``duration from `request_time` in s``, for the first `row` that has a value.
    pub fn describe(&self, slot: &Slot, row: &Row) -> String {
        let name = |column: usize| quote(row.names()[column].as_bytes());
        let source = match (&slot.role, self.first(row)) {
            (Role::Cost(_), _) if slot.mapped => self
                .columns
                .iter()
                .map(|column| name(*column))
                .collect::<Vec<_>>()
                .join(" + "),
            (Role::Duration, Some((at, _))) => {
                format!("{} in {}", name(self.columns[at]), self.units[at].0)
            }
            (_, first) => name(self.columns[first.map_or(0, |(at, _)| at)]),
        };
        format!("{} from {source}", slot.name())
    }

    /// The first alternative that has a value, and that value.
    #[inline]
    pub fn first<'a>(&self, row: &'a Row) -> Option<(usize, &'a [u8])> {
        self.columns
            .iter()
            .enumerate()
            .find_map(|(at, column)| Some((at, row.get(*column)?)))
    }

    /// Appends the slot's value, as [`crate::entry::Entry`] reads it; nothing if the row has none.
    #[inline]
    pub fn write(
        &self,
        slot: &Slot,
        row: &Row,
        grouped: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Unreadable> {
        let Some((at, text)) = self.first(row) else {
            return Ok(());
        };
        let bad = |text: &[u8], wanted: &str| {
            let (value, name) = (quote(text), slot.name());
            Unreadable::from(format!("{value} is not {wanted}, as `{name}` must be"))
        };
        let number = |text: &[u8]| {
            let digits = str::from_utf8(text).ok();
            if grouped && matches!(text, [b'1'..=b'9', .., b'.', _, _, _]) && text.len() <= 7 {
                return Err(format!(
                    "{} may be a decimal or thousands; save it with commas between cells",
                    quote(text)
                )
                .into());
            }
            let number = digits.and_then(|digits| digits.parse::<f64>().ok());
            number
                .filter(|number| (0.0..1e18).contains(number))
                .ok_or_else(|| bad(text, "a plain number from 0 up"))
        };
        match slot.role {
            Role::Ip => match address(text).ok_or_else(|| bad(text, "an IP address"))? {
                IpAddr::V4(address) => out.extend(address.octets()),
                IpAddr::V6(address) => out.extend(address.octets()),
            },
            Role::Method => {
                let method = request_line(text).map_or(text, |(method, _)| method);
                if !method
                    .iter()
                    .all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte))
                {
                    return Err(bad(method, "an HTTP method"));
                }
                out.extend(method.iter().map(u8::to_ascii_uppercase));
            }
            Role::Path => out.extend_from_slice(path(text).ok_or_else(|| bad(text, "a path"))?),
            Role::Parameter { ref name, .. } => {
                let mut pairs = text.split(|byte| b"?&".contains(byte)).skip(1);
                let is_named = |pair: &[u8]| {
                    pair.strip_prefix(name.as_bytes())
                        .is_some_and(|rest| rest.starts_with(b"="))
                };
                out.extend(pairs.any(is_named).then_some(b'y'));
            }
            Role::Status => match number(text) {
                Ok(status)
                    if status == 0.0
                        || (status.fract() == 0.0 && (100.0..600.0).contains(&status)) =>
                {
                    _ = write!(out, "{}", status as u16);
                }
                _ => return Err(bad(text, "an HTTP status")),
            },
            Role::Duration => {
                let with_unit = || str::from_utf8(text).ok()?.parse::<Span>().ok();
                let micros = number(text).map(|number| (number * self.units[at].1).round() as u64);
                let micros = micros.or_else(|error| with_unit().map(|span| span.0).ok_or(error))?;
                if micros > LONGEST_REQUEST.0 {
                    return Err(bad(
                        text,
                        &format!("under 30 days when read in {}", self.units[at].0),
                    ));
                }
                out.extend(micros.to_le_bytes());
            }
            Role::Cost(_) => {
                let terms = if slot.mapped {
                    &self.columns[..]
                } else {
                    &self.columns[at..=at]
                };
                let sum = terms
                    .iter()
                    .filter_map(|column| row.get(*column))
                    .map(number)
                    .sum::<Result<f64, _>>()?;
                _ = write!(out, "{}", Amount::from_f64(sum).unwrap_or_default());
            }
            _ => out.extend_from_slice(text),
        }
        Ok(())
    }
}

/// With or without a port. Of a forwarded list, the last entry, which the nearest proxy wrote.
fn address(text: &[u8]) -> Option<IpAddr> {
    let last = text.rsplit(|byte| *byte == b',').next()?.trim_ascii();
    let last = str::from_utf8(last).ok()?;
    last.parse()
        .ok()
        .or_else(|| last.parse::<SocketAddr>().ok().map(|socket| socket.ip()))
}

/// From a path, a URL or a whole request line.
fn path(text: &[u8]) -> Option<&[u8]> {
    if text.starts_with(b"/") || text == b"*" {
        return Some(text);
    }
    if let Some((_, target)) = request_line(text).filter(|(_, target)| !target.contains(&b' ')) {
        return path(target);
    }
    let rest = text
        .strip_prefix(b"http://")
        .or_else(|| text.strip_prefix(b"https://"))?;
    Some(memchr::memchr(b'/', rest).map_or(b"/", |slash| &rest[slash..]))
}
