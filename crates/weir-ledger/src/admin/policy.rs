//! What the store holds of one policy besides its budgets.

use futures_util::future::try_join_all;
use weir_core::wire::{BLOCK_PAGES, RecordId, policy_id};
use weir_ledger_core::{Block, StoredCatalog};
use weir_policy::Span;

use super::api::Problem;
use super::problem::Result;
use crate::committer::CommitQueue;

pub struct StoredPolicy {
    pub queue: CommitQueue,
    pub id: u64,
    pub catalog: StoredCatalog,
    /// The store's time when it was read.
    pub now: Span,
}

impl StoredPolicy {
    pub async fn read(queue: CommitQueue, name: &str) -> Result<Self> {
        let id = policy_id(name);
        let read = queue.edit(RecordId::catalog(id), |draft| {
            (draft.catalog(), draft.now())
        });
        let (catalog, now) = read.await?;
        let catalog = catalog?.ok_or_else(|| {
            Problem::new(
                404,
                format!("no proxy has run a policy named {name:?} with this ledger's store"),
            )
        })?;
        Ok(Self {
            queue,
            id,
            catalog,
            now,
        })
    }

    async fn page(&self, page: u8) -> Result<Vec<Block>> {
        let record = RecordId::block_page(self.id, page);
        Ok(self.queue.edit(record, |draft| draft.blocks()).await??)
    }

    pub async fn block(&self, id: u64) -> Result<Option<Block>> {
        let blocks = self.page(Block::page(id)).await?;
        Ok(blocks.into_iter().find(|block| block.id == id))
    }

    pub async fn blocks(&self) -> Result<Vec<Block>> {
        let pages = (0..BLOCK_PAGES as u8).map(|page| self.page(page));
        Ok(try_join_all(pages).await?.concat())
    }
}
