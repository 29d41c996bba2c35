//! Callers who arrive, send a few bursts of requests, and leave. Sessions overlap.

use std::collections::VecDeque;

use weir_core::host::EventQueue;
use weir_policy::Span;

use crate::distribution::micros;
use crate::rng::Rng;
use crate::scenario::{Group, Sessions};

/// A session's bursts, or its scattered requests as one long burst.
struct Bursts {
    caller: u32,
    start: Span,
    size: u64,
    sent: u64,
    count: u64,
    begun: u64,
    /// How many requests have been sent by the end of the current burst, and when that is.
    end: (u64, Span),
}

#[derive(Default)]
pub(super) struct OpenSessions {
    /// Each at the time of its next request.
    open: EventQueue<Bursts>,
    started: u64,
    /// How many mean gaps after the group's start the next session starts.
    position: f64,
    /// Of the requests that have a time and are yet to be made.
    pub callers: VecDeque<u32>,
}

impl OpenSessions {
    pub fn next_time(&mut self, group: &Group, shape: &Sessions, rng: &mut Rng) -> Option<Span> {
        let gap = shape.rate.period.0 as f64 / shape.rate.amount.as_f64();
        while let start = group.start + micros(self.position * gap)
            && gap.is_finite()
            && start < group.stop.min(self.open.next_at())
        {
            self.begin(start, group, shape, rng);
        }
        let (now, mut bursts) = (self.open.next_at(), self.open.pop()?);
        self.callers.push_back(bursts.caller);
        bursts.sent += 1;
        if bursts.sent < bursts.size {
            self.open.push(bursts.next_time(now, shape, rng), bursts);
        }
        Some(now)
    }

    fn begin(&mut self, start: Span, group: &Group, shape: &Sessions, rng: &mut Rng) {
        // Sizes are whole, so what rounding takes from one session goes to the next.
        let part = |mean: f64| {
            let total = |sessions: u64| (sessions as f64 * mean + 0.5) as u64;
            total(self.started + 1) - total(self.started)
        };
        let size = part(shape.size).max(1);
        let scattered = part(shape.size * shape.scattered).min(size - 1);
        let caller = (self.started % u64::from(group.count)) as u32 + 1;
        let new = |size: u64, count: u32| Bursts {
            caller,
            start,
            size,
            sent: 0,
            count: size.min(count.into()),
            begun: 0,
            end: (0, start),
        };
        let mut bursts = new(size - scattered, shape.bursts);
        bursts.begin_burst(start + shape.each_over);
        self.open.push(start, bursts);
        if scattered > 0 {
            let mut rest = new(scattered, 1);
            rest.begin_burst(start + shape.over);
            self.open.push(rest.next_time(start, shape, rng), rest);
        }
        self.started += 1;
        self.position += if shape.poisson {
            rng.exponential()
        } else {
            1.0
        };
    }
}

impl Bursts {
    fn begin_burst(&mut self, end: Span) {
        self.begun += 1;
        let sent = u128::from(self.size) * u128::from(self.begun) / u128::from(self.count);
        self.end = (sent as u64, end);
    }

    fn next_time(&mut self, now: Span, shape: &Sessions, rng: &mut Rng) -> Span {
        let (sent_by_end, end) = self.end;
        if self.sent < sent_by_end {
            // The earliest of the burst's other requests, each anywhere in what is left of it.
            let share = 1.0 - libm::pow(1.0 - rng.unit(), 1.0 / (sent_by_end - self.sent) as f64);
            return now + micros((end - now).0 as f64 * share);
        }
        // The last burst ends with the session, and the others are near even steps before it.
        let is_last = self.begun + 1 == self.count;
        let steps = self.begun as f64 + if is_last { 0.0 } else { rng.unit() - 0.5 };
        let step = (shape.over - shape.each_over).0 as f64 / (self.count - 1) as f64;
        let at = now.max(self.start + micros(steps * step));
        self.begin_burst(at + shape.each_over);
        at
    }
}
