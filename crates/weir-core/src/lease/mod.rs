//! The proxy's side of a fleet. A fleet's budget is a lease from the ledger, which the proxy's
//! workers share like any other cell, and from which they decide without a round trip.

mod account;
mod batch;
mod client;
mod permits;
mod quota;
mod status;
mod watch;

pub(crate) use self::account::{Lease, LeaseTerms, Upkeep};
pub(crate) use self::batch::{Target, Waiting};
pub(crate) use self::client::{Leases, LedgerClient};
pub(crate) use self::permits::PermitLease;
pub(crate) use self::quota::QuotaLease;
pub(crate) use self::status::FleetStatus;
