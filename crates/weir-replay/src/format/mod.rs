//! From a line of a log to named fields. Nothing here knows what the fields mean.

mod combined;
mod csv;
mod envoy;
mod json;
mod row;
mod words;

pub use envoy::{DIGEST_PREFIX, KEY_PREFIX};
pub use row::{MAX_FIELDS, Row, same_name};
pub use words::request_line;

use crate::Format;

pub const LONGEST_LINE: usize = 1 << 20;

/// Why a line cannot be read.
pub type Unreadable = std::borrow::Cow<'static, str>;

pub enum Parser {
    Envoy,
    Combined,
    Json,
    Csv(Box<csv::Csv>),
}

pub enum Parsed {
    /// The row holds a request.
    Request,
    /// A heading, a blank row, or the start of a row that goes on.
    Nothing,
}

impl Parser {
    /// A parser for a file that has this line, with the row that it fills. `is_time` picks out
    /// the heading of a CSV file from any titles above it.
    pub fn recognise(
        format: Format,
        line: &[u8],
        is_time: &dyn Fn(&str) -> bool,
    ) -> Option<(Self, Row)> {
        let (mut parser, mut row) = match format {
            Format::Envoy => (Self::Envoy, words::row(&envoy::FIELDS)),
            Format::Combined => (Self::Combined, words::row(&combined::FIELDS)),
            Format::Json => (Self::Json, Row::default()),
            Format::Csv => {
                let (csv, row) = csv::Csv::with_heading(line, is_time)?;
                return Some((Self::Csv(Box::new(csv)), row));
            }
        };
        parser.parse(line, &mut row).ok().map(|_| (parser, row))
    }

    pub fn parse(&mut self, line: &[u8], row: &mut Row) -> Result<Parsed, Unreadable> {
        row.clear();
        match self {
            Self::Csv(csv) => return csv.parse(line, row),
            _ if line.trim_ascii().is_empty() => return Ok(Parsed::Nothing),
            Self::Envoy => envoy::parse(line.trim_ascii(), row)?,
            Self::Combined => combined::parse(line.trim_ascii(), row)?,
            Self::Json => json::parse(line, row)?,
        }
        Ok(Parsed::Request)
    }

    /// Whether the last line left a quoted cell open.
    pub fn is_inside_row(&self) -> bool {
        matches!(self, Self::Csv(csv) if csv.is_inside_row())
    }

    /// Whether `1.234` may be over a thousand, as in spreadsheets that part cells with `;`.
    pub fn may_group_digits(&self) -> bool {
        matches!(self, Self::Csv(csv) if csv.delimiter == b';')
    }
}
