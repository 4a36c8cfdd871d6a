use std::time::Duration;

use chrono::Utc;
use postrider_schema::internal::Session;
use postrider_telemetry::internal::{Health, process_name};
use uuid::Uuid;

use crate::{failure::Failure, upkeep::job::Job};

/// `_living_relays` allows several of these to be missed.
const INTERVAL: Duration = Duration::from_secs(1);

/// Tells operators, through the database, that this relay lives and what troubles it.
#[derive(Clone)]
pub(crate) struct Presence {
    id: Uuid,
    name: String,
    health: Health,
}

impl Presence {
    pub(crate) fn new(health: &Health) -> Self {
        Self { id: Uuid::now_v7(), name: process_name(), health: health.clone() }
    }

    /// If this fails, the relay counts as gone a few seconds later.
    pub(crate) async fn leave(&self, session: &mut Session) {
        let _ = session
            .fetch_one(sqlx::query("select postrider._relay_leaves($1)").bind(self.id))
            .await;
    }
}

impl Job for Presence {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let lives = sqlx::query("select postrider._relay_lives($1, $2, $3, $4)")
            .bind(self.id)
            .bind(&self.name);
        session.fetch_one(lives.bind(Utc::now()).bind(self.health.failure())).await?;
        Ok(INTERVAL)
    }
}
