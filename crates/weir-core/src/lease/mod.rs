//! The proxy's side of a fleet. A fleet's budget is a lease from the ledger, which the proxy's
//! workers share like any other cell, and from which they decide without a round trip.

mod account;
mod attempts;
mod backlog;
mod batch;
mod client;
mod fallback;
mod member;
mod past;
mod permits;
mod quota;
mod status;
mod sync;
mod terms;
mod waiters;
mod watch;

pub(crate) use self::account::{Lease, Upkeep};
pub(crate) use self::attempts::AttemptLease;
pub(crate) use self::batch::{Target, Waiting};
pub(crate) use self::client::{LeasedLimit, Leases, LedgerClient};
pub(crate) use self::permits::PermitLease;
pub(crate) use self::quota::QuotaLease;
pub(crate) use self::status::FleetStatus;
pub(crate) use self::sync::Synchroniser;
pub(crate) use self::terms::LeaseTerms;
