//! Requests to a proxy's admin and report listeners.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;

pub fn get(address: impl Display, path: &str) -> Result<String> {
    let request = ureq::get(format!("http://{address}{path}")).config();
    let request = request
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(Duration::from_secs(5)));
    Ok(request.build().call()?.body_mut().read_to_string()?)
}
