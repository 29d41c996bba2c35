//! Notices that a file was saved. Reading it by name sees a write in place, a rename and a
//! swapped symbolic link alike, on any file system.

use anyhow::{Result, anyhow};

use crate::input::Source;

/// The file's text, or why it could not be read.
type Reading = Result<String, String>;

pub struct Watch {
    source: Source,
    /// A pipe can be read only once.
    is_file: bool,
    handled: Reading,
    last: Reading,
}

impl Watch {
    pub fn new(source: Source) -> Self {
        let reading = Ok(source.text.clone());
        Self {
            is_file: source.path.is_file(),
            source,
            handled: reading.clone(),
            last: reading,
        }
    }

    /// A change, once two polls in a row agree, so that a half-written file is not taken for a save.
    pub fn poll(&mut self) -> Option<Result<Source>> {
        if !self.is_file {
            return None;
        }
        let path = &self.source.path;
        let reading = Source::read(path)
            .map(|source| source.text)
            .map_err(|error| format!("{error:#}"));
        let settled = std::mem::replace(&mut self.last, reading) == self.last;
        if !settled || self.last == self.handled {
            return None;
        }
        self.handled = self.last.clone();
        let saved = self.last.clone().map_err(|error| anyhow!(error));
        Some(saved.map(|text| Source {
            path: path.clone(),
            text,
        }))
    }
}
