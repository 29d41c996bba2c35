//! From a line of a log to named fields. Nothing here knows what the fields mean.

mod combined;
mod csv;
mod envoy;
mod json;
mod row;
mod template;
mod w3c;
mod words;
pub mod wrappers;

pub use csv::Csv;
pub use envoy::{DIGEST_PREFIX, KEY_PREFIX};
pub use row::{MAX_FIELDS, Row, same_name};
pub use w3c::heading as w3c_heading;
pub use words::request_line;

use self::template::Template;
use crate::Format;

pub const LONGEST_LINE: usize = 1 << 20;

/// Why a line or a value cannot be read.
pub type Unreadable = std::borrow::Cow<'static, str>;

pub enum Parser {
    Envoy,
    /// With what may follow the format's own fields.
    Combined(Template),
    Template(Template),
    Json,
    Csv(Box<Csv>),
    W3c,
}

pub enum Parsed {
    /// The row holds the line's fields.
    Fields,
    /// A blank line, a directive, or the start of a row that goes on.
    Nothing,
    /// A connection that brought no HTTP request.
    NotHttp,
    /// The line has some other syntax.
    Mismatch,
    Broken(Unreadable),
}

impl Parser {
    /// For a format that needs no heading, with the row that it fills.
    pub fn new(format: Format, template: &'static str) -> (Self, Row) {
        let mut row = match format {
            Format::Envoy => words::row(&envoy::FIELDS),
            Format::Combined => words::row(&combined::FIELDS),
            _ => Row::default(),
        };
        let template = Template::new(template, &mut row);
        let parser = match format {
            Format::Envoy => Self::Envoy,
            Format::Combined => Self::Combined(template),
            Format::Json => Self::Json,
            _ => Self::Template(template),
        };
        (parser, row)
    }

    #[inline]
    pub fn parse(&mut self, line: &[u8], row: &mut Row) -> Parsed {
        row.clear();
        let text = line.trim_ascii();
        let parsed = match self {
            Self::Csv(csv) => return csv.parse(line, row),
            _ if text.is_empty() => return Parsed::Nothing,
            Self::Envoy => envoy::parse(text, row),
            Self::Combined(tail) => combined::parse(text, tail, row),
            Self::Template(template) => template.parse(text, row),
            Self::Json => json::parse(text, row),
            Self::W3c => Some(w3c::parse(text, row)),
        };
        parsed.unwrap_or(Parsed::Mismatch)
    }

    pub fn csv(&self) -> Option<&Csv> {
        match self {
            Self::Csv(csv) => Some(csv),
            _ => None,
        }
    }
}

/// Whether a line that fits no format was meant as a request's entry, and so is a loss.
pub fn looks_like_request(line: &[u8]) -> bool {
    let has = |text: &str| memchr::memmem::find(line, text.as_bytes()).is_some();
    // nginx's error log quotes the request too.
    [" HTTP/1", " HTTP/2", " HTTP/3", "\"GET /", "\"POST /"]
        .into_iter()
        .any(has)
        && !has(", request: \"")
}
