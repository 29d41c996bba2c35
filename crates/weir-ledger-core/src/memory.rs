//! A ledger and its store in one, for simulations.

use rustc_hash::FxHashMap;
use weir_core::wire::{Answer, Error, RecordId, decode, encode};
use weir_policy::Span;

use crate::draft::{Draft, Write, figures};
use crate::record::Figures;

#[derive(Default)]
pub struct MemoryLedger {
    records: FxHashMap<RecordId, (Span, Vec<u8>)>,
    sweep_at: usize,
    items: u64,
}

impl MemoryLedger {
    /// Answers the body of a proxy's call.
    pub fn handle(&mut self, body: &[u8], now: Span) -> Result<Vec<u8>, Error> {
        let mut answers = Vec::new();
        for item in decode(body)? {
            let answer = self.edit(item.record(), now, |draft| draft.apply(&item));
            answers.push(answer.unwrap_or(Answer::Unavailable));
            self.items += u64::from(item.record().is_budget() || item.policy().is_some());
        }
        if self.records.len() > self.sweep_at {
            self.records.retain(|_, stored| stored.0 > now);
            self.sweep_at = 2 * self.records.len();
        }
        Ok(encode(&answers))
    }

    pub fn edit<R>(
        &mut self,
        id: RecordId,
        now: Span,
        edit: impl FnOnce(&mut Draft<'_>) -> R,
    ) -> R {
        let stored = self.records.get(&id).filter(|stored| stored.0 > now);
        let mut draft = Draft::new(stored.map(|stored| stored.1.as_slice()), now);
        let result = edit(&mut draft);
        if let Some(Write { record, keep_for }) = draft.finish() {
            self.records.insert(id, (now + keep_for, record));
        }
        result
    }

    /// How each budget stands.
    pub fn figures(&self, now: Span) -> impl Iterator<Item = (RecordId, Figures)> {
        let budgets = self
            .records
            .iter()
            .filter(move |(id, stored)| id.is_budget() && stored.0 > now);
        budgets.filter_map(move |(id, stored)| Some((*id, figures(&stored.1, now).ok()?)))
    }

    /// The bytes of all its records.
    pub fn size(&self) -> usize {
        self.records.values().map(|stored| stored.1.len()).sum()
    }

    /// How many asks and hellos it has applied.
    pub fn items(&self) -> u64 {
        self.items
    }
}
