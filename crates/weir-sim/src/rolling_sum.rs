//! A sum over the recent past, in constant memory.

use weir_policy::Span;

const SLOTS: u64 = 100;

/// The past is forgotten a hundredth of the window at a time.
#[derive(Clone, Debug)]
pub(crate) struct RollingSum {
    slot_length: u64,
    newest: u64,
    slots: [f64; SLOTS as usize],
    total: f64,
}

impl RollingSum {
    pub fn over(window: Span) -> Self {
        let slot_length = (window.0 / SLOTS).max(1);
        Self {
            slot_length,
            newest: 0,
            slots: [0.0; _],
            total: 0.0,
        }
    }

    pub fn add(&mut self, now: Span, amount: f64) {
        self.advance(now);
        self.slots[(self.newest % SLOTS) as usize] += amount;
        self.total += amount;
    }

    pub fn total(&mut self, now: Span) -> f64 {
        self.advance(now);
        self.total
    }

    fn advance(&mut self, now: Span) {
        let current = now.0 / self.slot_length;
        if current > self.newest {
            for slot in (self.newest..current).take(SLOTS as usize) {
                self.slots[((slot + 1) % SLOTS) as usize] = 0.0;
            }
            (self.newest, self.total) = (current, self.slots.iter().sum());
        }
    }
}
