//! What a proxy's workers know together of the fleet.

use serde::{Deserialize, Serialize};

use crate::ledger::Membership;
use crate::store::EntryId;
use crate::time::Instant;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Link {
    /// Chosen at random by the first worker; a proxy that restarts is a new one.
    pub proxy: Option<u64>,
    pub membership: Membership,
    /// Whether the last call that any worker made has failed.
    pub is_cut_off: bool,
    pub next_hello: Instant,
    /// Leases that a retired configuration was minding: each is a budget, a key and a rule.
    pub orphans: Vec<(u64, u64, u32)>,
}

impl Link {
    pub fn entry(policy_name: &str) -> EntryId {
        EntryId::named(["link", policy_name])
    }
}
