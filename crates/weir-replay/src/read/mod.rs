//! The first pass: from the bytes of log files to a sorted [`Log`].

mod binding;
mod captions;
mod encoder;
mod fault;
mod file;
mod gzip;
mod lines;
mod numbers;
mod output;
mod rows;
mod sniff;
pub mod time;
mod values;

use std::rc::Rc;

use weir_policy::Policy;

use self::file::FileReader;
use self::gzip::Unpacker;
use self::lines::Lines;
use self::output::Output;
use self::time::Clock;
use crate::log::Summary;
use crate::slots::Slot;
use crate::sort::{Sorter, Spill};
use crate::{Log, Mapping, Result};

/// Takes the bytes of one or more logs, plain or gzipped, in chunks of any size and with lines in
/// any order.
pub struct LogReader {
    unpacker: Unpacker,
    lines: Lines,
    file: FileReader,
    output: Output,
}

impl LogReader {
    /// Keeps of each line only what `policies` read. `spill` holds that while it is sorted.
    pub fn new(mapping: &Mapping, policies: &[&Policy], spill: Box<dyn Spill>) -> Result<Self> {
        mapping.check(policies)?;
        Self::keeping(mapping, mapping.slots(policies), spill)
    }

    pub(crate) fn keeping(
        mapping: &Mapping,
        slots: Vec<Slot>,
        spill: Box<dyn Spill>,
    ) -> Result<Self> {
        let output = Output {
            mapping: mapping.clone(),
            summary: Summary::new(slots.len()),
            slots,
            clock: Clock::new(mapping)?,
            sorter: Sorter::new(spill),
            file: "the log".to_owned(),
        };
        Ok(Self {
            unpacker: Unpacker::default(),
            lines: Lines::default(),
            file: FileReader::new(&output),
            output,
        })
    }

    /// Ends the last file, if any. Each file may have a format of its own.
    pub fn start_file(&mut self, name: &str) -> Result<()> {
        self.end_file()?;
        name.clone_into(&mut self.output.file);
        self.file = FileReader::new(&self.output);
        Ok(())
    }

    pub fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        let Self {
            unpacker,
            lines,
            file,
            output,
        } = self;
        unpacker.feed(&output.file.clone(), chunk, |text| {
            lines.feed(text, |line| file.take(line, output))
        })
    }

    pub fn finish(mut self) -> Result<Log> {
        self.end_file()?;
        Ok(Log(Rc::new(self.output.finish()?)))
    }

    fn end_file(&mut self) -> Result<()> {
        let Self {
            unpacker,
            lines,
            file,
            output,
        } = self;
        unpacker.finish(&output.file.clone(), |text| {
            lines.feed(text, |line| file.take(line, output))
        })?;
        lines.finish(|line| file.take(line, output))?;
        file.finish(output)
    }
}
