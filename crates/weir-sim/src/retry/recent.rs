//! A sum over the recent past, in constant memory.

use weir_policy::Span;

const SLOTS: u64 = 10;

#[derive(Clone, Debug)]
pub(super) struct Recent {
    slot_length: u64,
    newest: u64,
    slots: [f64; SLOTS as usize],
}

impl Recent {
    pub fn over(window: Span) -> Self {
        Self {
            slot_length: window.0 / SLOTS,
            newest: 0,
            slots: Default::default(),
        }
    }

    pub fn add(&mut self, now: Span, amount: f64) {
        self.advance(now);
        self.slots[(self.newest % SLOTS) as usize] += amount;
    }

    pub fn total(&mut self, now: Span) -> f64 {
        self.advance(now);
        self.slots.iter().sum()
    }

    fn advance(&mut self, now: Span) {
        let current = now.0 / self.slot_length;
        for slot in (self.newest..current).take(SLOTS as usize) {
            self.slots[((slot + 1) % SLOTS) as usize] = 0.0;
        }
        self.newest = self.newest.max(current);
    }
}
