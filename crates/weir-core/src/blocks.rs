//! The callers that an operator has blocked. The proxy's workers share the ledger's pages, and each
//! keeps its own copy to look callers up in.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use weir_policy::{Digest, KeyId, Match};

use crate::matching::Facts;
use crate::request::Request;
use crate::shared::{EntryId, Shared};
use crate::time::Instant;
use crate::wire::{BLOCK_PAGES, BlockPage, Catalog, block_id, hash_key_names};

type Versions = [u64; BLOCK_PAGES];

pub(crate) struct Blocks {
    shared: Shared,
    /// Holds the pages' versions; the pages follow it.
    entry: EntryId,
    versions: Versions,
    /// When each block ends.
    pages: Vec<FxHashMap<u64, Instant>>,
    count: usize,
    /// For each limit, the hash of each key's name, and of all of them together.
    key_names: Vec<(Vec<u64>, u64)>,
}

impl Blocks {
    pub fn new(shared: Shared, catalog: &Catalog) -> Self {
        let key_names = catalog.limits.iter().map(|limit| {
            let names = || limit.per.iter().map(|key| &*key.name);
            let each = names().map(|name| hash_key_names([name]));
            (each.collect(), hash_key_names(names()))
        });
        let mut blocks = Self {
            shared,
            entry: EntryId::named(["blocks", &catalog.policy]),
            versions: Versions::default(),
            pages: vec![FxHashMap::default(); BLOCK_PAGES],
            count: 0,
            key_names: key_names.collect(),
        };
        blocks.load();
        blocks
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn page_entry(&self, page: usize) -> EntryId {
        EntryId(self.entry.0.wrapping_add(1 + page as u64))
    }

    /// Takes in what any worker has fetched.
    pub fn load(&mut self) {
        let versions: Versions = self.shared.get(self.entry);
        for page in (0..BLOCK_PAGES).filter(|&page| versions[page] != self.versions[page]) {
            let blocks: Vec<(u64, Instant)> = self.shared.get(self.page_entry(page));
            self.pages[page] = blocks.into_iter().collect();
        }
        self.versions = versions;
        self.count = self.pages.iter().map(FxHashMap::len).sum();
    }

    /// The pages that differ from the ledger's, with their versions there.
    pub fn outdated(&self, current: &[u64]) -> impl Iterator<Item = (u8, u64)> {
        let current = current.iter().copied().chain(std::iter::repeat(0));
        let pages = (0..).zip(current.zip(&self.versions));
        pages.filter_map(|(page, (current, own))| (current != *own).then_some((page, current)))
    }

    pub fn store(&mut self, now: Instant, page: &BlockPage) {
        let number = usize::from(page.number) % BLOCK_PAGES;
        let end = |left: Option<_>| left.map_or(Instant::NEVER, |left| now + left);
        let blocks: Vec<_> = page.blocks.iter().map(|it| (it.0, end(it.1))).collect();
        let entry = self.page_entry(number);
        self.shared
            .update(entry, |stored: &mut Vec<_>| stored.clone_from(&blocks));
        self.shared.update(self.entry, |versions: &mut Versions| {
            versions[number] = page.version
        });
    }

    /// When the block on a limit's caller ends, if there is one.
    pub fn find(
        &self,
        now: Instant,
        (limit, per): (usize, &[KeyId]),
        scope: &[Match],
        facts: &Facts<'_, impl Request>,
    ) -> Option<Instant> {
        let (each, all) = &self.key_names[limit];
        let logged = |key: &_| Digest::Whole(facts.digest(*key, scope)).logged_bits();
        let digests: SmallVec<[u64; 4]> = per.iter().map(logged).collect();
        let singles = each.iter().zip(&digests);
        let singles = singles.map(|(name, digest)| block_id(*name, [*digest].into_iter()));
        let joint = (digests.len() > 1).then(|| block_id(*all, digests.iter().copied()));
        let ends = singles
            .chain(joint)
            .filter_map(|id| self.pages[(id % BLOCK_PAGES as u64) as usize].get(&id));
        ends.copied().max().filter(|end| *end > now)
    }
}
