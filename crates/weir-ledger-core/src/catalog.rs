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
        // A key that has become secret is secret in what former limits stored, too.
        let secret = catalog.limits.iter().flat_map(|it| &it.per);
        for secret in secret.filter(|key| !key.show) {
            let keys = self.former.iter_mut().flat_map(|it| &mut it.per);
            keys.for_each(|key| key.show &= key.name != secret.name);
        }
    }

    /// The limit whose records have this `budget`.
    pub fn limit(&self, budget: u64) -> Option<&CatalogLimit> {
        let mut all = self.current.limits.iter().chain(&self.former);
        all.find(|limit| limit.budget == Some(budget))
    }
}
