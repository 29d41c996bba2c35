//! The host's clocks. Spans use the monotonic one; only window alignment reads the wall.

use serde::{Deserialize, Serialize};
use weir_policy::Span;

/// Microseconds on a monotonic clock that all the workers of a proxy share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Instant(pub u64);

impl Instant {
    pub(crate) const NEVER: Self = Self(u64::MAX);
}

impl std::ops::Add<Span> for Instant {
    type Output = Self;
    #[inline]
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

/// Zero if `earlier` is later, as it can be when another worker read the clock after this one.
impl std::ops::Sub for Instant {
    type Output = Span;
    #[inline]
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub monotonic: Instant,
    /// Time since the Unix epoch.
    pub wall: Span,
}
