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
            let stored = self
                .records
                .get(&item.record())
                .filter(|stored| stored.0 > now);
            let mut draft = Draft::new(stored.map(|stored| stored.1.as_slice()), now);
            answers.push(draft.apply(&item).unwrap_or(Answer::Unavailable));
            if let Some(Write { record, keep_for }) = draft.finish() {
                self.records.insert(item.record(), (now + keep_for, record));
            }
            self.items += 1;
        }
        if self.records.len() > self.sweep_at {
            self.records.retain(|_, stored| stored.0 > now);
            self.sweep_at = 2 * self.records.len();
        }
        Ok(encode(&answers))
    }

    /// How each budget stands.
    pub fn figures(&self, now: Span) -> impl Iterator<Item = (RecordId, Figures)> {
        let budgets = self
            .records
            .iter()
            .filter(move |(id, stored)| id.budget != 0 && stored.0 > now);
        budgets.filter_map(move |(id, stored)| Some((*id, figures(&stored.1, now).ok()?)))
    }

    /// How many items it has applied.
    pub fn items(&self) -> u64 {
        self.items
    }
}
