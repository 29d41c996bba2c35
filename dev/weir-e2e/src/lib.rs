//! Runs real Envoy between a scripted upstream and plain clients, all on loopback.
//!
//! This is test equipment: whatever goes wrong panics with the cause.

mod client;
mod envoy;
pub mod jobs;
mod ledger;
pub mod ledger_client;
mod operator;
mod patience;
mod plan;
mod process;
mod proxy;
mod reply;
mod run;
mod shop;
pub mod tools;
mod upstream;
mod valkey;

pub use client::{Call, Connection};
pub use envoy::{Envoy, Launch};
pub use ledger::Ledger;
pub use operator::Operator;
pub use patience::{PATIENCE, eventually, patiently};
pub use plan::Plan;
pub use process::Process;
pub use proxy::{Proxy, Workers};
pub use reply::{OpenReply, Reply};
pub use run::Run;
pub use shop::{Shop, StoreKind};
pub use upstream::{Gate, Script, Seen, Upstream};
pub use valkey::Valkey;
