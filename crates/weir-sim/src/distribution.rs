//! Costs and durations that vary from one request to the next.

use weir_policy::Span;

use crate::rng::Rng;

/// The 99th percentile of the standard normal distribution.
const Z_99: f64 = 2.326_347_874;

/// In cost units, or in microseconds.
#[derive(Clone, Debug, PartialEq)]
pub enum Distribution {
    Constant(f64),
    Exponential {
        mean: f64,
    },
    Uniform {
        min: f64,
        max: f64,
    },
    LogNormal {
        median: f64,
        sigma: f64,
    },
    /// Never empty.
    OneOf(Vec<f64>),
}

impl Distribution {
    pub fn log_normal(median: f64, p99: f64) -> Self {
        Self::LogNormal {
            median,
            sigma: libm::log(p99 / median) / Z_99,
        }
    }

    pub fn draw(&self, rng: &mut Rng) -> f64 {
        match self {
            Self::Constant(value) => *value,
            Self::Exponential { mean } => mean * rng.exponential(),
            Self::Uniform { min, max } => min + (max - min) * rng.unit(),
            Self::LogNormal { median, sigma } => median * libm::exp(sigma * rng.normal()),
            Self::OneOf(values) => values[rng.below(values.len() as u32) as usize],
        }
    }
}

impl From<Span> for Distribution {
    fn from(span: Span) -> Self {
        Self::Constant(span.0 as f64)
    }
}

/// The nearest span to a count that is not negative. On x86-64, `round` is a library call and
/// only the signed conversion is one instruction.
pub(crate) fn micros(count: f64) -> Span {
    Span((count + 0.5) as i64 as u64)
}
