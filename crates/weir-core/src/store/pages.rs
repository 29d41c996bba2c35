//! Cells encoded into shared data. Envoy cannot delete an entry, so cells live in a fixed number
//! of pages, and a full page makes room by eviction. Limits with the same `per` keep a caller's
//! cells on one page, so together they cost one read and one swap.

use std::ops::Range;

use super::page::{CellId, Page};
use super::transaction::{
    CellStore, Layout, LimitNames, NoRoom, Slot, Transaction, is_live, revive,
};
use crate::budget::Cell;
use crate::encoding::encode;
use crate::kind::Env;
use crate::shared::{EntryId, MAX_CONFLICTS, Shared, SharedData};

const KEYS_PER_PAGE: u32 = 16;

/// A cell, and where on its page it was.
struct Decoded {
    cell: Cell,
    was_at: Option<Range<usize>>,
}

pub struct Pages<D> {
    data: D,
    limits: Vec<LimitNames>,
    /// A group has 2^depth pages; this has a bit for each depth that the policy has used. The depth
    /// only grows, when `max_keys` is raised, and a page at the new depth starts with its cells
    /// from the old one, so that a reload keeps usage.
    depths: u32,
    cells_per_limit: u32,
    /// The transaction in hand: each page, with the indexes of its cells.
    pages: Vec<(Page, Range<usize>)>,
    cells: Vec<Decoded>,
    encoded: Vec<u8>,
}

impl<D: SharedData> Pages<D> {
    pub fn new(data: D) -> Self {
        Self {
            data,
            limits: Vec::new(),
            depths: 1,
            cells_per_limit: 0,
            pages: Vec::new(),
            cells: Vec::new(),
            encoded: Vec::new(),
        }
    }

    fn id(&self, slot: Slot<'_>) -> CellId {
        CellId {
            key: slot.key,
            limit: self.limits[slot.limit].identity as u32,
        }
    }

    fn on_one_page(&self, a: Slot<'_>, b: Slot<'_>) -> bool {
        a.key == b.key && a.key != 0 && self.limits[a.limit].group == self.limits[b.limit].group
    }

    fn load(&self, Slot { limit, key, .. }: Slot<'_>) -> Page {
        let LimitNames { identity, group } = self.limits[limit];
        if key == 0 {
            return Page::load(&self.data, EntryId(group.0 ^ identity));
        }
        let index = |key: u64, depth: u32| key & ((1 << depth) - 1);
        let entry = |depth: u32| EntryId(group.0 ^ (u64::from(depth) << 32) ^ index(key, depth));
        let depth = self.depths.ilog2();
        let page = Page::load(&self.data, entry(depth));
        if page.exists() || self.depths.is_power_of_two() {
            return page;
        }
        let earlier = (0..depth)
            .rev()
            .filter(|earlier| self.depths >> earlier & 1 == 1);
        let parent = earlier
            .map(|earlier| Page::load(&self.data, entry(earlier)))
            .find(Page::exists);
        let is_here = |cell: CellId| index(cell.key, depth) == index(key, depth);
        parent.unwrap_or(page).split_off(entry(depth), is_here)
    }

    fn decode(&self, page: &mut Page, env: &Env<'_>, slot: Slot<'_>) -> Decoded {
        let stored = page.find(self.id(slot), env.now);
        let live = stored
            .as_ref()
            .filter(|stored| is_live(stored.expiry, env.now));
        let cell = revive(
            live.and_then(|stored| postcard::from_bytes(stored.body).ok()),
            slot,
            env,
        );
        Decoded {
            cell,
            was_at: stored.map(|stored| stored.range()),
        }
    }

    /// Says whether it evicted another; `None` if there is no room.
    fn put(
        &mut self,
        page: &mut Page,
        env: &Env<'_>,
        slot: Slot<'_>,
        decoded: &Decoded,
    ) -> Option<bool> {
        let expiry = decoded.cell.expiry(slot.terms, env);
        let is_kept = is_live(expiry, env.now);
        encode(&decoded.cell, &mut self.encoded);
        let mut has_evicted = false;
        match decoded.was_at.clone() {
            Some(old) if is_kept && page.overwrite(old.clone(), expiry, &self.encoded) => {
                return Some(false);
            }
            Some(old) => page.remove(old),
            None if is_kept => has_evicted = self.make_room(page, env, slot)?,
            None => {}
        }
        if is_kept {
            page.push(self.id(slot), expiry, &self.encoded);
        }
        Some(has_evicted)
    }

    #[inline(never)]
    fn make_room(&self, page: &mut Page, env: &Env<'_>, slot: Slot<'_>) -> Option<bool> {
        let (limit, mut has_evicted) = (self.id(slot).limit, false);
        // More than one goes only after `max_keys` was lowered.
        for _ in self.cells_per_limit..=page.count_live(limit, env.now) {
            let others = page
                .cells()
                .filter(|other| other.id.limit == limit && is_live(other.expiry, env.now));
            let worths = others.filter_map(|other| {
                let cell =
                    postcard::from_bytes(other.body).unwrap_or_else(|_| Cell::unused(slot.terms));
                Some((cell.worth(slot.terms, env)?, other.range()))
            });
            let Some((_, least)) = worths.min_by(|a, b| a.0.total_cmp(&b.0)) else {
                return has_evicted.then_some(true);
            };
            page.remove(least);
            has_evicted = true;
        }
        Some(has_evicted)
    }
}

impl<D: SharedData + Clone> Pages<D> {
    /// Reads every page, and says whether all the cells allow the transaction.
    fn check<'a>(
        &mut self,
        env: &Env<'_>,
        transaction: &mut impl Transaction<'a>,
        pages: &mut Vec<(Page, Range<usize>)>,
        cells: &mut Vec<Decoded>,
    ) -> bool {
        let mut is_allowed = true;
        pages.clear();
        cells.clear();
        for index in 0..transaction.count() {
            let slot = transaction.slot(index);
            if index == 0 || !self.on_one_page(transaction.slot(index - 1), slot) {
                pages.push((self.load(slot), index..index));
            }
            if let Some((page, indexes)) = pages.last_mut() {
                indexes.end += 1;
                cells.push(self.decode(page, env, slot));
                is_allowed &= transaction.check(index, &cells[index].cell);
            }
        }
        is_allowed
    }

    /// Writes one page, checking it again after each conflict. False if it no longer allows the change.
    fn commit<'a>(
        &mut self,
        env: &Env<'_>,
        transaction: &mut impl Transaction<'a>,
        (page, indexes): &mut (Page, Range<usize>),
        cells: &mut [Decoded],
    ) -> Result<bool, NoRoom> {
        for _ in 0..MAX_CONFLICTS {
            for index in indexes.clone() {
                transaction.apply(index, &mut cells[index].cell);
                if self
                    .put(page, env, transaction.slot(index), &cells[index])
                    .ok_or(NoRoom(index))?
                {
                    transaction.note_eviction(index);
                }
            }
            if page.commit(&self.data, env.now) {
                return Ok(true);
            }
            *page = self.load(transaction.slot(indexes.start));
            for index in indexes.clone() {
                cells[index] = self.decode(page, env, transaction.slot(index));
                if !transaction.check(index, &cells[index].cell) {
                    return Ok(false);
                }
            }
        }
        Ok(false)
    }

    fn run<'a>(
        &mut self,
        env: &Env<'_>,
        transaction: &mut impl Transaction<'a>,
        pages: &mut Vec<(Page, Range<usize>)>,
        cells: &mut Vec<Decoded>,
    ) -> Result<bool, NoRoom> {
        // A second round follows a race that was lost, and nearly always declines.
        'rounds: for _ in 0..3 {
            if !self.check(env, transaction, pages, cells) {
                break;
            }
            for page in pages.iter_mut() {
                let committed = self.commit(env, transaction, page, cells);
                if !matches!(committed, Ok(true)) {
                    for index in 0..page.1.start {
                        self.update(env, transaction.slot(index), |cell| {
                            transaction.undo(index, cell)
                        });
                    }
                    committed?;
                    continue 'rounds;
                }
            }
            return Ok(true);
        }
        for (index, decoded) in cells.iter_mut().enumerate() {
            transaction.decline(index, &mut decoded.cell);
        }
        Ok(false)
    }
}

impl<D: SharedData + Clone> CellStore for Pages<D> {
    fn shared(&self) -> Shared {
        Shared::new(self.data.clone())
    }

    fn open(&mut self, layout: &Layout<'_>) {
        let wanted = layout.max_keys.div_ceil(KEYS_PER_PAGE).next_power_of_two();
        let entry = EntryId::named(["layout", layout.policy]);
        self.depths = self.shared().update(entry, |depths: &mut u32| {
            if wanted > *depths {
                *depths |= wanted;
            }
            *depths
        });
        self.cells_per_limit = match self.depths.ilog2() {
            0 => layout.max_keys.max(1),
            depth => {
                // Keys fall on pages unevenly. This far above the mean, no page fills before `max_keys`.
                let mean = f64::from(layout.max_keys) / f64::from(1u32 << depth);
                (mean + 6.0 * libm::sqrt(mean)) as u32 + 2
            }
        };
        self.limits.clone_from(&layout.limits);
    }

    fn transact<'a>(
        &mut self,
        env: &Env<'_>,
        transaction: &mut impl Transaction<'a>,
    ) -> Result<bool, NoRoom> {
        let (mut pages, mut cells) = (
            std::mem::take(&mut self.pages),
            std::mem::take(&mut self.cells),
        );
        let result = self.run(env, transaction, &mut pages, &mut cells);
        pages.clear();
        (self.pages, self.cells) = (pages, cells);
        result
    }

    fn update<R>(
        &mut self,
        env: &Env<'_>,
        slot: Slot<'_>,
        mut change: impl FnMut(&mut Cell) -> R,
    ) -> R {
        let mut conflicts = 0;
        loop {
            let mut page = self.load(slot);
            let mut decoded = self.decode(&mut page, env, slot);
            let result = change(&mut decoded.cell);
            self.put(&mut page, env, slot, &decoded);
            if page.commit(&self.data, env.now) || conflicts == MAX_CONFLICTS {
                return result;
            }
            conflicts += 1;
        }
    }

    fn read(&mut self, env: &Env<'_>, slot: Slot<'_>) -> Cell {
        self.decode(&mut self.load(slot), env, slot).cell
    }
}
