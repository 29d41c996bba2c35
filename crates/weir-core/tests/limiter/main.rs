//! The limiter through its public interface, in virtual time.

mod budgets;
mod costs;
mod fleet;
mod fleet_counts;
mod fleet_rig;
mod fleet_week;
mod healthy;
mod keys;
mod ledger;
mod matches;
mod model;
mod outliers;
mod overload;
mod queues;
mod races;
mod rates;
mod recorded;
mod replies;
mod reports;
mod rig;
mod spreading;
mod state;
mod stores;
mod traffic;
mod workloads;
