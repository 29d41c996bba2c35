//! The jobs of each caller.

use weir_jobs::{Jobs, Queue};
use weir_policy::Digest;

use super::api::{JobRow, Problem};
use super::callers::Caller;
use super::problem::Result;

/// A row for each of the policy's queues that is the caller's. A caller with no keys has them all.
pub async fn rows(
    jobs: Option<&Jobs>,
    policy: &str,
    caller: &Caller<'_>,
    limit: Option<&str>,
) -> Result<Vec<JobRow>> {
    let Some(jobs) = jobs else {
        return Ok(Vec::new());
    };
    let digests = caller.digests();
    let is_wanted = |Queue { name, .. }: &Queue| {
        let has = |(key, wanted): (&&str, &String)| {
            let is_wanted =
                |it: Digest| [it, it.logged()].iter().any(|it| it.to_string() == *wanted);
            (name.digests.iter()).any(|it| it.0 == *key && is_wanted(Digest::Whole(it.1)))
        };
        name.policy == policy && limit.is_none_or(|it| it == name.limit) && digests.iter().all(has)
    };
    let queues = jobs.queues(is_wanted).await;
    let queues = queues.map_err(|error| Problem::new(503, error.to_string()))?;
    let row = |Queue { name, counts, .. }| JobRow {
        limit: name.limit,
        caller: name.caller,
        counts,
    };
    let mut rows: Vec<_> = queues.into_iter().map(row).collect();
    rows.sort_unstable_by(|a, b| (&a.caller, &a.limit).cmp(&(&b.caller, &b.limit)));
    Ok(rows)
}
