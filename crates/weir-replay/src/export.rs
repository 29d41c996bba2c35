//! A report's refused callers, as a table for a spreadsheet.

use crate::report::{ReplayedLimit, Report};

impl Report {
    /// A row for each caller that each limit refuses. `policy` is 2 for the policy it is compared with.
    pub fn csv(&self) -> String {
        let mut csv =
            "policy,limit,shadow,caller,requests,refused,first_refused,last_refused,cost\n"
                .to_owned();
        let second = self.comparison.iter().map(|comparison| &comparison.limits);
        for (limits, policy) in [&self.limits].into_iter().chain(second).zip(1..) {
            for ReplayedLimit {
                name,
                shadow,
                most_refused,
                ..
            } in limits
            {
                for it in most_refused {
                    let [first, last] = [&it.first_refused, &it.last_refused]
                        .map(|at| at.as_deref().unwrap_or_default());
                    let (limit, caller) = (cell(name), cell(&it.caller));
                    csv += &format!(
                        "{policy},{limit},{shadow},{caller},{},{},{first},{last},{}\n",
                        it.requests, it.refused, it.cost
                    );
                }
            }
        }
        csv
    }
}

/// A spreadsheet would run text that starts as a formula does, and may part cells at `;` too.
fn cell(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@']) {
        "'"
    } else {
        ""
    };
    match text.contains([',', ';', '"']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}
