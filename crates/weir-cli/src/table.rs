//! Figures in columns, for a terminal.

use std::fmt;

use comfy_table::{CellAlignment, presets};
use indicatif::HumanCount;

/// The first column holds names, and the rest are aligned to the right.
pub struct Table(comfy_table::Table);

impl Table {
    pub fn new(columns: &[&str]) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(columns);
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
            if column.index > 0 {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.0.add_row(cells);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.0.trim_fmt())
    }
}

/// Eighths of a block, one for each value, scaled to `most`. Zero is a space.
pub fn sparkline(values: impl Iterator<Item = u64>, most: u64) -> String {
    const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    values
        .map(|value| BLOCKS[(8 * value).div_ceil(most.max(1)).min(8) as usize])
        .collect()
}

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// With about three significant digits, and every whole one.
pub fn number(number: f64) -> String {
    if number >= 100.0 || number.fract() == 0.0 {
        return count(number.round() as u64);
    }
    format!("{number:.0$}", if number >= 10.0 { 1 } else { 2 })
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

pub fn marked_if_shadow(text: &str, shadow: bool) -> String {
    format!("{text}{}", if shadow { " (shadow)" } else { "" })
}
