use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// Generous, since it only decides how long a failing test takes.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(25);

/// Waits until `check` holds. An error counts as "not yet", since a server may be restarting.
pub async fn eventually(what: &str, check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    eventually_within(DEADLINE, what, check).await
}

/// [`eventually`] with a deadline of its own.
pub async fn eventually_within(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    let deadline = Instant::now() + limit;
    let mut last_error = String::new();
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(true)) => return Ok(()),
            Ok(Ok(false)) => last_error.clear(),
            Ok(Err(error)) => last_error = format!(" (last error: {error})"),
            Err(_) => break,
        }
        sleep(PAUSE).await;
    }
    Err(anyhow!("waited {limit:?} in vain for: {what}{last_error}"))
}
