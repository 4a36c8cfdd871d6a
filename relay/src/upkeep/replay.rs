use std::time::Duration;

use postrider_schema::internal::Session;
use sqlx::Row;

use crate::{failure::Failure, upkeep::job::Job};

const STEP: Duration = Duration::from_millis(20);
const IDLE_STEP: Duration = Duration::from_millis(500);

/// Carries out the replays that operators have started. `replay_step.sql` holds the guards.
pub(crate) struct Replayer;

impl Job for Replayer {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let is_moving: bool =
            session.fetch_one(sqlx::query("select postrider._step_replays()")).await?.try_get(0)?;
        Ok(if is_moving { STEP } else { IDLE_STEP })
    }
}
