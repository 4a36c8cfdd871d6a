use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use chrono::{DateTime, Utc};
use postrider_producer::internal::{Part, open_json};
use serde::de::DeserializeOwned;
use sqlx::{PgConnection, Row, postgres::PgRow, types::Json};
use uuid::Uuid;

use crate::{Error, Event, Task};

/// A task that has been enqueued, and has not started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PendingTask<T> {
    /// The task's id.
    pub id: Uuid,
    /// What its handler will get.
    pub payload: T,
    /// The queue that it waits in.
    pub queue: String,
    /// What makes it unique within its kind.
    pub key: Option<String>,
    /// It runs after earlier tasks with the same.
    pub ordering_key: Option<String>,
    /// Its own label, or its parent's.
    pub correlation_id: Option<String>,
    /// Its own, or its parent's.
    pub metadata: BTreeMap<String, String>,
    /// Its tenant.
    pub tenant: Option<String>,
    /// Its priority, from 1 (first) to 5 (last).
    pub priority: u8,
    /// When it is planned to run.
    pub scheduled_at: SystemTime,
    /// From its enqueue until then, to the nearest second.
    pub delay: Duration,
}

/// An event that has been published, and that no relay has taken.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PendingEvent<E> {
    /// The event's id.
    pub id: Uuid,
    /// What subscribers will get.
    pub payload: E,
    /// It arrives after earlier events with the same.
    pub ordering_key: Option<String>,
    /// Its own label, or that of the task which published it.
    pub correlation_id: Option<String>,
}

/// The pending tasks of one type that this connection sees, oldest first.
///
/// Pass an open transaction to see what it has enqueued so far.
pub async fn enqueued<T: Task>(
    connection: &mut PgConnection,
) -> Result<Vec<PendingTask<T>>, Error> {
    let list = "select id, payload::text, queue, key, ordering_key, correlation_id, scheduled_at,
            coalesce(metadata, '{}') as metadata, tenant, priority,
            greatest(0, date_part('epoch', scheduled_at - created_at))::bigint as delay
        from postrider.tasks where kind = $1 and state = 'pending' order by created_at, id";
    read_all(connection, list, T::KIND, |row| {
        Ok(PendingTask {
            id: row.try_get("id")?,
            payload: payload_of(row)?,
            queue: row.try_get("queue")?,
            key: row.try_get("key")?,
            ordering_key: row.try_get("ordering_key")?,
            correlation_id: row.try_get("correlation_id")?,
            metadata: row.try_get::<Json<_>, _>("metadata")?.0,
            tenant: row.try_get("tenant")?,
            priority: row.try_get::<i32, _>("priority")? as u8,
            scheduled_at: row.try_get::<DateTime<Utc>, _>("scheduled_at")?.into(),
            delay: Duration::from_secs(row.try_get::<i64, _>("delay")?.unsigned_abs()),
        })
    })
    .await
}

/// Like [`enqueued`], for events of one type.
pub async fn published<E: Event + DeserializeOwned>(
    connection: &mut PgConnection,
) -> Result<Vec<PendingEvent<E>>, Error> {
    let list = "select (event).id, payload::text, ordering_key, (event).correlation_id
        from postrider._event_outbox where (event).topic = $1 order by (event).created_at";
    read_all(connection, list, E::TOPIC, |row| {
        Ok(PendingEvent {
            id: row.try_get("id")?,
            payload: payload_of(row)?,
            ordering_key: row.try_get("ordering_key")?,
            correlation_id: row.try_get("correlation_id")?,
        })
    })
    .await
}

fn payload_of<T: DeserializeOwned>(row: &PgRow) -> Result<T, sqlx::Error> {
    let json = open_json(row.try_get("payload")?, &[Part::Payload, Part::Event], None);
    serde_json::from_str(&json.map_err(sqlx::Error::decode)?).map_err(sqlx::Error::decode)
}

async fn read_all<T>(
    connection: &mut PgConnection,
    list: &'static str,
    name: &str,
    read: impl Fn(&PgRow) -> Result<T, sqlx::Error>,
) -> Result<Vec<T>, Error> {
    let rows = sqlx::query(list).bind(name).fetch_all(connection).await.map_err(|error| {
        let is_undefined = error
            .as_database_error()
            .and_then(|error| error.code())
            .is_some_and(|code| code == "42P01");
        let advice =
            "this database has no Postrider schema; call `postrider_worker::migrate` first";
        if is_undefined { Error::Invalid(advice.to_owned()) } else { Error::Database(error.into()) }
    })?;
    let unfit =
        |error| Error::Invalid(format!("a payload of {name} does not fit its type: {error}"));
    rows.iter().map(|row| read(row).map_err(unfit)).collect()
}
