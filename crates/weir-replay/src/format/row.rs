//! The fields of the current line. A field keeps its column from line to line.

use std::collections::HashMap;
use std::ops::Range;

/// A log whose names never repeat would otherwise fill memory.
pub const MAX_FIELDS: usize = 2_000;
/// Checked before a name is hashed: in JSON, one long name may stand before many members.
const LONGEST_NAME: usize = 256;

#[derive(Default)]
pub struct Row {
    names: Vec<String>,
    columns: HashMap<Vec<u8>, usize>,
    /// The line on which each cell was set, and its place in `text`.
    cells: Vec<(u64, Range<usize>)>,
    line: u64,
    text: Vec<u8>,
}

impl Row {
    pub fn with<Name: AsRef<[u8]>>(names: impl IntoIterator<Item = Name>) -> Self {
        let mut row = Self::default();
        for name in names {
            row.add(name.as_ref());
        }
        row
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    fn add(&mut self, name: &[u8]) -> usize {
        let column = self.names.len();
        self.names.push(String::from_utf8_lossy(name).into_owned());
        self.columns.insert(name.to_vec(), column);
        self.cells.push((0, 0..0));
        column
    }

    pub fn clear(&mut self) {
        self.line += 1;
        self.text.clear();
    }

    /// Logs write an unset value as `-`. The first value of a field stands.
    #[inline]
    pub fn set(&mut self, column: usize, value: &[u8]) {
        let value = value.trim_ascii();
        if !matches!(value, b"" | b"-") && self.cells[column].0 != self.line {
            self.cells[column] = (self.line, self.text.len()..self.text.len() + value.len());
            self.text.extend_from_slice(value);
        }
    }

    pub fn set_named(&mut self, name: &[u8], value: &[u8]) {
        if name.len() > LONGEST_NAME {
            return;
        }
        match self.columns.get(name) {
            Some(&column) => self.set(column, value),
            None if self.names.len() < MAX_FIELDS => {
                let column = self.add(name);
                self.set(column, value);
            }
            None => {}
        }
    }

    #[inline]
    pub fn get(&self, column: usize) -> Option<&[u8]> {
        let (line, place) = &self.cells[column];
        (*line == self.line).then(|| &self.text[place.clone()])
    }
}

/// `Start Time`, `startTime` and `start_time` are one name.
pub fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars()
            .filter(|letter| letter.is_alphanumeric())
            .flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}
