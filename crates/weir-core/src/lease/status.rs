//! What a proxy's workers know together of the fleet.

use serde::{Deserialize, Serialize};

use crate::shared::EntryId;
use crate::time::Instant;
use crate::wire::Membership;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FleetStatus {
    /// Chosen at random by the first worker; a proxy that restarts is a new one.
    pub proxy: Option<u64>,
    pub membership: Membership,
    /// Whether the last call that any worker made has failed.
    pub is_unreachable: bool,
    pub next_hello: Instant,
    /// Leases that a retired configuration has handed off: each is a budget, a key and a rule.
    pub handed_off: Vec<(u64, u64, u32)>,
}

impl FleetStatus {
    pub fn entry(policy_name: &str) -> EntryId {
        EntryId::named(["fleet", policy_name])
    }
}
