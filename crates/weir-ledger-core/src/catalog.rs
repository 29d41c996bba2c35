//! A policy as its proxies last described it, and the limits that it had before, whose closed periods
//! can still be exported.

use serde::{Deserialize, Serialize};
use weir_core::wire::{Catalog, CatalogLimit};
use weir_policy::Kind;

const MAX_FORMER: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredCatalog {
    pub current: Catalog,
    /// Newest first.
    pub former: Vec<CatalogLimit>,
}

impl StoredCatalog {
    pub(crate) fn replace(&mut self, catalog: &Catalog) {
        let earlier = std::mem::replace(&mut self.current, catalog.clone()).limits;
        let is_gone = |limit: &CatalogLimit| {
            matches!(limit.kind, Kind::FixedWindow { .. })
                && limit.budget.is_some()
                && catalog.limits.iter().all(|it| it.budget != limit.budget)
        };
        let former = earlier.into_iter().chain(std::mem::take(&mut self.former));
        self.former = former.filter(is_gone).take(MAX_FORMER).collect();
    }
}
