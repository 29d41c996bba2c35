//! Summaries of many values, in constant memory.

use hdrhistogram::Histogram;
use weir_policy::Span;

use crate::outcome::{CostSpread, Latency};

#[derive(Clone, Debug)]
pub(crate) struct Timings {
    histogram: Histogram<u64>,
    total: u128,
    least: Span,
    most: Span,
}

impl Default for Timings {
    fn default() -> Self {
        let histogram = Histogram::new(2).expect("two significant digits are allowed");
        Self {
            histogram,
            total: 0,
            least: Span(u64::MAX),
            most: Span::ZERO,
        }
    }
}

impl Timings {
    pub fn record(&mut self, span: Span) {
        self.histogram
            .record(span.0)
            .expect("the histogram grows to fit any span within a run");
        self.total += u128::from(span.0);
        self.least = self.least.min(span);
        self.most = self.most.max(span);
    }

    pub fn latency(&self) -> Option<Latency> {
        let count = Some(self.histogram.len()).filter(|count| *count > 0)?;
        let at = |quantile| {
            let bucket = self
                .histogram
                .median_equivalent(self.histogram.value_at_quantile(quantile));
            bucket.clamp(self.least.0, self.most.0) as f64 / 1e3
        };
        Some(Latency {
            mean: self.total as f64 / count as f64 / 1e3,
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            max: self.most.0 as f64 / 1e3,
        })
    }
}

impl<'a> std::iter::Sum<&'a Timings> for Timings {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut sum, part| {
            sum.histogram
                .add(&part.histogram)
                .expect("the histogram grows to fit another");
            sum.total += part.total;
            Self {
                least: sum.least.min(part.least),
                most: sum.most.max(part.most),
                ..sum
            }
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Costs {
    count: u64,
    pub total: f64,
    /// Squares are taken about the first value, so that a large constant cost has no spread.
    first: f64,
    offsets: f64,
    squares: f64,
    least: f64,
    most: f64,
}

impl Costs {
    pub fn record(&mut self, cost: f64) {
        if self.count == 0 {
            (self.first, self.least) = (cost, cost);
        }
        let offset = cost - self.first;
        self.count += 1;
        self.total += cost;
        self.offsets += offset;
        self.squares += offset * offset;
        self.least = self.least.min(cost);
        self.most = self.most.max(cost);
    }

    pub fn spread(&self) -> Option<CostSpread> {
        let count = Some(self.count as f64).filter(|count| *count > 0.0)?;
        let offset = self.offsets / count;
        Some(CostSpread {
            mean: self.first + offset,
            deviation: (self.squares / count - offset * offset).max(0.0).sqrt(),
            min: self.least,
            max: self.most,
        })
    }
}
