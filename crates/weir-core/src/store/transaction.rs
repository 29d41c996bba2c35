//! What the core asks of a store.

use crate::budget::{BudgetTerms, Cell};
use crate::kind::Env;
use crate::shared::{EntryId, Shared};
use crate::time::Instant;

/// The limits whose cells a store is to keep.
pub struct Layout<'a> {
    pub(crate) policy: &'a str,
    pub(crate) max_keys: u32,
    pub(crate) limits: Vec<LimitNames>,
}

#[derive(Clone, Copy)]
pub(crate) struct LimitNames {
    /// A reload keeps the cells of a limit whose identity is unchanged.
    pub identity: u64,
    /// The same for limits with the same `per`, whose cells are used together.
    pub group: EntryId,
}

/// Names a cell, and gives the terms to read it under.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub(crate) limit: usize,
    /// Zero for the cell that all of a limit's callers share, which always has room.
    pub(crate) key: u64,
    pub(crate) terms: &'a BudgetTerms,
}

/// A change to several cells, of different limits: all of it happens, or none.
pub trait Transaction<'a> {
    fn count(&self) -> usize;

    fn slot(&self, index: usize) -> Slot<'a>;

    /// Says whether the cell allows the change. After a conflict it is asked again.
    fn check(&mut self, index: usize, cell: &Cell) -> bool;

    /// Follows for each cell if all allow it.
    fn apply(&mut self, index: usize, cell: &mut Cell);

    /// Follows for each cell otherwise.
    fn decline(&mut self, index: usize, cell: &mut Cell);

    /// Takes back `apply`, in a store that cannot write all the cells at once.
    fn undo(&mut self, index: usize, cell: &mut Cell);

    /// Another cell was forgotten to make room for this one.
    fn note_eviction(&mut self, index: usize);
}

/// This cell is new, and every cell that it might replace must be kept. Nothing was changed.
pub struct NoRoom(pub(crate) usize);

/// One worker's access to its proxy's cells. Every cell that it hands out is up to date.
pub trait CellStore {
    /// For all else that the workers share.
    fn shared(&self) -> Shared;

    /// Comes before any use of cells.
    fn open(&mut self, layout: &Layout<'_>);

    /// Says whether the transaction was applied.
    fn transact<'a>(
        &mut self,
        env: &Env<'_>,
        transaction: &mut impl Transaction<'a>,
    ) -> Result<bool, NoRoom>;

    /// Changes one cell; after a conflict, again. If there is no room for it, the change is lost.
    fn update<R>(&mut self, env: &Env<'_>, slot: Slot<'_>, change: impl FnMut(&mut Cell) -> R)
    -> R;

    fn read(&mut self, env: &Env<'_>, slot: Slot<'_>) -> Cell;
}

/// Whether a cell of this [expiry](Cell::expiry) still says anything.
#[inline]
pub(super) fn is_live(expiry: u32, now: Instant) -> bool {
    u64::from(expiry) * 1_000_000 > now.0
}

/// A stored cell, or else an unused one, brought up to date.
pub(super) fn revive(stored: Option<Cell>, slot: Slot<'_>, env: &Env<'_>) -> Cell {
    let mut cell = stored.unwrap_or_else(|| Cell::unused(slot.terms));
    cell.advance(slot.terms, env);
    cell
}
