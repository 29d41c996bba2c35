//! A policy's blocked callers, in pages. Proxies poll the pages' versions, and fetch those that differ.

use serde::{Deserialize, Serialize};
use weir_core::Instant;
use weir_core::wire::BLOCK_PAGES;
use weir_policy::Span;

use crate::idempotency::{AppliedKeys, IdempotencyKey, Outcome};

const MAX_PAGE: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    #[serde(with = "postcard::fixint::le")]
    pub id: u64,
    /// As logs name it.
    pub caller: String,
    /// Since the Unix epoch.
    pub ends: Option<Instant>,
}

impl Block {
    pub fn page(id: u64) -> u8 {
        (id % BLOCK_PAGES as u64) as u8
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Page {
    pub blocks: Vec<Block>,
    applied: AppliedKeys,
}

impl Page {
    pub fn advance(&mut self, now: Instant) {
        self.blocks
            .retain(|it| it.ends.is_none_or(|ends| ends > now));
        self.applied.prune(now);
    }

    /// Replaces the block that has this id, with nothing if `block` is `None`.
    pub fn set(
        &mut self,
        id: u64,
        block: Option<Block>,
        key: Option<IdempotencyKey>,
        now: Instant,
    ) -> Outcome {
        if let Some(outcome) = self.applied.find(key) {
            return outcome;
        }
        self.blocks.retain(|block| block.id != id);
        if block.is_some() && self.blocks.len() >= MAX_PAGE {
            return Outcome::Full;
        }
        self.blocks.extend(block);
        self.applied.add(key, now);
        Outcome::Applied
    }

    pub fn time_left(&self, now: Instant) -> Vec<(u64, Option<Span>)> {
        let left = |block: &Block| (block.id, block.ends.map(|ends| ends - now));
        self.blocks.iter().map(left).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Versions(pub Vec<u64>);

impl Versions {
    /// Times serve as versions, so that none is used twice even if the store is emptied.
    pub fn raise(&mut self, page: u8, now: Instant) {
        self.0.resize(BLOCK_PAGES, 0);
        let version = &mut self.0[usize::from(page) % BLOCK_PAGES];
        *version = now.0.max(version.saturating_add(1));
    }
}
