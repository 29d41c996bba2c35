//! The ledger's answers, for a terminal.

use serde_json::Number;
use weir_ledger::admin::api::{BlockRow, Row};

use crate::table::{self, Table};

pub fn usage(rows: &[Row]) -> String {
    let mut table = Table::new(&[
        "caller",
        "limit",
        "used",
        "held",
        "remaining",
        "granted",
        "resets",
    ]);
    let number = |it: &Number| it.as_u64().map_or_else(|| it.to_string(), table::count);
    let noted = |text: &str, note: Option<&str>| {
        note.map_or(text.into(), |note| format!("{text} ({note})"))
    };
    for row in rows {
        let caller = if row.caller.is_empty() {
            "everyone"
        } else {
            &row.caller
        };
        table.row([
            noted(caller, row.blocked.then_some("blocked")),
            noted(&row.limit, row.budget.as_deref()),
            number(&row.used),
            number(&row.held),
            row.remaining.as_ref().map_or("-".into(), number),
            number(&row.granted),
            row.resets.clone().unwrap_or("-".into()),
        ]);
    }
    match table.is_empty() {
        true => "Nobody has used anything.\n".into(),
        false => table.to_string(),
    }
}

pub fn block(row: &BlockRow) -> String {
    match (row.blocked, &row.until) {
        (false, _) => format!("{} is not blocked.\n", row.caller),
        (true, None) => format!("{} is blocked.\n", row.caller),
        (true, Some(until)) => format!("{} is blocked until {until}.\n", row.caller),
    }
}
