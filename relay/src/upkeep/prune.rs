use std::time::Duration;

use postrider_schema::internal::{Session, interval};
use sqlx::Row;

use crate::{failure::Failure, upkeep::job::Job};

/// Leaves the database room for tasks while much history is due.
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(20);

/// Deletes finished tasks, keys and published events past their retention.
pub(crate) struct Pruner {
    pub(crate) retention: Duration,
    pub(crate) event_retention: Duration,
    pub(crate) interval: Duration,
}

impl Job for Pruner {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let prune = sqlx::query(
            "select bool_or(has_more) from (values (postrider._prune($1)), (postrider._prune_events($2))) p (has_more)",
        );
        let prune = prune.bind(interval(self.retention)).bind(interval(self.event_retention));
        let has_more: bool = session.fetch_one(prune).await?.try_get(0)?;
        Ok(if has_more { PAUSE_BETWEEN_BATCHES } else { self.interval })
    }
}
