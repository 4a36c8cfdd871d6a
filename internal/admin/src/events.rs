//! The events that this database publishes.

use anyhow::{Result, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::Row;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Admin, Missing, audit::Signature};

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Event {
    pub id: Uuid,
    pub topic: String,
    /// None for the default.
    pub exchange: Option<String>,
    pub ordering_key: Option<String>,
    /// waiting, stuck, published or unrouted.
    pub state: String,
    pub created_at: DateTime<Utc>,
    pub published_at: Option<DateTime<Utc>>,
    pub failures: u32,
    pub error: Option<String>,
}

#[derive(Deserialize)]
pub struct EventHealth {
    pub waiting: u64,
    pub stuck: u64,
    pub oldest_age: f64,
    pub lost_at: Option<DateTime<Utc>>,
}

/// Published events, as of one moment.
pub struct Retained {
    after: DateTime<Utc>,
    until: DateTime<Utc>,
    topic: Option<String>,
    pub count: u64,
}

impl Retained {
    /// With both ends included.
    pub fn period(&self) -> (DateTime<Utc>, DateTime<Utc>) {
        (self.after + TimeDelta::microseconds(1), self.until)
    }
}

impl Admin {
    /// Those that wait, and then the latest that were published.
    pub async fn events(&mut self, limit: u32) -> Result<Vec<Event>> {
        self.fetch(sqlx::query("select e::text from postrider._events($1) e").bind(limit as i32))
            .await
    }

    pub async fn event_health(&mut self) -> Result<EventHealth> {
        self.fetch_one(sqlx::query("select to_json(h)::text from postrider._event_health() h"))
            .await
    }

    pub async fn retained(
        &mut self,
        since: DateTime<Utc>,
        until: Option<DateTime<Utc>>,
        topic: Option<String>,
    ) -> Result<Retained> {
        let (after, now) = (since - TimeDelta::microseconds(1), self.now().await?);
        let until = until.map_or(now, |until| until.min(now));
        let count = sqlx::query("select postrider._count_events($1, $2, $3)::text")
            .bind(after)
            .bind(until)
            .bind(&topic);
        Ok(Retained { count: self.fetch_one(count).await?, after, until, topic })
    }

    /// All or nothing, so that no new event overtakes an old one. Calls `advance` with each page's
    /// count.
    pub async fn republish(
        &mut self,
        events: &Retained,
        signature: &Signature,
        advance: impl Fn(u64),
    ) -> Result<u64> {
        let detail = json!({ "since": events.after, "until": events.until, "topic": events.topic, "events": events.count });
        self.begin_action(signature, "events republish", detail).await?;
        let (mut after, mut total) = (Some(events.after), 0);
        while after.is_some() {
            let page = sqlx::query("select * from postrider._republish($1, $2, $3)")
                .bind(after)
                .bind(events.until);
            let row = self.session.fetch_one(page.bind(&events.topic)).await?;
            let count = row.try_get::<i32, _>("events")? as u64;
            (after, total) = (row.try_get("after")?, total + count);
            advance(count);
        }
        self.session.commit().await?;
        Ok(total)
    }

    pub async fn discard_event(&mut self, id: Uuid, signature: &Signature) -> Result<()> {
        self.begin_action(signature, "events discard", json!({ "event": id })).await?;
        let found: bool = self
            .session
            .fetch_one(sqlx::query("select postrider._discard_event($1)").bind(id))
            .await?
            .try_get(0)?;
        ensure!(
            found,
            Missing(format!("no event {id} waits to be published; see `postrider events list`"))
        );
        Ok(self.session.commit().await?)
    }
}
