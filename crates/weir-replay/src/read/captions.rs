//! The rows of a table that are not requests: totals, units, a repeated heading or a footer.

use super::time;
use crate::format::{Row, same_name};

const TOTALS: [&str; 8] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "average",
    "summe",
    "gesamt",
];

/// `time` is the row's cell in the column of times.
pub fn is_caption(row: &Row, time: &[u8]) -> bool {
    // A footer may say when the table was made, but has no other cell.
    let has_time_of_day = || time::date_part(time).len() < time.len() && row.values().count() > 1;
    if time.first().is_some_and(u8::is_ascii_digit) || has_time_of_day() {
        return false;
    }
    let cells = Vec::from_iter(row.values().map(|(_, text)| text));
    match cells[..] {
        [] => false,
        [only] if row.names().len() > 1 && !only[0].is_ascii_digit() => true,
        _ => !cells.concat().iter().any(u8::is_ascii_digit) || cells.into_iter().any(is_total),
    }
}

fn is_total(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell);
    let words = text.split('(').next().unwrap_or_default();
    TOTALS.iter().any(|total| same_name(total, words))
}
