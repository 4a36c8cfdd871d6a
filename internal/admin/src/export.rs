//! Dead tasks as lines that `enqueue --file` takes.

use std::time::Duration;

use anyhow::Result;
use chrono::DateTime;
use serde::{Deserialize, Deserializer, Serialize};
use sqlx::{QueryBuilder, Row, postgres::PgRow};
use uuid::Uuid;

use crate::{
    Admin,
    filter::Filter,
    tasks::{OPEN_COLUMNS, Task},
};

const PAGE: u32 = 200;
/// The fields that tell a line from a listed task, which lacks its payload or its settings.
pub const MARKS: [&str; 3] = ["state", "payload", "backoff_base"];
/// The columns that a new task takes over.
const INHERITED: [&str; 10] = [
    "kind",
    "queue",
    "key",
    "ordering_key",
    "correlation_id",
    "metadata",
    "tenant",
    "priority",
    "expires_at",
    "max_attempts",
];

/// Whether a field of a line only tells what happened to the dead task.
pub fn is_history(field: &str) -> bool {
    OPEN_COLUMNS.split(", ").any(|column| column == field) && !INHERITED.contains(&field)
}

#[derive(Serialize)]
pub struct Exported {
    #[serde(flatten)]
    task: Task,
    #[serde(flatten)]
    settings: Settings,
}

#[derive(Deserialize, Serialize)]
struct Settings {
    #[serde(deserialize_with = "seconds")]
    timeout: Option<String>,
    #[serde(deserialize_with = "seconds")]
    backoff_base: Option<String>,
    #[serde(deserialize_with = "seconds")]
    backoff_cap: Option<String>,
    jitter: Option<f64>,
    #[serde(deserialize_with = "seconds")]
    key_ttl: Option<String>,
    on_dead: Option<String>,
}

fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let duration = Option::<f64>::deserialize(input)?
        .map(|seconds| Duration::from_millis((seconds * 1e3).round() as u64));
    Ok(duration.map(|duration| humantime::format_duration(duration).to_string()))
}

impl Exported {
    fn read(row: &PgRow) -> Result<Self> {
        Ok(Self {
            task: serde_json::from_str(row.try_get(0)?)?,
            settings: serde_json::from_str(row.try_get(1)?)?,
        })
    }
}

impl Admin {
    /// Passes on each dead task with its payload, in the order they died, holding one page at a
    /// time.
    pub async fn export_dead(
        &mut self,
        filter: Filter,
        mut take: impl FnMut(&Exported) -> Result<()>,
    ) -> Result<()> {
        let (filter, began_at) = (filter.dead(), self.now().await?);
        let mut last = (DateTime::UNIX_EPOCH, Uuid::nil());
        loop {
            // Without statistics the planner would sort all that remains for each page.
            self.session.begin().await?;
            self.session.fetch_all(sqlx::query("set local enable_sort = off")).await?;
            let mut query = QueryBuilder::new(format!(
                "select to_json(t)::text, postrider._finished_settings(id)::text from (select {OPEN_COLUMNS}, payload"
            ));
            filter.push_to(&mut query);
            query.push(" and finished_at < ").push_bind(began_at);
            query.push(" and (finished_at, id) > (").push_bind(last.0).push(", ").push_bind(last.1);
            query.push(format_args!(") order by finished_at, id limit {PAGE}) t"));
            let page = self
                .session
                .fetch_all(query.build())
                .await?
                .iter()
                .map(Exported::read)
                .collect::<Result<Vec<_>>>()?;
            self.session.commit().await?;

            page.iter().try_for_each(&mut take)?;
            match page.last().map(|last| &last.task) {
                Some(Task { finished_at: Some(died_at), id, .. }) => last = (*died_at, *id),
                _ => return Ok(()),
            }
        }
    }
}
