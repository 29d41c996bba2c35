//! The leases that are out on one budget, with running sums, so that answering one proxy does not
//! mean looking at every other.

use serde::{Deserialize, Serialize, Serializer};
use weir_core::Instant;
use weir_core::wire::LeaseTotals;
use weir_policy::Amount;

use crate::histogram::Histogram;

const MOST_LEASES: usize = 10_000;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Lease {
    #[serde(with = "postcard::fixint::le")]
    pub id: u64,
    /// `granted` when this row began; what was before is settled.
    pub start: Amount,
    pub granted: Amount,
    pub totals: LeaseTotals,
    /// For permits, how many the proxy would like. For quota, the cost that it was last denied, if any.
    pub demand: Amount,
    pub expires: Instant,
}

impl Lease {
    pub fn outstanding(&self) -> Amount {
        self.granted - self.totals.consumed
    }
}

/// Stored as its rows alone.
#[derive(Default, Deserialize)]
#[serde(from = "Vec<Lease>")]
pub(crate) struct Leases {
    /// In order of `id`, here and as stored.
    rows: Vec<Lease>,
    sums: Sums,
}

#[derive(Default)]
struct Sums {
    /// Wide, since a sum that had saturated could not be taken from.
    outstanding: u128,
    /// Those above zero.
    demands: Histogram,
}

impl Sums {
    fn add(&mut self, lease: &Lease) {
        self.outstanding += u128::from(lease.outstanding().0);
        if lease.demand > Amount::ZERO {
            self.demands.add(lease.demand.0);
        }
    }

    fn remove(&mut self, lease: &Lease) {
        self.outstanding -= u128::from(lease.outstanding().0);
        self.demands.remove(lease.demand.0);
    }
}

impl Leases {
    /// Leaves a lease out of the sums, which are then of its rivals, until it is [put](Self::put) back.
    pub fn lift(&mut self, id: u64) -> Option<Lease> {
        let lease = self.rows[self.place(id).ok()?];
        self.sums.remove(&lease);
        Some(lease)
    }

    /// Returns how many others there are, or `None` if it is new and there is no room.
    pub fn put(&mut self, lease: Lease) -> Option<u32> {
        match self.place(lease.id) {
            Ok(place) => self.rows[place] = lease,
            Err(_) if self.rows.len() >= MOST_LEASES => return None,
            Err(place) => self.rows.insert(place, lease),
        }
        self.sums.add(&lease);
        Some(self.rows.len() as u32 - 1)
    }

    /// Takes out those that have expired, earliest first.
    pub fn take_expired(&mut self, now: Instant) -> Vec<Lease> {
        let mut expired = Vec::from_iter(self.rows.extract_if(.., |lease| lease.expires <= now));
        expired.iter().for_each(|lease| self.sums.remove(lease));
        expired.sort_unstable_by_key(|lease| lease.expires);
        expired
    }

    pub fn outstanding(&self) -> Amount {
        Amount(self.sums.outstanding.try_into().unwrap_or(u64::MAX))
    }

    /// Each demand above zero, and how many leases have it.
    pub fn demands(&self) -> impl ExactSizeIterator<Item = (Amount, u64)> {
        let counts = self.sums.demands.counts().iter();
        counts.map(|&(demand, count)| (Amount(demand), count))
    }

    pub fn last_expiry(&self) -> Option<Instant> {
        self.rows.iter().map(|lease| lease.expires).max()
    }

    fn place(&self, id: u64) -> Result<usize, usize> {
        self.rows.binary_search_by_key(&id, |lease| lease.id)
    }
}

impl From<Vec<Lease>> for Leases {
    fn from(rows: Vec<Lease>) -> Self {
        let mut sums = Sums::default();
        rows.iter().for_each(|lease| sums.add(lease));
        Self { rows, sums }
    }
}

impl Serialize for Leases {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.rows.serialize(serializer)
    }
}
