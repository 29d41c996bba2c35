//! A call is a list of items, and its reply a list of answers in the same order.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::messages::{
    Annotations, Ask, BlockPage, Grant, Hello, Membership, RecordId, is_sound_kind,
};
use crate::digest::hash_names;

pub const PATH: &str = "/v1/leases";
pub const MAX_ITEMS: usize = 512;
pub const MAX_BODY: usize = 1024 * 1024;
/// The first byte of every call and reply.
pub const VERSION: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    UnknownVersion(u8),
    Malformed,
    TooManyItems,
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::UnknownVersion(version) => {
                write!(
                    f,
                    "its format is version {version}, and this release reads version {VERSION}"
                )
            }
            Self::Malformed => f.write_str("it is not in the ledger's format"),
            Self::TooManyItems => write!(f, "it has more than {MAX_ITEMS} items"),
        }
    }
}

impl std::error::Error for Error {}

/// One request of a proxy's, about one record. Applying it twice does no harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Item {
    Ask(Ask),
    Hello(Hello),
    AnnotatedAsk(Ask, Box<Annotations>),
    Catalog(Box<Catalog>),
    /// Asks for the version of each page of a policy's blocks.
    BlockVersions(u64),
    /// `version` is only handed back, as the least that the page can be.
    BlockPage {
        policy: u64,
        page: u8,
        version: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Grant(Grant),
    Fleet(Membership),
    /// The item's record cannot be read or reached. Its key alone goes by `on_failure` for a second.
    Unavailable,
    /// The answer to a catalog.
    Stored,
    /// Empty if nobody has ever been blocked.
    BlockVersions(Vec<u64>),
    BlockPage(BlockPage),
}

pub fn policy_id(name: &str) -> u64 {
    hash_names(0, [name])
}

impl Answer {
    /// The answer to a hello.
    pub fn fleet(&self) -> Option<Membership> {
        match self {
            Self::Fleet(membership) => Some(*membership),
            _ => None,
        }
    }
}

impl Item {
    pub fn record(&self) -> RecordId {
        match self {
            Self::Ask(ask) | Self::AnnotatedAsk(ask, _) => ask.record,
            Self::Hello(hello) => RecordId::members(policy_id(&hello.policy)),
            Self::Catalog(catalog) => RecordId::catalog(policy_id(&catalog.policy)),
            Self::BlockVersions(policy) => RecordId::block_versions(*policy),
            Self::BlockPage { policy, page, .. } => RecordId::block_page(*policy, *page),
        }
    }

    /// The name of the policy, if this is a hello.
    pub fn policy(&self) -> Option<&str> {
        match self {
            Self::Hello(hello) => Some(&hello.policy),
            _ => None,
        }
    }
}

pub fn decode(body: &[u8]) -> Result<Vec<Item>, Error> {
    let items: Vec<Item> = read(body)?;
    if items.len() > MAX_ITEMS {
        return Err(Error::TooManyItems);
    }
    let is_sound = |item: &Item| match item {
        Item::Ask(ask) => ask.is_sound(),
        Item::AnnotatedAsk(ask, annotations) => ask.is_sound() && annotations.is_sound(),
        Item::Hello(hello) => hello.is_sound(),
        Item::Catalog(catalog) => {
            let mut limits = catalog.limits.iter();
            limits.all(|limit| limit.budget.is_none() || is_sound_kind(limit.kind))
        }
        Item::BlockVersions(_) | Item::BlockPage { .. } => true,
    };
    items
        .iter()
        .all(is_sound)
        .then_some(items)
        .ok_or(Error::Malformed)
}

pub fn decode_answers(body: &[u8]) -> Result<Vec<Answer>, Error> {
    read(body)
}

/// The body of a call, or of its reply.
pub fn encode(list: &[impl Serialize]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.push(VERSION);
    postcard::to_extend(list, bytes).unwrap_or_default()
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => postcard::from_bytes(rest).map_err(|_| Error::Malformed),
        Some((&version, _)) => Err(Error::UnknownVersion(version)),
        None => Err(Error::Malformed),
    }
}
