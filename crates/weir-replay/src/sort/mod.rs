//! An external merge sort, so that lines may come in any order and memory does not grow with them.
//! Requests with the same time keep the order in which they came.

mod spread;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::rc::Rc;

use weir_policy::Span;

pub use self::spread::Origin;
use self::spread::Record;

const RUN_BYTES: usize = 8 << 20;
/// The buffers of all runs share this much, within the bounds for one.
const READ_BYTES: usize = 1 << 20;
const RUN_READ_BYTES: (usize, usize) = (8 << 10, 64 << 10);
/// A record starts with its time and the length of the rest.
const HEAD: usize = 8 + 4;

/// Scratch space: a temporary file, or a `Cursor<Vec<u8>>` where there are no files.
pub trait Spill: Read + Write + Seek {}

impl<T: Read + Write + Seek> Spill for T {}

/// A request's time, as logged.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub time: Span,
    /// What the time is written in whole numbers of.
    pub tick: Span,
    /// How long before that time the request started.
    pub lead: Span,
}

pub struct Sorter {
    sorted: Sorted,
    run_bytes: usize,
    origin: Origin,
    entries: Vec<u8>,
    records: Vec<Record>,
    /// The finest of those in `records`.
    tick: Span,
}

impl Sorter {
    pub fn new(spill: Box<dyn Spill>) -> Self {
        Self {
            sorted: Sorted {
                spill: Rc::new(RefCell::new(spill)),
                runs: Vec::new(),
                first: Span(u64::MAX),
                last: Span::ZERO,
                spread_over: Span::ZERO,
            },
            run_bytes: RUN_BYTES,
            origin: Origin::default(),
            entries: Vec::new(),
            records: Vec::new(),
            tick: Span(u64::MAX),
        }
    }

    /// Files may differ in how exact their times are, so no run holds two.
    pub fn start_file(&mut self, origin: Origin) -> io::Result<()> {
        self.write_run()?;
        self.origin = origin;
        Ok(())
    }

    #[inline]
    pub fn push(&mut self, stamp: Stamp, entry: &[u8]) -> io::Result<()> {
        self.tick = self.tick.min(stamp.tick);
        self.records.push(Record {
            time: stamp.time,
            lead: stamp.lead,
            offset: self.entries.len() as u32,
            length: entry.len() as u32,
            pass: 0,
        });
        self.entries.extend_from_slice(entry);
        if self.entries.len() + size_of_val(&self.records[..]) >= self.run_bytes {
            self.write_run()?;
        }
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        let Self {
            sorted,
            records,
            entries,
            ..
        } = self;
        let tick = std::mem::replace(&mut self.tick, Span(u64::MAX));
        let spread_over = spread::sort(records, self.origin, tick, sorted.runs.len());
        let (Some(first), Some(last)) = (records.first(), records.last()) else {
            return Ok(());
        };
        (sorted.first, sorted.last) = (sorted.first.min(first.time), sorted.last.max(last.time));
        sorted.spread_over = sorted.spread_over.max(spread_over.unwrap_or_default());
        let start = sorted.runs.last().map_or(0, |run| run.end);
        sorted
            .runs
            .push(start..start + (HEAD * records.len() + entries.len()) as u64);
        let mut spill = sorted.spill.borrow_mut();
        let mut writer = io::BufWriter::with_capacity(256 << 10, &mut *spill);
        for Record {
            time,
            offset,
            length,
            ..
        } in records.drain(..)
        {
            writer.write_all(&time.0.to_le_bytes())?;
            writer.write_all(&length.to_le_bytes())?;
            writer.write_all(&entries[offset as usize..][..length as usize])?;
        }
        entries.clear();
        writer.flush()
    }

    pub fn finish(mut self) -> io::Result<Sorted> {
        self.write_run()?;
        Ok(self.sorted)
    }
}

type Shared = Rc<RefCell<Box<dyn Spill>>>;

pub struct Sorted {
    spill: Shared,
    runs: Vec<Range<u64>>,
    pub first: Span,
    pub last: Span,
    /// The longest tick over which equal times were spread.
    pub spread_over: Span,
}

impl Sorted {
    pub fn merge(&self) -> io::Result<Merge> {
        let read_bytes =
            (READ_BYTES / self.runs.len().max(1)).clamp(RUN_READ_BYTES.0, RUN_READ_BYTES.1);
        let mut merge = Merge {
            runs: Vec::new(),
            next: BinaryHeap::new(),
            current: None,
        };
        for (index, range) in self.runs.iter().enumerate() {
            let mut run = Run {
                spill: Rc::clone(&self.spill),
                unread: range.clone(),
                read_bytes,
                buffer: Vec::new(),
                entry: 0..0,
            };
            merge
                .next
                .extend(run.advance()?.map(|time| Reverse((time, index))));
            merge.runs.push(run);
        }
        Ok(merge)
    }
}

struct Run {
    spill: Shared,
    /// The part of the spill that is not yet in the buffer.
    unread: Range<u64>,
    read_bytes: usize,
    buffer: Vec<u8>,
    /// Where the current record's entry is in the buffer.
    entry: Range<usize>,
}

impl Run {
    /// Moves to the next record, and gives its time.
    #[inline]
    fn advance(&mut self) -> io::Result<Option<Span>> {
        loop {
            let rest = &self.buffer[self.entry.end..];
            if let Some((&[ref time @ .., a, b, c, d], rest)) = rest.split_first_chunk::<HEAD>()
                && let length = u32::from_le_bytes([a, b, c, d]) as usize
                && length <= rest.len()
            {
                let start = self.entry.end + HEAD;
                self.entry = start..start + length;
                return Ok(Some(Span(u64::from_le_bytes(*time))));
            }
            if self.unread.is_empty() {
                return Ok(None);
            }
            self.refill()?;
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.entry).end);
        let length = (self.unread.end - self.unread.start).min(self.read_bytes as u64);
        let kept = self.buffer.len();
        self.buffer.resize(kept + length as usize, 0);
        let mut spill = self.spill.borrow_mut();
        spill.seek(SeekFrom::Start(self.unread.start))?;
        self.unread.start += length;
        spill.read_exact(&mut self.buffer[kept..])
    }
}

pub struct Merge {
    runs: Vec<Run>,
    next: BinaryHeap<Reverse<(Span, usize)>>,
    /// The run whose record was given last.
    current: Option<usize>,
}

impl Merge {
    /// The time and the entry of the earliest record that is left.
    #[inline]
    pub fn next(&mut self) -> io::Result<Option<(Span, &[u8])>> {
        let own = match self.current {
            Some(index) => self.runs[index]
                .advance()?
                .map(|time| Reverse((time, index))),
            None => None,
        };
        // A log is mostly in order, so the same run usually goes on and the heap is left alone.
        let earliest = match (own, self.next.peek_mut()) {
            (Some(own), Some(mut other)) if *other > own => {
                Some(std::mem::replace(&mut *other, own))
            }
            (None, other) => other.map(PeekMut::pop),
            (own, _) => own,
        };
        self.current = earliest.map(|Reverse((_, index))| index);
        Ok(earliest.map(|Reverse((time, index))| {
            let run = &self.runs[index];
            (time, &run.buffer[run.entry.clone()])
        }))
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
            mut records in prop::collection::vec((0..20_u64, prop::collection::vec(any::<u8>(), 1..30)), 0..200),
            run_bytes in 1..600_usize,
        ) {
            let mut sorter = Sorter { run_bytes, ..Sorter::new(Box::new(io::Cursor::new(Vec::new()))) };
            for (time, entry) in &records {
                sorter.push(Stamp { time: Span(*time), ..Stamp::default() }, entry).unwrap();
            }
            let mut merge = sorter.finish().unwrap().merge().unwrap();
            let mut merged = Vec::new();
            while let Some((time, entry)) = merge.next().unwrap() {
                merged.push((time.0, entry.to_vec()));
            }
            records.sort_by_key(|(time, _)| *time);
            prop_assert_eq!(merged, records);
        }
    }
}
