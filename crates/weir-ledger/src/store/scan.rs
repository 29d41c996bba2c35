//! A pass over a store's records, a page at a time.

use std::collections::{HashSet, VecDeque};

use weir_core::wire::RecordId;
use weir_policy::Span;

/// Reading this many holds up a commit for about a millisecond.
pub(super) const PAGE: usize = 1000;

pub type Records = Vec<(RecordId, Vec<u8>)>;

#[derive(Default)]
pub struct Scan {
    /// Only the records of this budget, or else all.
    pub(super) budget: Option<u64>,
    pub is_done: bool,
    /// About how many records there are, once a page has been read.
    pub expected: Option<u64>,
    /// If they are wanted, when each record that has been read expires, since the Unix epoch.
    pub(super) expiries: Option<Vec<Span>>,
    /// In a file.
    pub(super) next_key: u128,
    /// In Valkey: the primaries that are left if it is a cluster, and the place in the last of them.
    pub(super) nodes: Vec<(String, u16)>,
    pub(super) cursor: u64,
    /// The latest pages' keys. SCAN repeats some of them if the server's table shrinks.
    pub(super) recent: VecDeque<HashSet<RecordId>>,
}

impl Scan {
    /// Of all records.
    pub fn with_expiries() -> Self {
        Self {
            expiries: Some(Vec::new()),
            ..Self::default()
        }
    }

    /// Those of the records that were read since the last call, in their order.
    pub fn take_expiries(&mut self) -> Vec<Span> {
        self.expiries
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    pub fn of(budget: Option<u64>) -> Self {
        Self {
            budget,
            ..Self::default()
        }
    }
}
