//! Times in whole seconds or minutes would make each tick's requests one burst that never
//! happened. They are spread evenly over their tick instead, in the order of the log.

use weir_policy::Span;

/// Multiples of this, less their whole parts, stay far apart.
const GOLDEN: f64 = 0.618_033_988_749_895;
const TICKS: [Span; 3] = [Span::secs(3_600), Span::secs(60), Span::SECOND];
/// Fewer round times than this may be exact.
const MIN_ROUND_TIMES: usize = 3;
/// A server logs a request when it ends, so start times step back by up to about this much.
const SERVER_DISORDER: Span = Span::secs(300);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    /// Its times are as exact as they are written.
    #[default]
    Server,
    /// It may have rounded its times, and may list one caller after another.
    Export,
}

#[derive(Clone, Copy)]
pub struct Record {
    pub time: Span,
    /// How long before `time` the request started.
    pub lead: Span,
    /// Of its entry.
    pub offset: u32,
    pub length: u32,
    /// How many times the log had gone back in time before it.
    pub pass: u32,
}

/// Takes records in the log's order, and leaves them in order of their start. `stated` is the
/// finest tick that any is written in. Gives the tick, if it parted any equal times.
pub fn sort(records: &mut [Record], origin: Origin, stated: Span, run: usize) -> Option<Span> {
    let disorder = if origin == Origin::Server {
        SERVER_DISORDER
    } else {
        Span::ZERO
    };
    for index in 1..records.len() {
        let before = records[index - 1];
        records[index].pass = before.pass + u32::from(records[index].time + disorder < before.time);
    }
    sort_by_time(records);
    let tick = match origin {
        Origin::Server => stated,
        Origin::Export => stated.max(rounded_to(records)),
    };
    let mut has_parted = false;
    // Other runs may cover the same ticks, and must not fall on the same instants.
    let phase = (run as f64 * GOLDEN).fract();
    for group in records
        .chunk_by_mut(|a, b| a.time == b.time)
        .filter(|_| tick > Span::ZERO)
    {
        has_parted |= group.len() > 1;
        interleave(group);
        let step = tick.0 as f64 / group.len() as f64;
        for (index, record) in group.iter_mut().enumerate() {
            record.time += Span(((index as f64 + phase) * step) as i64 as u64);
        }
    }
    records
        .iter_mut()
        .for_each(|record| record.time = record.time - record.lead);
    sort_by_time(records);
    has_parted.then_some(tick)
}

fn sort_by_time(records: &mut [Record]) {
    records.sort_unstable_by_key(|record| (record.time, record.offset));
}

fn rounded_to(sorted: &[Record]) -> Span {
    let times = || {
        sorted
            .chunk_by(|a, b| a.time == b.time)
            .map(|group| group[0].time)
    };
    let divides = |tick: &Span| times().all(|time| time.0.is_multiple_of(tick.0));
    let tick = times()
        .nth(MIN_ROUND_TIMES - 1)
        .and_then(|_| TICKS.into_iter().find(divides));
    tick.unwrap_or_default()
}

/// Each pass through a tick covers all of it, so their requests take turns.
fn interleave(group: &mut [Record]) {
    if group[0].pass == group[group.len() - 1].pass {
        return;
    }
    let mut placed = Vec::with_capacity(group.len());
    for pass in group.chunk_by(|a, b| a.pass == b.pass) {
        let phase = (f64::from(pass[0].pass) * GOLDEN).fract();
        let place = |index: usize| (index as f64 + phase) / pass.len() as f64;
        placed.extend(
            pass.iter()
                .enumerate()
                .map(|(index, record)| (place(index).to_bits(), *record)),
        );
    }
    placed.sort_unstable_by_key(|(place, record)| (*place, record.offset));
    for (slot, (_, record)) in group.iter_mut().zip(placed) {
        *slot = record;
    }
}
