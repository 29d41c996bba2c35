//! Telling retries from new demand: by the mark that a client puts on them, or else by their
//! likeness to a request that was refused lately.

use crate::budget::RETRY_MEMORY;
use crate::request::{Headers, parse};
use crate::shared::{EntryId, Shared};
use crate::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    Unmarked,
    First,
    Retry,
}

impl Attempt {
    pub fn of(request: &impl Headers, is_grpc: bool) -> Self {
        // gRPC marks only retries; and its calls differ in their bodies, which are not read.
        let mut attempt = if is_grpc { Self::First } else { Self::Unmarked };
        for (name, value) in request.headers() {
            let earlier_attempts = match name {
                b"x-stainless-retry-count" | b"grpc-previous-rpc-attempts" => parse::<u64>(value),
                b"amz-sdk-request" => {
                    let mut parts = value.split(|&byte| byte == b';');
                    let number = parts.find_map(|part| part.trim_ascii().strip_prefix(b"attempt="));
                    number
                        .and_then(parse::<u64>)
                        .map(|number| number.saturating_sub(1))
                }
                // A proxy's first attempt may be its own caller's retry, so it marks nothing.
                b"x-envoy-attempt-count" => parse::<u64>(value).filter(|&number| number > 1),
                _ => None,
            };
            match earlier_attempts {
                Some(0) => attempt = Self::First,
                Some(_) => return Self::Retry,
                None => {}
            }
        }
        attempt
    }
}

const PAGES: u64 = 8192;
const RECORDS_PER_PAGE: usize = 32;

/// The fingerprints of refused requests. A retry may reach any worker, so they are shared. A write
/// clears its page of records that have expired, and of the oldest if it is still full.
pub(super) struct RefusedRequests {
    shared: Shared,
    first_page: EntryId,
}

/// Identical requests share one record.
#[derive(Clone, Copy)]
struct Record {
    tag: u32,
    count: u32,
    /// The earliest time that any of them was told.
    told: Instant,
}

impl Record {
    fn decode(bytes: &[u8; 16]) -> Self {
        let bits = u128::from_le_bytes(*bytes);
        Self {
            tag: bits as u32,
            count: (bits >> 32) as u32,
            told: Instant((bits >> 64) as u64),
        }
    }

    fn encode(self) -> [u8; 16] {
        (u128::from(self.tag) | u128::from(self.count) << 32 | u128::from(self.told.0) << 64)
            .to_le_bytes()
    }
}

impl RefusedRequests {
    pub fn new(shared: Shared, policy_name: &str) -> Self {
        Self {
            shared,
            first_page: EntryId::named(["refused", policy_name]),
        }
    }

    pub fn add(&self, fingerprint: u64, told: Instant, now: Instant) {
        self.change(fingerprint, now, |known| {
            let count = known.map_or(1, |record| record.count.saturating_add(1));
            Some((count, known.map_or(told, |record| record.told.min(told))))
        });
    }

    /// If such a request was refused, forgets it once, and returns the time that it was told.
    pub fn take(&self, fingerprint: u64, now: Instant) -> Option<Instant> {
        let less_one = |record: Record| (record.count.saturating_sub(1), record.told);
        self.change(fingerprint, now, |known| known.map(less_one))
            .map(|record| record.told)
    }

    /// Returns the record as it was. `change` gives its new count and time, or `None` to leave it.
    fn change(
        &self,
        fingerprint: u64,
        now: Instant,
        change: impl Fn(Option<Record>) -> Option<(u32, Instant)>,
    ) -> Option<Record> {
        let tag = (fingerprint >> 32) as u32;
        self.shared
            .update_bytes(EntryId(self.first_page.0 ^ (fingerprint % PAGES)), |page| {
                let records = page.as_chunks().0.iter().map(Record::decode);
                let live = records.filter(|record| now - record.told < RETRY_MEMORY);
                let known = live.clone().find(|record| record.tag == tag);
                let Some((count, told)) = change(known) else {
                    return (known, false);
                };
                let own = (count > 0).then_some(Record { tag, count, told });
                let kept = live.filter(|record| record.tag != tag).chain(own);
                let kept: Vec<_> = kept.map(Record::encode).collect();
                page.clear();
                page.extend(kept[kept.len().saturating_sub(RECORDS_PER_PAGE)..].as_flattened());
                (known, true)
            })
    }
}
