use std::{convert::Infallible, time::Duration};

use postrider_schema::internal::Session;
use postrider_telemetry::internal::Outage;
use tokio::sync::Mutex;

use crate::failure::Failure;

/// A job that any number of relays can do at once.
pub(crate) trait Job {
    /// Does one bounded round, and returns how long to wait before the next.
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure>;
}

/// Jobs that can wait for each other share a session.
pub(crate) async fn keep_up(
    mut job: impl Job,
    session: &Mutex<Session>,
    mut outage: Outage,
) -> Infallible {
    loop {
        let round = job.round(&mut *session.lock().await).await;
        match round {
            Ok(pause) => {
                outage.end();
                tokio::time::sleep(pause).await;
            }
            Err(error) => error.wait_out(&mut outage).await,
        }
    }
}
