//! The jobs that `weir usage` shows.

use anyhow::Result;
use weir_ledger::admin::api::JobRow;

use crate::table::{Table, count};

/// `body` is the ledger's answer.
pub fn table(body: &str) -> Result<String> {
    let mut table = Table::new(&["caller", "jobs of", "waiting", "running", "done", "failed"]);
    for JobRow {
        limit,
        caller,
        counts,
    } in serde_json::from_str::<Vec<_>>(body)?
    {
        let caller = if caller.is_empty() {
            "everyone".into()
        } else {
            caller
        };
        let counts = [counts.waiting, counts.running, counts.done, counts.failed].map(count);
        table.row([caller, limit].into_iter().chain(counts));
    }
    Ok(match table.is_empty() {
        true => "There are no jobs.\n".into(),
        false => table.to_string(),
    })
}
