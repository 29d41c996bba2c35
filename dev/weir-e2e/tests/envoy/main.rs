//! The built filter in real Envoy with four workers. One binary, since linking is slow.
//!
//! A busy machine must not fail these tests: budgets refill over hours, a slow request is one held
//! at a gate, and a bound on a rate uses the time that really passed.

mod accounts;
mod addresses;
mod backups;
mod bodies;
mod budgets;
mod bulkheads;
mod costs;
mod deadlines;
mod examples;
mod fleet;
mod fleet_counts;
mod hazards;
mod identity;
mod jobs;
mod keys;
mod ledger;
mod ledger_tls;
mod llm;
mod lockouts;
mod memory;
mod mesh_exports;
mod meshes;
mod migrating;
mod monitoring;
mod native;
mod observing;
mod plans;
mod protocols;
mod queues;
mod rates;
mod recorded;
mod refusals;
mod release;
mod reloads;
mod replies;
mod retries;
mod run;
mod scanning;
mod server_logs;
mod setups;
mod stopping;
mod support;
mod tutorial;
mod upgrading;
mod uploads;
mod upstream_health;
