//! Keeps backlogs within bounds: skips expired tasks, and marks queues that are at their cap.

use std::time::{Duration, Instant};

use postrider_schema::internal::Session;
use sqlx::Row;

use crate::{failure::Failure, upkeep::job::Job};

const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(20);
const CAPPED_PAUSE: Duration = Duration::from_millis(250);
const IDLE_PAUSE: Duration = Duration::from_secs(1);
/// Counting a backlog reads it, which may take this share of the time.
const COUNTING_SHARE: u32 = 10;

pub(crate) struct Expirer;

impl Job for Expirer {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let row = session.fetch_one(sqlx::query("select postrider._skip_expired()")).await?;
        let has_more = row.try_get(0)?;
        Ok(if has_more { PAUSE_BETWEEN_BATCHES } else { IDLE_PAUSE })
    }
}

pub(crate) struct CapKeeper;

impl Job for CapKeeper {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let started = Instant::now();
        let row = session.fetch_one(sqlx::query("select postrider._enforce_caps()")).await?;
        let has_caps = row.try_get(0)?;
        Ok(if has_caps { CAPPED_PAUSE.max(started.elapsed() * COUNTING_SHARE) } else { IDLE_PAUSE })
    }
}
