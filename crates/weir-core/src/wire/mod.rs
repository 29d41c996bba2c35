//! The format of calls between a proxy and the ledger.

mod call;
mod messages;

pub use self::call::{
    Answer, Error, Item, MAX_BODY, MAX_ITEMS, PATH, decode, decode_answers, encode,
};
pub(crate) use self::messages::LARGEST_TOTAL;
pub use self::messages::{
    Ask, BILLED_PERIOD, Grant, Hello, LONG_PERIOD, LeaseTotals, Membership, QUOTA_LIFE, RecordId,
    WANT_SPAN,
};
