//! The W3C extended format: directives that start with `#`, then values parted by spaces or tabs.

use super::words::Words;
use super::{MAX_FIELDS, Parsed, Row};

/// The row that a `#Fields:` directive names. A server writes another when its settings change.
pub fn heading(line: &[u8]) -> Option<Row> {
    let names = line
        .strip_prefix(b"#Fields:")?
        .split(u8::is_ascii_whitespace);
    Some(Row::with(
        names.filter(|name| !name.is_empty()).take(MAX_FIELDS),
    ))
}

pub fn parse(line: &[u8], row: &mut Row) -> Parsed {
    if line.starts_with(b"#") {
        return Parsed::Nothing;
    }
    let (columns, mut count) = (row.names().len(), 0);
    let set = |value: &[u8]| {
        if count < columns {
            row.set(count, value);
        }
        count += 1;
    };
    match memchr::memchr(b'\t', line) {
        Some(_) => line.split(|byte| *byte == b'\t').for_each(set),
        None => Words::new(line, false).map(|word| word.text).for_each(set),
    }
    match count == columns {
        true => Parsed::Fields,
        false => Parsed::Broken(
            format!("the line has {count} values and #Fields names {columns}").into(),
        ),
    }
}
