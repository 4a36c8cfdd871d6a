use std::time::Duration;

use postrider_schema::internal::{Session, interval};
use sqlx::Row;

use crate::{failure::Failure, upkeep::job::Job};

/// Leaves the database room for tasks while much history is due.
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(20);

/// Deletes what is past its retention.
pub(crate) struct Pruner {
    statement: &'static str,
    retention: Duration,
    interval: Duration,
}

impl Pruner {
    /// For finished tasks, and what belongs to them.
    pub(crate) fn of_tasks(retention: Duration, interval: Duration) -> Self {
        Self { statement: "select postrider._prune($1)", retention, interval }
    }

    pub(crate) fn of_events(retention: Duration, interval: Duration) -> Self {
        Self { statement: "select postrider._prune_events($1)", retention, interval }
    }
}

impl Job for Pruner {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let prune = sqlx::query(self.statement).bind(interval(self.retention));
        let has_more: bool = session.fetch_one(prune).await?.try_get(0)?;
        Ok(if has_more { PAUSE_BETWEEN_BATCHES } else { self.interval })
    }
}
