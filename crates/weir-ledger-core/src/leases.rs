//! The leases on one budget, with running sums, so that answering one proxy does not mean looking
//! at every other.
//!
//! A lease outlives its validity here. Its proxy may report late, or say again what it has said,
//! and only the row can tell what is new.

use serde::{Deserialize, Serialize, Serializer};
use weir_core::Instant;
use weir_core::wire::LeaseTotals;
use weir_policy::Amount;

use crate::histogram::Histogram;

const MOST_LEASES: usize = 10_000;
/// Of the rows that are no longer valid, how many are kept: with nothing unconfirmed, and with something.
const MOST_CLOSED: usize = 32;
const MOST_UNCONFIRMED: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Valid,
    /// What it had outstanding may have been spent, so the budget's usage includes that.
    Lapsed,
    /// Its fixed window has ended, and it holds nothing of the present one.
    Past,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    #[serde(with = "postcard::fixint::le")]
    pub id: u64,
    pub phase: Phase,
    pub window: u64,
    pub granted: Amount,
    pub totals: LeaseTotals,
    /// The part of a shadow's spending that was over the limit.
    pub excess: Amount,
    /// For permits, how many the proxy would like. For quota, the cost that it was last denied, if any.
    pub demand: Amount,
    pub expires: Instant,
    /// Whether its proxy knows what was counted, even if it missed the last reply.
    pub is_closed: bool,
}

impl Lease {
    pub fn outstanding(&self) -> Amount {
        self.granted - self.totals.consumed
    }

    /// Whether its proxy has yet to say what became of some of it.
    pub fn is_unconfirmed(&self) -> bool {
        self.outstanding() + self.totals.open() > Amount::ZERO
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

/// Wide, since a sum that had saturated could not be taken from.
#[derive(Default)]
struct Sums {
    valid: i128,
    outstanding: i128,
    lapsed: i128,
    open: i128,
    /// Those above zero.
    demands: Histogram,
}

impl Sums {
    /// `sign` is 1 to add the lease, and -1 to take it out.
    fn count(&mut self, lease: &Lease, sign: i128) {
        let signed = |amount: Amount| sign * i128::from(amount.0);
        match lease.phase {
            Phase::Past => return,
            Phase::Lapsed => self.lapsed += signed(lease.outstanding()),
            Phase::Valid => {
                self.valid += sign;
                self.outstanding += signed(lease.outstanding());
                match lease.demand.0 {
                    0 => {}
                    demand if sign > 0 => self.demands.add(demand),
                    demand => self.demands.remove(demand),
                }
            }
        }
        self.open += signed(lease.totals.open());
    }
}

fn amount(sum: i128) -> Amount {
    Amount(sum.try_into().unwrap_or(u64::MAX))
}

impl Leases {
    /// Takes a lease out, so that the sums are of its rivals.
    pub fn take(&mut self, id: u64) -> Option<Lease> {
        let lease = self.rows.remove(self.place(id).ok()?);
        self.sums.count(&lease, -1);
        Some(lease)
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= MOST_LEASES
    }

    pub fn put(&mut self, lease: Lease) {
        let (Ok(place) | Err(place)) = self.place(lease.id);
        self.rows.insert(place, lease);
        self.sums.count(&lease, 1);
    }

    /// Returns the time and the outstanding quota of each that has just lapsed, earliest first.
    pub fn lapse(&mut self, now: Instant) -> Vec<(Instant, Amount)> {
        let mut lapsed = Vec::new();
        for lease in self
            .rows
            .iter_mut()
            .filter(|it| it.phase == Phase::Valid && it.expires <= now)
        {
            self.sums.count(lease, -1);
            lease.phase = Phase::Lapsed;
            self.sums.count(lease, 1);
            lapsed.push((lease.expires, lease.outstanding()));
        }
        lapsed.sort_unstable();
        lapsed
    }

    /// Gives up on what lapsed leases held.
    pub fn release_lapsed(&mut self) {
        for lease in self.rows.iter_mut().filter(|it| it.phase == Phase::Lapsed) {
            self.sums.count(lease, -1);
            (lease.totals.consumed, lease.totals.settled) = (lease.granted, lease.totals.reserved);
        }
    }

    pub fn end_window(&mut self) {
        self.rows
            .iter_mut()
            .for_each(|lease| lease.phase = Phase::Past);
        self.sums = Sums::default();
    }

    /// Forgets rows that have expired, when `kept_until` says so or there are too many.
    pub fn prune(&mut self, now: Instant, kept_until: impl Fn(&Lease) -> Instant) {
        let expired = |is_unconfirmed| {
            self.rows
                .iter()
                .filter(move |it| it.expires <= now && it.is_unconfirmed() == is_unconfirmed)
        };
        let newest_dropped =
            [(false, MOST_CLOSED), (true, MOST_UNCONFIRMED)].map(|(is_unconfirmed, most)| {
                let surplus = expired(is_unconfirmed).count().checked_sub(most + 1)?;
                let mut times: Vec<_> =
                    expired(is_unconfirmed).map(|lease| lease.expires).collect();
                Some(*times.select_nth_unstable(surplus).1)
            });
        self.rows.retain(|lease| {
            let is_surplus =
                Some(lease.expires) <= newest_dropped[usize::from(lease.is_unconfirmed())];
            let is_kept = lease.expires > now || (kept_until(lease) > now && !is_surplus);
            if !is_kept {
                self.sums.count(lease, -1);
            }
            is_kept
        });
    }

    /// Lent on valid leases. The budget's usage does not include it.
    pub fn outstanding(&self) -> Amount {
        amount(self.sums.outstanding)
    }

    /// Lent on lapsed leases. The budget's usage includes it.
    pub fn lapsed(&self) -> Amount {
        amount(self.sums.lapsed)
    }

    /// Reserved for requests in flight. The budget's usage includes it.
    pub fn open(&self) -> Amount {
        amount(self.sums.open)
    }

    pub fn valid(&self) -> u32 {
        self.sums.valid as u32
    }

    /// Each demand above zero, and how many leases have it.
    pub fn demands(&self) -> impl ExactSizeIterator<Item = (Amount, u64)> {
        let counts = self.sums.demands.counts().iter();
        counts.map(|&(demand, count)| (Amount(demand), count))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lease> {
        self.rows.iter()
    }

    fn place(&self, id: u64) -> Result<usize, usize> {
        self.rows.binary_search_by_key(&id, |lease| lease.id)
    }
}

impl From<Vec<Lease>> for Leases {
    fn from(rows: Vec<Lease>) -> Self {
        let mut sums = Sums::default();
        rows.iter().for_each(|lease| sums.count(lease, 1));
        Self { rows, sums }
    }
}

impl Serialize for Leases {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.rows.serialize(serializer)
    }
}
