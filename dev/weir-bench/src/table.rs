//! Results as Markdown, and the statistics that go into them.

use comfy_table::{CellAlignment, presets};

pub struct Table {
    title: String,
    table: comfy_table::Table,
}

impl Table {
    /// Says what is being measured, since the table itself comes only at the end.
    pub fn new(title: &str, columns: &[&str]) -> Self {
        eprintln!("Measuring: {title}");
        let mut table = comfy_table::Table::new();
        table
            .load_style(presets::ASCII_MARKDOWN)
            .set_header(columns);
        // The first column holds names and the rest hold figures.
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        Self {
            title: title.into(),
            table,
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.table.add_row(cells);
    }

    pub fn print(self) {
        println!("\n### {}\n\n{}\n", self.title, self.table);
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// By nearest rank; NaN if there are no values.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values
        .get(rank.saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

pub fn percent(part: usize, whole: usize) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole as f64)
}
