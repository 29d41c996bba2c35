//! Results as Markdown, and the statistics that go into them.

pub struct Table {
    title: String,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Says what is being measured, since the table itself comes only at the end.
    pub fn new(title: &str, columns: &[&str]) -> Self {
        eprintln!("Measuring: {title}");
        Self {
            title: title.into(),
            rows: vec![columns.iter().map(ToString::to_string).collect()],
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// The first column holds names and the rest hold figures.
    pub fn print(self) {
        let width = |column: usize| {
            self.rows
                .iter()
                .map(|row| row[column].chars().count())
                .max()
        };
        let widths: Vec<_> = (0..self.rows[0].len()).filter_map(width).collect();
        println!("\n### {}\n", self.title);
        for (index, row) in self.rows.iter().enumerate() {
            print!("| {:1$} |", row[0], widths[0]);
            for (cell, width) in row.iter().zip(&widths).skip(1) {
                print!(" {cell:>width$} |");
            }
            if index == 0 {
                print!("\n|-{}-|", "-".repeat(widths[0]));
                widths[1..]
                    .iter()
                    .for_each(|width| print!("-{}:|", "-".repeat(*width)));
            }
            println!();
        }
        println!();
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
