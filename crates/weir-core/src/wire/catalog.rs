//! What the ledger must know of a policy to find a caller's budgets by name. Proxies publish it, so
//! that it is the policy that runs. The ledger stores these types, so a change needs a migration.

use serde::{Deserialize, Serialize};
use weir_policy::{Kind, Normalisation};

use super::messages::Label;
use crate::digest::hash_names;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub policy: String,
    pub digest_check: u32,
    pub limits: Vec<CatalogLimit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CatalogLimit {
    pub name: String,
    /// Names its records; `None` if each proxy counts it alone.
    pub budget: Option<u64>,
    pub is_shadow: bool,
    /// In order of name.
    pub per: Vec<CatalogKey>,
    pub kind: Kind,
    /// Whether some callers have other terms than `kind`.
    pub terms_vary: bool,
    /// The overrides that have budgets of their own, each with what turns a caller into its key.
    pub own_budgets: Vec<(String, u64)>,
}

impl CatalogLimit {
    /// What to call the caller of a record, outside the store. A key may have become secret since
    /// the label was stored, and then only the record's digest is given.
    pub fn caller(&self, key: u64, label: Option<&Label>) -> String {
        let shown = Label::bits(self.per.iter().map(|key| key.show));
        match label.filter(|label| label.shown & !shown == 0 && !label.caller.is_empty()) {
            Some(label) => label.caller.clone(),
            None if self.per.is_empty() => String::new(),
            None => format!("#{key:014x}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CatalogKey {
    pub name: String,
    pub show: bool,
    pub normalisation: Normalisation,
}

/// A policy's blocks are spread over this many records, so that one change moves little.
pub const BLOCK_PAGES: usize = 32;

/// Names a blocked caller by its keys, in order of name, and the logged digest of each value.
pub fn block_id(key_names: u64, logged_digests: impl Iterator<Item = u64>) -> u64 {
    logged_digests.fold(key_names, |id, digest| id.rotate_left(21) ^ digest)
}

/// The first argument of [`block_id`].
pub fn hash_key_names<'a>(names: impl IntoIterator<Item = &'a str>) -> u64 {
    hash_names(3, names)
}
