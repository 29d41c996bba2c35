//! The fields of the current line. A field keeps its column from line to line.

use std::collections::HashMap;
use std::ops::Range;

/// A log whose names never repeat would otherwise fill memory.
pub const MAX_FIELDS: usize = 2_000;
/// Checked before a name is hashed: in JSON, one long name may stand before many members.
const LONGEST_NAME: usize = 256;

#[derive(Clone, Default)]
pub struct Row {
    names: Vec<String>,
    columns: HashMap<Vec<u8>, usize>,
    cells: Vec<Cell>,
    line: u64,
    text: Vec<u8>,
    /// The column that was named last.
    named: usize,
    /// No column from this one on is read, nor any that is yet to be named.
    unread_from: Option<usize>,
}

#[derive(Clone, Default)]
struct Cell {
    is_unread: bool,
    /// The line on which it was set, and its place in the row's text.
    line: u64,
    place: Range<usize>,
    /// The column that was named after it last time. Lines mostly repeat their names in order.
    next: usize,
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

    /// The column of exactly this name, or else of the same name spelt another way.
    pub fn column(&self, name: &str) -> Option<usize> {
        let respelt = || self.names.iter().position(|it| same_name(it, name));
        self.columns.get(name.as_bytes()).copied().or_else(respelt)
    }

    /// Whether the current line has a value under exactly this name.
    pub fn has(&self, name: &str) -> bool {
        let column = self.columns.get(name.as_bytes());
        column.is_some_and(|column| self.get(*column).is_some())
    }

    pub fn add(&mut self, name: &[u8]) -> usize {
        let column = self.names.len();
        self.names.push(String::from_utf8_lossy(name).into_owned());
        self.columns.insert(name.to_vec(), column);
        self.cells.push(Cell::default());
        column
    }

    /// Spares the copying of other columns' values. Columns that are added later are read, but are
    /// looked for only if `wants_more`.
    pub fn read_only(&mut self, columns: impl Iterator<Item = usize>, wants_more: bool) {
        self.cells.iter_mut().for_each(|cell| cell.is_unread = true);
        columns.for_each(|column| self.cells[column].is_unread = false);
        let last = self.cells.iter().rposition(|cell| !cell.is_unread);
        self.unread_from = last.filter(|_| !wants_more).map(|last| last + 1);
    }

    /// Whether a parser may stop before this column.
    #[inline]
    pub fn is_done_at(&self, column: usize) -> bool {
        self.unread_from.is_some_and(|first| first <= column)
    }

    #[inline]
    pub fn is_read(&self, column: usize) -> bool {
        !self.cells[column].is_unread
    }

    #[inline]
    pub fn clear(&mut self) {
        self.line += 1;
        self.text.clear();
    }

    /// Logs write an unset value as `-`. The first value of a field stands.
    #[inline(always)]
    pub fn set(&mut self, column: usize, value: &[u8]) {
        if self.is_read(column) {
            self.copy(column, value);
        }
    }

    fn copy(&mut self, column: usize, value: &[u8]) {
        let (cell, value) = (&mut self.cells[column], value.trim_ascii());
        if cell.line != self.line && !matches!(value, b"" | b"-") {
            (cell.line, cell.place) = (self.line, self.text.len()..self.text.len() + value.len());
            self.text.extend_from_slice(value);
        }
    }

    /// Adds a column for a new name, if there is room.
    pub fn column_for(&mut self, name: &[u8]) -> Option<usize> {
        let expected = self.cells.get(self.named).map(|cell| cell.next);
        let column = match expected.filter(|next| self.names[*next].as_bytes() == name) {
            Some(column) => column,
            None if name.len() > LONGEST_NAME => return None,
            None => match self.columns.get(name) {
                Some(column) => *column,
                None if self.names.len() < MAX_FIELDS => self.add(name),
                None => return None,
            },
        };
        self.cells[std::mem::replace(&mut self.named, column)].next = column;
        Some(column)
    }

    pub fn set_named(&mut self, name: &[u8], value: &[u8]) {
        if let Some(column) = self.column_for(name) {
            self.set(column, value);
        }
    }

    #[inline]
    pub fn get(&self, column: usize) -> Option<&[u8]> {
        let cell = &self.cells[column];
        (cell.line == self.line).then(|| &self.text[cell.place.clone()])
    }

    /// The columns that are set, and their values.
    pub fn values(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (0..self.cells.len()).filter_map(|column| Some((column, self.get(column)?)))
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
