//! An external merge sort, so that lines may come in any order and memory does not grow with them.
//! Requests with the same time keep the order in which they came.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::rc::Rc;

use weir_policy::Span;

const RUN_BYTES: usize = 8 << 20;
const READ_BYTES: usize = 16 << 10;
/// A record starts with its time and the length of the rest.
const HEAD: usize = 8 + 4;

/// Scratch space: a temporary file, or a `Cursor<Vec<u8>>` where there are no files.
pub trait Spill: Read + Write + Seek {}

impl<T: Read + Write + Seek> Spill for T {}

pub struct Sorter {
    spill: Box<dyn Spill>,
    run_bytes: usize,
    records: Vec<u8>,
    /// The time of each record in `records`, and where it starts and ends.
    index: Vec<(Span, u32, u32)>,
    runs: Vec<Range<u64>>,
}

impl Sorter {
    pub fn new(spill: Box<dyn Spill>) -> Self {
        Self {
            spill,
            run_bytes: RUN_BYTES,
            records: Vec::new(),
            index: Vec::new(),
            runs: Vec::new(),
        }
    }

    pub fn push(&mut self, time: Span, entry: &[u8]) -> io::Result<()> {
        let start = self.records.len() as u32;
        self.records.extend(time.0.to_le_bytes());
        self.records.extend((entry.len() as u32).to_le_bytes());
        self.records.extend_from_slice(entry);
        self.index.push((time, start, self.records.len() as u32));
        if self.records.len() >= self.run_bytes {
            self.write_run()
        } else {
            Ok(())
        }
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.index.sort_unstable();
        let mut writer = io::BufWriter::with_capacity(256 << 10, &mut self.spill);
        for (_, start, end) in self.index.drain(..) {
            writer.write_all(&self.records[start as usize..end as usize])?;
        }
        writer.flush()?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.records.len() as u64);
        self.records.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Sorted> {
        self.write_run()?;
        Ok(Sorted {
            spill: Rc::new(RefCell::new(self.spill)),
            runs: self.runs,
        })
    }
}

type Shared = Rc<RefCell<Box<dyn Spill>>>;

pub struct Sorted {
    spill: Shared,
    runs: Vec<Range<u64>>,
}

impl Sorted {
    pub fn merge(&self) -> io::Result<Merge> {
        let mut merge = Merge {
            runs: Vec::new(),
            next: BinaryHeap::new(),
        };
        for (index, range) in self.runs.iter().enumerate() {
            let section = Section {
                spill: Rc::clone(&self.spill),
                range: range.clone(),
            };
            let mut run = Run {
                reader: io::BufReader::with_capacity(READ_BYTES, section),
                length: 0,
            };
            merge
                .next
                .extend(run.read_head()?.map(|time| Reverse((time, index))));
            merge.runs.push(run);
        }
        Ok(merge)
    }
}

/// The part of the spill that holds one run.
struct Section {
    spill: Shared,
    range: Range<u64>,
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut spill = self.spill.borrow_mut();
        spill.seek(SeekFrom::Start(self.range.start))?;
        let read = (&mut *spill)
            .take(self.range.end - self.range.start)
            .read(buffer)?;
        self.range.start += read as u64;
        Ok(read)
    }
}

struct Run {
    reader: io::BufReader<Section>,
    /// Of the record whose head was read last.
    length: usize,
}

impl Run {
    fn read_head(&mut self) -> io::Result<Option<Span>> {
        if self.reader.buffer().is_empty() && self.reader.get_ref().range.is_empty() {
            return Ok(None);
        }
        let mut head = [0; HEAD];
        self.reader.read_exact(&mut head)?;
        let [time @ .., a, b, c, d] = head;
        self.length = u32::from_le_bytes([a, b, c, d]) as usize;
        Ok(Some(Span(u64::from_le_bytes(time))))
    }
}

pub struct Merge {
    runs: Vec<Run>,
    next: BinaryHeap<Reverse<(Span, usize)>>,
}

impl Merge {
    /// Reads the earliest record into `entry`, and gives its time.
    pub fn next(&mut self, entry: &mut Vec<u8>) -> io::Result<Option<Span>> {
        let Some(mut earliest) = self.next.peek_mut() else {
            return Ok(None);
        };
        let Reverse((time, index)) = *earliest;
        let run = &mut self.runs[index];
        entry.resize(run.length, 0);
        run.reader.read_exact(entry)?;
        match run.read_head()? {
            Some(next) => *earliest = Reverse((next, index)),
            None => _ = PeekMut::pop(earliest),
        }
        Ok(Some(time))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn many_runs_merge_as_a_stable_sort_would(
            mut records in prop::collection::vec((0..20_u64, prop::collection::vec(any::<u8>(), 0..30)), 0..200),
            run_bytes in 1..600_usize,
        ) {
            let mut sorter = Sorter { run_bytes, ..Sorter::new(Box::new(io::Cursor::new(Vec::new()))) };
            for (time, entry) in &records {
                sorter.push(Span(*time), entry).unwrap();
            }
            let mut merge = sorter.finish().unwrap().merge().unwrap();
            let (mut merged, mut entry) = (Vec::new(), Vec::new());
            while let Some(time) = merge.next(&mut entry).unwrap() {
                merged.push((time.0, entry.clone()));
            }
            records.sort_by_key(|(time, _)| *time);
            prop_assert_eq!(merged, records);
        }
    }
}
