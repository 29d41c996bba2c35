//! Records of version 1, which are read by spending again what they had counted.

use serde::Deserialize;
use weir_core::Instant;
use weir_policy::{Amount, Span};

use crate::record::Record;
use crate::terms::RecordTerms;

#[derive(Deserialize)]
struct Stored {
    usage: Option<Usage>,
    leases: Vec<Lease>,
}

#[derive(Deserialize)]
struct Lease {
    _id: [u8; 8],
    _start: Amount,
    granted: Amount,
    consumed: Amount,
    _spent: Amount,
    _refunded: Amount,
    _demand: Amount,
    expires: Instant,
}

#[derive(Deserialize)]
enum Usage {
    Bucket {
        level: Amount,
        _carry: u64,
        at: Instant,
        _drain: (u64, u64),
        _busy_for: Span,
        _load: f32,
    },
    Fixed {
        used: Amount,
        _ends_wall: Span,
        ends: Instant,
    },
    Sliding {
        latest: Option<Slice>,
        earlier: Vec<u8>,
        _spent_earlier: Amount,
    },
}

/// The time of its newest request, and what it spent.
type Slice = (Instant, Amount);

pub(crate) fn migrate(body: &[u8], terms: &RecordTerms, now: Instant) -> postcard::Result<Record> {
    let Stored { usage, leases } = postcard::from_bytes(body)?;
    let mut spendings = Vec::new();
    match usage {
        None => {}
        Some(Usage::Bucket { level, at, .. }) => spendings.push((at, level)),
        Some(Usage::Fixed { used, ends, .. }) => {
            spendings.push((Instant(ends.0.saturating_sub(1)), used))
        }
        Some(Usage::Sliding {
            latest, earlier, ..
        }) => {
            let mut rest = earlier.as_slice();
            while !rest.is_empty() {
                let slice: Slice;
                (slice, rest) = postcard::take_from_bytes(rest)?;
                spendings.push(slice);
            }
            spendings.extend(latest);
        }
    }
    // Its proxies did not always report what they spent, so a lease counted as used once it expired.
    if terms.quota.period > Span::ZERO {
        let last = |lease: &Lease| Instant(lease.expires.0.saturating_sub(1)).min(now);
        spendings.extend(
            leases
                .iter()
                .map(|lease| (last(lease), lease.granted - lease.consumed)),
        );
    }
    spendings.sort_unstable();
    let mut usage = None;
    for (at, cost) in spendings {
        terms.charge(&mut usage, cost, at);
    }
    Ok(Record::new(terms, usage))
}
