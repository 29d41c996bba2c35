//! The format of calls between a proxy and the ledger.

mod call;
mod catalog;
mod messages;

pub use self::call::{
    Answer, Error, Item, MAX_BODY, MAX_ITEMS, PATH, VERSION, decode, decode_answers, encode,
    policy_id,
};
pub use self::catalog::{BLOCK_PAGES, Catalog, CatalogKey, CatalogLimit, block_id, hash_key_names};
pub(crate) use self::messages::LARGEST_TOTAL;
pub use self::messages::{
    Annotations, Ask, BILLED_PERIOD, BlockPage, Grant, Hello, LONG_PERIOD, Label, LeaseTotals,
    Membership, Notify, QUOTA_LIFE, RecordId, WANT_SPAN,
};
