//! The words of a text log: bare, or in quotes.

use memchr::memchr;

use super::{Parsed, Row};

/// The columns for words that follow a format's own fields.
const EXTRAS: usize = 8;

/// A row for a format's own fields, and then for what [`Words::extras`] keeps.
pub fn row(fields: &[&str]) -> Row {
    let extras = (1..=EXTRAS).map(|number| format!("extra{number}"));
    Row::with(fields.iter().map(|&name| name.to_owned()).chain(extras))
}

#[derive(Clone, Copy, Default)]
pub struct Word<'a> {
    pub text: &'a [u8],
    pub quoted: bool,
}

#[derive(Clone)]
pub struct Words<'a> {
    rest: &'a [u8],
    /// Whether a backslash escapes a quote. Envoy escapes nothing.
    escapes: bool,
    unclosed: bool,
}

impl<'a> Words<'a> {
    pub fn new(text: &'a [u8], escapes: bool) -> Self {
        Self {
            rest: text,
            escapes,
            unclosed: false,
        }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest.trim_ascii_start()
    }

    #[inline(always)]
    pub fn quoted(&mut self) -> Option<&'a [u8]> {
        self.rest = self.rest();
        let text = self.rest.strip_prefix(b"\"")?;
        let close = self.closing_quote(0)?;
        self.rest = &text[close..];
        Some(&text[..close - 1])
    }

    /// A whole number, or `-`.
    #[inline(always)]
    pub fn number(&mut self) -> Option<&'a [u8]> {
        let text = self.rest();
        let length = match text.first()? {
            b'-' => 1,
            _ => text.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        };
        let number;
        (number, self.rest) = text.split_at(length);
        self.rest
            .first()
            .is_none_or(u8::is_ascii_whitespace)
            .then_some(number)
    }

    /// Keeps the remaining words: `name=value` under its name, any other as `extra1`, `extra2`…
    /// whose columns start at `first`.
    #[inline]
    pub fn extras(mut self, row: &mut Row, first: usize) -> Parsed {
        let mut columns = first..first + EXTRAS;
        for word in &mut self {
            match memchr(b'=', word.text).filter(|_| !word.quoted) {
                Some(equals) => {
                    let value = &word.text[equals + 1..];
                    let unquoted = value
                        .strip_prefix(b"\"")
                        .and_then(|value| value.strip_suffix(b"\""));
                    row.set_named(&word.text[..equals], unquoted.unwrap_or(value));
                }
                None => columns
                    .next()
                    .into_iter()
                    .for_each(|column| row.set(column, word.text)),
            }
        }
        if self.unclosed {
            Parsed::Broken("a quote is never closed".into())
        } else {
            Parsed::Fields
        }
    }

    /// The quote that ends a word whose opening quote is at `open`.
    #[inline(always)]
    fn closing_quote(&mut self, open: usize) -> Option<usize> {
        let text = self.rest;
        let is_escaped = |at: usize| {
            text[..at]
                .iter()
                .rev()
                .take_while(|byte| **byte == b'\\')
                .count()
                % 2
                == 1
        };
        let mut at = open;
        while let Some(distance) = memchr(b'"', &text[at + 1..]) {
            at += 1 + distance;
            if text.get(at + 1).is_none_or(u8::is_ascii_whitespace)
                && !(self.escapes && is_escaped(at))
            {
                return Some(at);
            }
        }
        self.unclosed = true;
        None
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = Word<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Word<'a>> {
        self.rest = self.rest.trim_ascii_start();
        let text = self.rest;
        let quoted = *text.first()? == b'"';
        let end = match text
            .iter()
            .position(|byte| *byte == b'"' || byte.is_ascii_whitespace())
        {
            Some(open) if text[open] == b'"' => self.closing_quote(open)? + 1,
            Some(space) => space,
            None => text.len(),
        };
        self.rest = &text[end..];
        Some(Word {
            text: if quoted {
                &text[1..end - 1]
            } else {
                &text[..end]
            },
            quoted,
        })
    }
}

/// The method and target of `GET /a HTTP/1.1`. HAProxy cuts a long one short of its version.
#[inline(always)]
pub fn request_line(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (method, rest) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
    let rest = &rest[1..];
    let target = match rest {
        [target @ .., b' ', b'H', b'T', b'T', b'P', b'/', _, b'.', _] => target,
        [target @ .., b' ', b'H', b'T', b'T', b'P', b'/', _] => target,
        [b'/', ..] if method.iter().all(u8::is_ascii_uppercase) => rest,
        _ => return None,
    };
    Some((method, target))
}
