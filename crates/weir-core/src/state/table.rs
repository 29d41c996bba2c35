//! Which page holds a key. Limits with the same `per` share a table, so that a caller's cells sit
//! on one page and cost one read and one swap together.

use super::page::Page;
use crate::store::{EntryId, Shared, Store};

const KEYS_PER_PAGE: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// A page of its own, for a budget that all callers share.
    Whole(EntryId),
    Keyed {
        table: EntryId,
        key: u64,
    },
}

/// A table has 2^depth pages. The depth only grows, when `max_keys` is raised, and a page at the
/// new depth starts with its cells from the old one, so that a reload keeps usage.
pub(crate) struct Layout {
    /// A bit for each depth that this policy has used.
    depths: u32,
    pub cells_per_budget: u32,
}

impl Layout {
    pub fn agree(shared: &mut Shared, policy_name: &str, max_keys: u32) -> Self {
        let wanted = max_keys.div_ceil(KEYS_PER_PAGE).next_power_of_two();
        let depths = shared.update(
            EntryId::named(["layout", policy_name]),
            |depths: &mut u32| {
                if wanted > *depths {
                    *depths |= wanted;
                }
                *depths
            },
        );
        let cells_per_budget = match depths.ilog2() {
            0 => max_keys.max(1),
            depth => {
                // Keys fall on pages unevenly. This far above the mean, no page fills before `max_keys`.
                let mean = f64::from(max_keys) / f64::from(1u32 << depth);
                (mean + 6.0 * libm::sqrt(mean)) as u32 + 2
            }
        };
        Self {
            depths,
            cells_per_budget,
        }
    }

    pub fn load(&self, store: &mut dyn Store, page: &mut Page, location: Location) {
        let (table, key) = match location {
            Location::Whole(entry) => {
                page.load(store, entry);
                return;
            }
            Location::Keyed { table, key } => (table, key),
        };
        let index = |key: u64, depth: u32| key & ((1 << depth) - 1);
        let entry = |depth: u32| EntryId(table.0 ^ (u64::from(depth) << 32) ^ index(key, depth));
        let depth = self.depths.ilog2();
        if page.load(store, entry(depth)) || self.depths.is_power_of_two() {
            return;
        }
        let mut earlier = (0..depth)
            .rev()
            .filter(|earlier| self.depths >> earlier & 1 == 1);
        earlier.any(|earlier| page.load(store, entry(earlier)));
        page.split_off(entry(depth), |cell| {
            index(cell.key, depth) == index(key, depth)
        });
    }
}
