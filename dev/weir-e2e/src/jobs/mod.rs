//! Proxies and ledgers that defer, and the two trials that tests and benchmarks both run on them.

mod backlog;
mod kills;
mod rig;

pub use backlog::{Backlog, backlog};
pub use kills::{Kills, kills};
pub use rig::{JOB_KEY, JobRig, POLICY, STATE};
