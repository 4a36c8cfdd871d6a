use std::time::Duration;

use postrider_schema::internal::Session;
use sqlx::Row;

use crate::{failure::Failure, upkeep::job::Job};

/// Leaves the database room for tasks.
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(20);
const IDLE_PAUSE: Duration = Duration::from_secs(2);

/// Finishes the erasures that applications and operators have begun.
pub(crate) struct Eraser;

impl Job for Eraser {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let step = sqlx::query("select postrider._step_erasures()");
        let has_more: bool = session.fetch_one(step).await?.try_get(0)?;
        Ok(if has_more { PAUSE_BETWEEN_BATCHES } else { IDLE_PAUSE })
    }
}
