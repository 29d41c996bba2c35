//! A soak's table of what held.

use crate::table::{Table, median};

/// How much more the last quarter of a run may hold than the third.
const LEVEL: f64 = 1.02;

pub struct Checks {
    table: Table,
    all_hold: bool,
}

impl Checks {
    pub fn new(title: &str) -> Self {
        Self {
            table: Table::new(title, &["Check", "Measured", "Verdict"]),
            all_hold: true,
        }
    }

    pub fn add(&mut self, name: &str, measured: String, holds: bool) {
        self.all_hold &= holds;
        let verdict = if holds { "ok" } else { "FAILED" };
        self.table.row([name.into(), measured, verdict.into()]);
    }

    /// `bytes` are evenly spaced samples.
    pub fn add_memory(&mut self, name: &str, bytes: &[f64]) {
        let quarter = |n: usize| &bytes[n * bytes.len() / 4..(n + 1) * bytes.len() / 4];
        let quarters = [0, 1, 2, 3].map(|n| median(quarter(n).to_vec()) / 1e6);
        let measured = quarters
            .map(|megabytes| format!("{megabytes:.1}"))
            .join(", ");
        let name = format!("{name} by quarter, in MB");
        self.add(&name, measured, quarters[3] <= quarters[2] * LEVEL);
    }

    /// Returns whether every check held.
    pub fn print(self) -> bool {
        self.table.print();
        self.all_hold
    }
}
