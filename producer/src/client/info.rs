use std::time::SystemTime;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use sqlx::{Row, postgres::PgRow};
use uuid::Uuid;

use crate::{
    Error, TaskState,
    encryption::envelope::{Part, Unopened, open_json, open_text},
};

/// The columns of `postrider.outcome(…) o` that [`TaskInfo::read`] expects.
macro_rules! info_columns {
    () => {
        "o.id, o.kind, o.queue, o.key, o.tenant, o.state, o.attempt, o.waiting_for, o.error,
        o.error_code, o.progress_done::text, o.progress_total::text, o.created_at, o.finished_at"
    };
}
pub(super) use info_columns;

/// How a task stands.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct TaskInfo {
    /// Stays the same through retries and replays.
    pub id: Uuid,
    /// The name that selects its handler.
    pub kind: String,
    /// Where it waits.
    pub queue: String,
    /// Makes it unique within its kind.
    pub key: Option<String>,
    /// Whose task it is. Check this before you show a task to a user.
    pub tenant: Option<String>,
    /// Where it is in its life.
    pub state: TaskState,
    /// How many attempts have started and count.
    pub attempt: u32,
    /// What a workflow waits for, such as `signal:packed`.
    pub waiting_for: Option<String>,
    /// What its handler has last reported.
    pub progress: Option<Progress>,
    /// Its last error, or why it was skipped. A task that has succeeded has none.
    pub error: Option<String>,
    /// That error's short name.
    pub error_code: Option<String>,
    /// When it was enqueued.
    pub created_at: SystemTime,
    /// When it reached its final state.
    pub finished_at: Option<SystemTime>,
}

/// How far a handler has come, in units of its own.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// So far.
    pub done: u64,
    /// In all.
    pub total: u64,
}

impl TaskInfo {
    pub(super) fn read(row: &PgRow) -> Result<Self, sqlx::Error> {
        let number = |column| {
            Ok::<_, sqlx::Error>(
                row.try_get::<Option<&str>, _>(column)?.and_then(|text| text.parse().ok()),
            )
        };
        let progress = number("progress_done")?.zip(number("progress_total")?);
        let state = row.try_get::<&str, _>("state")?.parse();
        Ok(Self {
            id: row.try_get("id")?,
            kind: row.try_get("kind")?,
            queue: row.try_get("queue")?,
            key: row.try_get("key")?,
            tenant: row.try_get("tenant")?,
            state: state.map_err(sqlx::Error::decode)?,
            attempt: row.try_get::<i32, _>("attempt")? as u32,
            waiting_for: row.try_get("waiting_for")?,
            progress: progress.map(|(done, total)| Progress { done, total }),
            error: row.try_get::<Option<String>, _>("error")?.map(open_text),
            error_code: row.try_get("error_code")?,
            created_at: row.try_get::<DateTime<Utc>, _>("created_at")?.into(),
            finished_at: row.try_get::<Option<DateTime<Utc>>, _>("finished_at")?.map(Into::into),
        })
    }
}

/// serde's own message quotes the value, which must stay out of logs.
pub(super) fn decode_result<R: DeserializeOwned>(json: Option<&str>) -> Result<R, Error> {
    let json = open_json(json.unwrap_or("null"), &[Part::Result], None).map_err(|error| {
        Error::Undecodable(match error {
            Unopened::MissingKey(_) => format!("to read the task's result, this process {error}"),
            Unopened::Unauthentic(_) => format!("the task's result {error}"),
        })
    })?;
    serde_json::from_str(&json).map_err(|_| {
        Error::Undecodable(format!(
            "the task's result does not fit the type {}",
            std::any::type_name::<R>()
        ))
    })
}
