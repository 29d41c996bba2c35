//! Cuts each caller's requests into sessions, and each session into bursts.

use weir_policy::Span;

use crate::play::callers::DigestMap;

/// A pause of this length ends a session, and one of this length a burst.
const SESSION_GAP: Span = Span::secs(60);
const BURST_GAP: Span = Span::SECOND;

/// Sums over bursts.
#[derive(Clone, Copy, Default)]
pub struct Bursts {
    /// Of their sizes' powers.
    squares: f64,
    cubes: f64,
    /// Of their lengths in seconds, times how many pairs of requests each has.
    lengths: f64,
}

impl Bursts {
    pub fn add(&mut self, other: Self) {
        self.squares += other.squares;
        self.cubes += other.cubes;
        self.lengths += other.lengths;
    }

    /// The size and length of a burst, and the share of requests that come alone, which together
    /// give the first three moments of the bursts' sizes.
    pub fn shape(&self, requests: f64) -> (f64, f64, f64) {
        let pairs = self.squares - requests;
        if pairs <= 0.0 {
            return (1.0, 0.0, 1.0);
        }
        let size = (self.cubes - requests) / pairs - 1.0;
        (
            size,
            self.lengths / pairs,
            1.0 - pairs / requests / (size - 1.0),
        )
    }

    /// The size of the burst that a request is in, on average.
    pub fn mean_size(&self, requests: f64) -> f64 {
        self.squares / requests
    }
}

#[derive(Clone, Copy, Default)]
pub struct Session {
    pub caller: u64,
    pub start: Span,
    pub end: Span,
    pub size: u64,
    pub bursts: Bursts,
    /// The start and size of its last burst, which is not yet in those sums.
    burst: (Span, u64),
}

impl Session {
    fn end_burst(&mut self) {
        let (start, size) = std::mem::take(&mut self.burst);
        let (size, length) = (size as f64, (self.end - start).as_secs_f64());
        // The last of `n` requests at random in a span is short of its end by an nth.
        let lengths = size * size * length;
        self.bursts.add(Bursts {
            squares: size * size,
            cubes: size * size * size,
            lengths,
        });
    }

    fn ended(mut self) -> Self {
        self.end_burst();
        self
    }
}

pub struct Sessions {
    open: DigestMap<Session>,
    /// A longer session is cut, so that a steady caller's changes of rate show.
    longest: Span,
    next_sweep: Span,
}

impl Sessions {
    pub fn new(longest: Span) -> Self {
        Self {
            open: DigestMap::default(),
            longest,
            next_sweep: Span::ZERO,
        }
    }

    /// Requests come in order of time. Sessions that have ended are given to `take`.
    pub fn add(&mut self, time: Span, caller: u64, mut take: impl FnMut(Session)) {
        let has_ended =
            |it: &Session| time - it.end >= SESSION_GAP || time - it.start >= self.longest;
        if time >= self.next_sweep {
            self.next_sweep = time + SESSION_GAP;
            self.open
                .extract_if(|_, it| has_ended(it))
                .for_each(|(_, it)| take(it.ended()));
        }
        let new = Session {
            caller,
            start: time,
            end: time,
            burst: (time, 0),
            ..Session::default()
        };
        let session = self.open.entry(caller).or_insert(new);
        if has_ended(session) {
            take(std::mem::replace(session, new).ended());
        } else if time - session.end >= BURST_GAP {
            session.end_burst();
            session.burst.0 = time;
        }
        (session.end, session.size, session.burst.1) =
            (time, session.size + 1, session.burst.1 + 1);
    }

    pub fn finish(self) -> impl Iterator<Item = Session> {
        self.open.into_values().map(Session::ended)
    }
}
