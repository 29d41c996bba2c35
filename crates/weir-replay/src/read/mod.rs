//! The first pass: from the bytes of log files to a sorted [`Log`].

mod binding;
mod lines;
mod requests;
pub mod time;

use std::rc::Rc;

use weir_policy::Policy;

use self::lines::Lines;
use self::requests::LineReader;
use crate::sort::{Sorter, Spill};
use crate::{Log, Mapping, Result};

/// Takes the bytes of one or more logs, in chunks of any size and with lines in any order.
pub struct LogReader {
    lines: Lines,
    reader: LineReader,
}

impl LogReader {
    /// Keeps of each line only what `policies` read. `spill` holds that while it is sorted.
    pub fn new(mapping: &Mapping, policies: &[&Policy], spill: Box<dyn Spill>) -> Result<Self> {
        mapping.check(policies)?;
        Ok(Self {
            lines: Lines::default(),
            reader: LineReader::new(mapping, mapping.slots(policies), Sorter::new(spill))?,
        })
    }

    /// Ends the last file, if any. Each file may have a format of its own.
    pub fn start_file(&mut self, name: &str) -> Result<()> {
        self.end_file()?;
        self.reader.start_file(name);
        Ok(())
    }

    pub fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        self.lines.feed(chunk, |line| self.reader.take(line))
    }

    pub fn finish(mut self) -> Result<Log> {
        self.end_file()?;
        Ok(Log(Rc::new(self.reader.finish()?)))
    }

    fn end_file(&mut self) -> Result<()> {
        self.lines.finish(|line| self.reader.take(line))?;
        self.reader.end_file()
    }
}
