//! Where the wanted values stand in a text that is there whole.

use std::ops::Range;

use smallvec::SmallVec;

use super::paths::Paths;
use super::scanner::{Flaw, Scanner, Visitor};

struct Spans<F> {
    length: usize,
    starts: SmallVec<[usize; 8]>,
    found: F,
}

impl<Label, F: FnMut(&Label, Range<usize>)> Visitor<Label> for Spans<F> {
    const IS_STRICT: bool = true;

    #[inline]
    fn begin(&mut self, labels: &[Label], left: usize) {
        if !labels.is_empty() {
            self.starts.push(self.length - left);
        }
    }

    #[inline]
    fn end(&mut self, labels: &[Label], left: usize) {
        if !labels.is_empty()
            && let Some(start) = self.starts.pop()
        {
            let span = start..self.length - left;
            (labels.iter()).for_each(|label| (self.found)(label, span.clone()));
        }
    }
}

/// Shows `found` every value at a wanted path, in the order in which they end.
pub(crate) fn find_spans<Label>(
    paths: &Paths<Label>,
    text: &[u8],
    found: impl FnMut(&Label, Range<usize>),
) -> Result<(), Flaw> {
    let mut spans = Spans {
        length: text.len(),
        starts: SmallVec::new(),
        found,
    };
    let mut scanner = Scanner::default();
    scanner.feed(paths, text, &mut spans);
    scanner.flaw().map_or(Ok(()), Err)
}

/// A number of zero or more. Many servers take one in quotes as well.
pub(crate) fn stated_number(value: &[u8]) -> Option<f64> {
    let number: f64 = str::from_utf8(value)
        .ok()?
        .trim_matches('"')
        .trim()
        .parse()
        .ok()?;
    (number >= 0.0).then_some(number.min(f64::MAX))
}
