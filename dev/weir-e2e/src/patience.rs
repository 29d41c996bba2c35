//! Waiting for what must happen, however slow the machine.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// Reached only when something has hung.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn patiently<T>(what: &str, work: impl Future<Output = T>) -> T {
    let outcome = timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks again and again until the answer is yes.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    patiently(what, async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}
