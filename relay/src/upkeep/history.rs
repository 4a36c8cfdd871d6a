//! Records throughput and waits, for the console's charts.

use std::time::Duration;

use postrider_schema::internal::Session;
use sqlx::Row;

use crate::{failure::Failure, upkeep::job::Job};

const PAUSE: Duration = Duration::from_secs(3);
const PAUSE_WHILE_BEHIND: Duration = Duration::from_millis(100);

pub(crate) struct HistoryRecorder;

impl Job for HistoryRecorder {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let is_behind = session
            .fetch_one(sqlx::query("select postrider._record_history()"))
            .await?
            .try_get(0)?;
        Ok(if is_behind { PAUSE_WHILE_BEHIND } else { PAUSE })
    }
}
