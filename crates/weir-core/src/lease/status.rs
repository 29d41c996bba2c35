//! What a proxy's workers know together of the fleet.

use serde::{Deserialize, Serialize};

use crate::kind::Env;
use crate::shared::EntryId;
use crate::time::Instant;
use crate::wire::Membership;
use crate::workers::WorkerId;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FleetStatus {
    /// Chosen at random by the first worker; a proxy that restarts is a new one.
    pub proxy: Option<u64>,
    pub membership: Membership,
    /// Whether the last call that any worker made has failed.
    pub is_unreachable: bool,
    /// Whether it failed because the proxy and the ledger have different formats.
    pub is_incompatible: bool,
    pub next_hello: Instant,
    /// How many leases each worker has yet to report or hand back.
    pub open_leases: Vec<(WorkerId, u32)>,
    /// Leases that a retired configuration has handed off: each is a budget, a key and a rule.
    pub handed_off: Vec<(u64, u64, u32)>,
}

impl FleetStatus {
    /// Replaces this worker's count.
    pub fn set_open_leases(&mut self, env: &Env<'_>, count: usize) {
        let own = env.worker();
        self.open_leases
            .retain(|other| other.0 != own && env.is_alive(other.0));
        self.open_leases
            .extend((count > 0).then_some((own, count as u32)));
    }

    pub fn count_open_leases(&self, env: &Env<'_>) -> u64 {
        let live = self.open_leases.iter().filter(|open| env.is_alive(open.0));
        live.fold(self.handed_off.len() as u64, |sum, open| {
            sum + u64::from(open.1)
        })
    }

    pub fn entry(policy_name: &str) -> EntryId {
        EntryId::named(["fleet", policy_name])
    }
}
