//! Lines that are fixed text with fields in between.
//!
//! In a template, `$name` is a word, or any text if a quote or bracket opens it. `#name` is a
//! number, `@name` is an address whose port is dropped, and `*` is any text. Braces part fixed text
//! from a name before it. A line may go on after its template ends.

use memchr::{memchr, memchr_iter, memrchr};

use super::words::request_line;
use super::{Parsed, Row};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Word,
    Text,
    /// A field named `request`.
    RequestLine,
    Number,
    Address,
}

struct Field {
    kind: Kind,
    column: Option<usize>,
    /// The fixed text that follows it.
    until: Vec<u8>,
}

pub struct Template(Vec<Field>);

impl Template {
    /// Adds its fields to `row`.
    pub fn new(template: &str, row: &mut Row) -> Self {
        const MARKS: [char; 4] = ['$', '#', '@', '*'];
        let mut is_enclosed = false;
        let parts = template.matches(MARKS).zip(template.split(MARKS).skip(1));
        let fields = parts.map(|(mark, part)| {
            let until = part.trim_start_matches(|it: char| it.is_ascii_lowercase() || it == '_');
            let name = &part[..part.len() - until.len()];
            let kind = match mark {
                "#" => Kind::Number,
                "@" => Kind::Address,
                _ if name == "request" => Kind::RequestLine,
                _ if mark == "*" || is_enclosed => Kind::Text,
                _ => Kind::Word,
            };
            is_enclosed = until.ends_with(['"', '[']);
            Field {
                kind,
                column: (!name.is_empty()).then(|| row.add(name.as_bytes())),
                until: until.bytes().filter(|it| !b"{}".contains(it)).collect(),
            }
        });
        Self(fields.collect())
    }

    /// Sets nothing unless the whole template fits.
    pub fn parse(&self, line: &[u8], row: &mut Row) -> Option<Parsed> {
        let mut is_http = true;
        self.scan(line, |field, value| {
            is_http &= field.kind != Kind::RequestLine || request_line(value).is_some();
        })?;
        self.scan(line, |field, value| {
            field
                .column
                .into_iter()
                .for_each(|column| row.set(column, value));
        })?;
        Some(if is_http {
            Parsed::Fields
        } else {
            Parsed::NotHttp
        })
    }

    fn scan(&self, mut rest: &[u8], mut take: impl FnMut(&Field, &[u8])) -> Option<()> {
        for field in &self.0 {
            let end = match field.until.first() {
                Some(first) => {
                    memchr_iter(*first, rest).find(|at| rest[*at..].starts_with(&field.until))?
                }
                None => memchr(b' ', rest).unwrap_or(rest.len()),
            };
            let value = &rest[..end];
            rest = &rest[end + field.until.len()..];
            let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.".contains(byte);
            let value = match field.kind {
                Kind::Text | Kind::RequestLine => value,
                _ if value.is_empty() || value.contains(&b' ') => return None,
                Kind::Number if !value.iter().all(is_numeric) => return None,
                Kind::Number | Kind::Word => value,
                Kind::Address => &value[..memrchr(b':', value)?],
            };
            take(field, value);
        }
        Some(())
    }
}
