//! One JSON object a line. A nested member's name is its path, joined by dots; a list stands for
//! its first entry.

use std::fmt;
use std::io::Write;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{Parsed, Row};

/// More in one line, and it is not taken for JSON.
const MAX_REPAIRS: usize = 8;

pub fn parse(line: &[u8], row: &mut Row) -> Option<Parsed> {
    line.starts_with(b"{").then_some(())?;
    // A comma is left after each object of a list.
    let line = line.strip_suffix(b",").unwrap_or(line);
    let Err(column) = object(line, row) else {
        return Some(Parsed::Fields);
    };
    let (mut line, mut at) = (line.to_vec(), column);
    for _ in 0..MAX_REPAIRS {
        match repair(&mut line, at).map(|()| object(&line, row)) {
            Some(Ok(())) => return Some(Parsed::Fields),
            Some(Err(next)) => at = next,
            None => break,
        }
    }
    Some(Parsed::Broken(
        format!("invalid JSON at column {column}").into(),
    ))
}

/// Fails with a column, from 1.
fn object(line: &[u8], row: &mut Row) -> Result<(), usize> {
    let mut json = serde_json::Deserializer::from_slice(line);
    let name = &mut Vec::with_capacity(64);
    let read = Member { row, name }.deserialize(&mut json);
    read.and_then(|()| json.end())
        .map_err(|error| error.column())
}

/// Logs are often written from a template, which leaves a last comma, or a bare `-`, `NaN` or
/// nothing for a number that is unset.
fn repair(line: &mut Vec<u8>, column: usize) -> Option<()> {
    let before = line.get(..column.checked_sub(1)?)?;
    let mark = before.iter().rposition(|byte| b":,".contains(byte))?;
    let end = mark
        + 1
        + line[mark + 1..]
            .iter()
            .position(|byte| b",}".contains(byte))?;
    let word = line[mark + 1..end].trim_ascii();
    if line[mark] == b',' {
        word.is_empty().then(|| _ = line.remove(mark))
    } else {
        let is_bare = word
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-');
        (is_bare && word != b"null").then(|| _ = line.splice(mark + 1..end, *b"null"))
    }
}

/// A value, to be kept under `name`.
struct Member<'a> {
    row: &'a mut Row,
    name: &'a mut Vec<u8>,
}

impl Member<'_> {
    fn keep<E>(self, value: impl fmt::Display) -> Result<(), E> {
        let Some(column) = self
            .row
            .column_for(self.name)
            .filter(|it| self.row.is_read(*it))
        else {
            return Ok(());
        };
        let mut buffer = [0; 40];
        let mut free = &mut buffer[..];
        // Only an absurd float is longer. It is left unset, rather than cut short.
        let length = write!(free, "{value}").map_or(0, |()| 40 - free.len());
        self.row.set(column, &buffer[..length]);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Member<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Member<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.row.set_named(self.name, value.as_bytes());
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.visit_str("")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.keep(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.keep(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.keep(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.keep(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list
            .next_element_seed(Member {
                row: self.row,
                name: self.name,
            })?
            .is_some()
        {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        if !self.name.is_empty() {
            self.name.push(b'.');
        }
        let prefix = self.name.len();
        while object.next_key_seed(Append(self.name))?.is_some() {
            object.next_value_seed(Member {
                row: self.row,
                name: self.name,
            })?;
            self.name.truncate(prefix);
        }
        self.name.pop();
        Ok(())
    }
}

/// Adds a member's name to the path, with no allocation of its own.
struct Append<'a>(&'a mut Vec<u8>);

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<(), E> {
        self.0.extend_from_slice(name.as_bytes());
        Ok(())
    }
}
