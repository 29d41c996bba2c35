//! Turns a row's text into the time and the entry that are kept of a request.

use std::io::Write;
use std::net::IpAddr;

use weir_policy::{Amount, Span};

use super::binding::{Binding, Column};
use super::fault::{Conventions, Fault};
use super::time::{self, Clock, Reading};
use super::{numbers, values};
use crate::error::quote;
use crate::format::{Row, request_line};
use crate::slots::{Role, Slot};

const LONGEST_REQUEST: Span = Span::secs(30 * 86_400);

pub struct Encoder {
    pub clock: Clock,
    pub conventions: Conventions,
    /// A date and a time from two columns.
    joined: Vec<u8>,
}

impl Encoder {
    pub fn new(clock: Clock, conventions: Conventions) -> Self {
        Self {
            clock,
            conventions,
            joined: Vec::new(),
        }
    }

    /// From the first column that holds a time.
    #[inline]
    pub fn time(&mut self, binding: &Binding, row: &Row) -> Result<(Reading, bool), Fault> {
        let mut first_fault = None;
        for column in &binding.columns {
            match self.time_in(column, row) {
                Some(Ok(reading)) => return Ok((reading, column.is_end)),
                Some(Err(fault @ Fault::Unreadable(_))) => _ = first_fault.get_or_insert(fault),
                Some(Err(fault)) => return Err(fault),
                None => {}
            }
        }
        Err(first_fault.unwrap_or(Fault::Unreadable("it has no time".into())))
    }

    #[inline]
    fn time_in(&mut self, column: &Column, row: &Row) -> Option<Result<Reading, Fault>> {
        let mut text = row.get(column.index)?;
        if let Some(other) = column.partner.and_then(|partner| row.get(partner)) {
            let (date, time) = if time::is_time_of_day(text) {
                (other, text)
            } else {
                (text, other)
            };
            // A column named for the time, with a whole timestamp in it, needs no date.
            if time::is_time_of_day(time) {
                self.joined.clear();
                self.joined
                    .extend([time::date_part(date), b" ", time].into_iter().flatten());
                text = &self.joined;
            }
        }
        Some(self.clock.read(text, &mut self.conventions.is_day_first))
    }

    #[inline]
    pub fn duration(&mut self, binding: &Binding, row: &Row) -> Result<Option<Span>, Fault> {
        let (micros, text) = if let Some(columns) = binding.between {
            let [Some(start), Some(end)] = columns.map(|index| {
                self.time_in(
                    &Column {
                        index,
                        ..Column::default()
                    },
                    row,
                )
            }) else {
                return Ok(None);
            };
            (
                (end?.time - start?.time).0 as f64,
                row.get(columns[1]).unwrap_or_default(),
            )
        } else {
            // Load balancers write -1 for a step that a request never reached.
            let Some((column, text)) = binding.first(row).filter(|(_, text)| *text != b"-1") else {
                return Ok(None);
            };
            let micros = values::duration(text, column.unit, &mut self.conventions.decimal)?;
            let ask = || {
                let name = &row.names()[column.index];
                let [field, flag] = [name.clone(), format!("--duration {name}:UNIT")]
                    .map(|it| quote(it.as_bytes()));
                Fault::Unanswerable(format!(
                    "nothing states the unit of {field}; pass {flag}, with s, ms, us or ns"
                ))
            };
            (micros.ok_or_else(ask)?, text)
        };
        match Span((micros + 0.5) as u64) {
            span if span <= LONGEST_REQUEST => Ok(Some(span)),
            _ => Err(format!("{} makes it over 30 days", quote(text)).into()),
        }
    }

    /// Appends the slot's value, as [`crate::entry::Entry`] reads it; nothing if the row has none.
    #[inline]
    pub fn write(
        &mut self,
        slot: &Slot,
        binding: &Binding,
        row: &Row,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        if !binding.is_bound() {
            return Ok(());
        }
        if let Role::Duration = slot.role {
            out.extend(
                self.duration(binding, row)?
                    .iter()
                    .flat_map(|span| span.0.to_le_bytes()),
            );
            return Ok(());
        }
        let Some((column, text)) = binding.first(row) else {
            return Ok(());
        };
        let bad = |wanted: &str| Fault::from(format!("{} is not {wanted}", quote(text)));
        let query = || column.partner.and_then(|partner| row.get(partner));
        match &slot.role {
            Role::Ip => {
                match values::address(text, binding.hop).ok_or_else(|| bad("an IP address"))? {
                    IpAddr::V4(address) => out.extend(address.octets()),
                    IpAddr::V6(address) => out.extend(address.octets()),
                }
            }
            Role::Method => {
                let method = request_line(text).map_or(text, |(method, _)| method);
                if !method
                    .iter()
                    .all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte))
                {
                    return Err(bad("an HTTP method"));
                }
                out.extend(method.iter().map(u8::to_ascii_uppercase));
            }
            Role::Path => {
                out.extend_from_slice(values::target(text).ok_or_else(|| bad("a path"))?.1);
                if let Some(query) = query() {
                    out.push(b'?');
                    out.extend_from_slice(query);
                }
            }
            Role::Host => {
                out.extend_from_slice(values::target(text).map_or(text, |(host, _)| host))
            }
            Role::Parameter { name, .. } => {
                let in_path = text.split(|byte| b"?&".contains(byte)).skip(1);
                let mut pairs =
                    in_path.chain(query().unwrap_or_default().split(|byte| *byte == b'&'));
                let is_named = |pair: &[u8]| {
                    pair.strip_prefix(name.as_bytes())
                        .is_some_and(|rest| rest.starts_with(b"="))
                };
                out.extend(pairs.any(is_named).then_some(b'y'));
            }
            Role::Status => match text {
                [b'1'..=b'9', b'0'..=b'9', b'0'..=b'9'] => out.extend_from_slice(text),
                [
                    b'1'..=b'9',
                    b'0'..=b'9',
                    b'0'..=b'9',
                    b' ' | b'.' | b',',
                    ..,
                ] => out.extend_from_slice(&text[..3]),
                b"0" | b"0.0" | b"000" | b"-1" => out.push(b'0'),
                _ => return Err(bad("an HTTP status")),
            },
            Role::Cost(_)
                if !slot.is_sum() && text.len() < 12 && numbers::whole(text).is_some() =>
            {
                out.extend_from_slice(text)
            }
            Role::Cost(_) => {
                let terms = if slot.is_sum() {
                    &binding.columns[..]
                } else {
                    std::slice::from_ref(column)
                };
                let terms = terms.iter().filter_map(|term| row.get(term.index));
                let mut sum = None;
                for term in terms.filter(|term| !values::is_placeholder(term)) {
                    *sum.get_or_insert(0.0) += numbers::read(term, &mut self.conventions.decimal)?;
                }
                sum.and_then(Amount::from_f64)
                    .inspect(|sum| _ = write!(out, "{sum}"));
            }
            // Caddy and Traefik write this for a credential. It would make every caller the same.
            _ if text == b"REDACTED" => {}
            _ => out.extend_from_slice(text),
        }
        Ok(())
    }
}
