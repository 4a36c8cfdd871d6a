//! Throughput and waits over time, as relays record them.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use postrider_schema::internal::interval;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Admin;

#[derive(Clone, Copy, Default, Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    #[default]
    Hour,
    Day,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct History {
    slot_seconds: u32,
    since: DateTime<Utc>,
    /// Nothing later has been recorded yet.
    until: DateTime<Utc>,
    /// Those in which an attempt ended.
    slots: Vec<Slot>,
}

#[derive(Deserialize, Serialize, ToSchema)]
struct Slot {
    at: DateTime<Utc>,
    completions_per_second: f64,
    failures_per_second: f64,
    /// From due to started, within 10%.
    wait_p50_seconds: f64,
    wait_p99_seconds: f64,
}

impl Admin {
    pub async fn history(&mut self, queue: &str, period: Period) -> Result<History> {
        let (slot_seconds, hours) = if period == Period::Hour { (10, 1) } else { (300, 24) };
        let read = sqlx::query("select postrider._history_of($1, $2, $3)::text")
            .bind(queue)
            .bind(slot_seconds);
        self.fetch_one(read.bind(interval(Duration::from_hours(hours)))).await
    }
}
