//! Spares a request the limits that are for other paths, so that a long policy costs little more
//! than the few limits that apply.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use weir_policy::{Limit, Segment};

use super::Facts;
use super::path::{Path, segments};
use crate::request::Request;

/// Limits by the literal segments that their paths begin with, in lower case. It only narrows the
/// search: each limit's `match` is still tried in full.
#[derive(Default)]
pub(crate) struct PathIndex {
    /// The positions of those whose paths have no more literal segments.
    here: Vec<usize>,
    below: FxHashMap<Vec<u8>, PathIndex>,
}

/// Deep enough to tell services apart.
const DEPTH: usize = 4;

impl PathIndex {
    pub fn new<'a>(limits: impl Iterator<Item = &'a Limit>) -> Self {
        let mut index = Self::default();
        for (position, limit) in limits.enumerate() {
            for conditions in &limit.matches {
                let patterns = if conditions.paths.is_empty() {
                    &conditions.prefixes
                } else {
                    &conditions.paths
                };
                patterns
                    .iter()
                    .for_each(|pattern| index.insert(&pattern.segments, position));
                if patterns.is_empty() {
                    index.insert(&[], position);
                }
            }
            if limit.matches.is_empty() {
                index.insert(&[], position);
            }
        }
        index
    }

    fn insert(&mut self, pattern: &[Segment], position: usize) {
        let plain = pattern
            .iter()
            .take(DEPTH)
            .map_while(|segment| match segment {
                // Others have more than one spelling.
                Segment::Literal(text)
                    if text.is_ascii() && !text.is_empty() && !text.contains('%') =>
                {
                    Some(text)
                }
                _ => None,
            });
        let node = plain.fold(self, |node, text| {
            node.below
                .entry(text.to_ascii_lowercase().into())
                .or_default()
        });
        if node.here.last() != Some(&position) {
            node.here.push(position);
        }
    }

    /// The positions of the limits that may match, in order. `buffer` holds them if need be.
    #[inline(always)]
    pub fn candidates<'a>(
        &'a self,
        facts: &Facts<'_, impl Request>,
        buffer: &'a mut Vec<usize>,
    ) -> &'a [usize] {
        if self.below.is_empty() {
            return &self.here;
        }
        self.collect(facts.path(), buffer);
        buffer
    }

    fn collect(&self, path: &Path<'_>, found: &mut Vec<usize>) {
        found.extend(&self.here);
        for form in path.forms() {
            let mut node = self;
            for segment in segments(form) {
                let folded: SmallVec<[u8; 64]> =
                    segment.iter().map(u8::to_ascii_lowercase).collect();
                let Some(next) = node.below.get(folded.as_slice()) else {
                    break;
                };
                found.extend(&next.here);
                node = next;
            }
        }
        tiny_sort::unstable::sort(found);
        found.dedup();
    }
}
