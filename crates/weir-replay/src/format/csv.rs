//! A table with a heading, its cells parted by commas, semicolons, tabs or bars.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::{LONGEST_LINE, MAX_FIELDS, Parsed, Row, Unreadable};

const DELIMITERS: [u8; 4] = *b",;\t|";

pub struct Csv {
    pub delimiter: u8,
    reader: Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How much of `text` and `ends` an unfinished row has used.
    used: (usize, usize),
    inside_row: bool,
}

impl Csv {
    fn new(delimiter: u8, longest: usize) -> Self {
        Self {
            delimiter,
            reader: ReaderBuilder::new().delimiter(delimiter).build(),
            text: vec![0; longest + 1],
            ends: vec![0; MAX_FIELDS],
            used: (0, 0),
            inside_row: false,
        }
    }

    /// The delimiter and the names, if the line could be a heading.
    pub fn heading(line: &[u8], is_time: &dyn Fn(&str) -> bool) -> Option<(u8, Row)> {
        let headings = DELIMITERS.into_iter().rev().filter_map(|delimiter| {
            let mut csv = Self::new(delimiter, line.len());
            let count = csv.read(line).ok()??;
            let row = Row::with(csv.cells(count).map(<[u8]>::trim_ascii));
            row.names()
                .iter()
                .any(|name| is_time(name))
                .then_some((delimiter, row))
        });
        headings.max_by_key(|(_, row)| row.names().len())
    }

    pub fn with_delimiter(delimiter: u8) -> Self {
        Self::new(delimiter, LONGEST_LINE)
    }

    /// Whether the last line left a quoted cell open.
    pub fn is_inside_row(&self) -> bool {
        self.inside_row
    }

    /// A row of the wrong length is broken, but its cells are still set.
    pub fn parse(&mut self, line: &[u8], row: &mut Row) -> Parsed {
        if line.is_empty() && !self.inside_row {
            return Parsed::Nothing;
        }
        let count = match self.read(line) {
            Ok(Some(count)) => count,
            Ok(None) => return Parsed::Nothing,
            Err(reason) => return Parsed::Broken(reason),
        };
        let is_blank = |cell: &[u8]| cell.trim_ascii().is_empty();
        if self.cells(count).all(is_blank) {
            return Parsed::Nothing;
        }
        let columns = row.names().len();
        let named = row.names().iter().rposition(|name| !name.is_empty());
        let named = named.map_or(0, |last| last + 1);
        for (column, cell) in self.cells(count.min(named)).enumerate() {
            row.set(column, cell);
        }
        // With a cell too many or too few, values may stand under the wrong names.
        if count < named || !self.cells(count).skip(named).all(is_blank) {
            return Parsed::Broken(
                format!("the row has {count} cells and the heading {columns}").into(),
            );
        }
        Parsed::Fields
    }

    /// The number of cells, if the line ends a row.
    fn read(&mut self, line: &[u8]) -> Result<Option<usize>, Unreadable> {
        // To the reader, empty input is the end of the file.
        for input in [line, b"\n"].into_iter().filter(|input| !input.is_empty()) {
            let (text, ends) = (&mut self.text[self.used.0..], &mut self.ends[self.used.1..]);
            let (result, _, written, ended) = self.reader.read_record(input, text, ends);
            self.used = (self.used.0 + written, self.used.1 + ended);
            self.inside_row = result == ReadRecordResult::InputEmpty;
            if !self.inside_row {
                let (_, count) = std::mem::take(&mut self.used);
                if result == ReadRecordResult::Record {
                    return Ok(Some(count));
                }
                self.reader.reset();
                return Err("the row is too long, or a quote is never closed".into());
            }
        }
        Ok(None)
    }

    fn cells(&self, count: usize) -> impl Iterator<Item = &[u8]> {
        let ends = &self.ends[..count];
        let starts = [0].into_iter().chain(ends.iter().copied());
        starts.zip(ends).map(|(start, end)| &self.text[start..*end])
    }
}
