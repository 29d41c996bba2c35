//! Requests to a proxy's admin and report listeners.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use ureq::Agent;

/// A report of a thousand limits, each with all its callers, is some tens of megabytes.
const LARGEST_REPLY: u64 = 256 << 20;

pub fn get(address: impl Display, path: &str, query: &[(&str, &str)]) -> Result<String> {
    let request = agent().get(format!("http://{address}{path}"));
    let body = request.query_pairs(query.iter().copied()).call()?;
    let body = body.into_body().into_with_config();
    Ok(body.limit(LARGEST_REPLY).read_to_string()?)
}

pub fn post(address: impl Display, path: &str) -> Result<()> {
    agent()
        .post(format!("http://{address}{path}"))
        .send_empty()?;
    Ok(())
}

fn agent() -> Agent {
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(Duration::from_secs(5)));
    config.build().into()
}
