use std::fmt;

use postrider_schema::internal::{check_key, check_name, interval};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{Encrypt, Error, Task, When};

/// Names a task: by its id, which converts with `into`, or by its kind and key.
#[derive(Clone, Debug)]
pub struct TaskRef {
    pub(crate) id: Option<Uuid>,
    pub(crate) kind: Option<String>,
    pub(crate) key: Option<String>,
    /// As its type has it, if that is known.
    pub(crate) encrypt: Encrypt,
}

impl TaskRef {
    /// The task of type `T` that holds `key`.
    pub fn key<T: Task>(key: impl fmt::Display) -> Self {
        Self { encrypt: T::ENCRYPT, ..Self::kind_and_key(T::KIND, key) }
    }

    /// The task of any kind that holds `key`.
    pub fn kind_and_key(kind: impl Into<String>, key: impl fmt::Display) -> Self {
        Self {
            id: None,
            kind: Some(kind.into()),
            key: Some(key.to_string()),
            encrypt: Encrypt::Nothing,
        }
    }

    pub(crate) fn checked(self) -> Result<Self, Error> {
        if let (Some(kind), Some(key)) = (&self.kind, &self.key) {
            check_name("kind", kind)
                .and_then(|()| check_key("key", key))
                .map_err(Error::Invalid)?;
        }
        Ok(self)
    }
}

impl From<Uuid> for TaskRef {
    fn from(id: Uuid) -> Self {
        Self { id: Some(id), kind: None, key: None, encrypt: Encrypt::Nothing }
    }
}

/// What [`cancel`] or [`reschedule`] found.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// The change holds once the transaction commits.
    Done,
    /// The task is running, and is unchanged. For [`reschedule`], so is a workflow that waits.
    Running,
    /// The task has finished, and is unchanged.
    Finished,
    /// There is no such task.
    NotFound,
}

impl Change {
    fn from_sql(answer: &str) -> Self {
        match answer {
            "cancelled" | "rescheduled" => Self::Done,
            "running" => Self::Running,
            "finished" => Self::Finished,
            _ => Self::NotFound,
        }
    }
}

/// Cancels a pending task and frees its key. It cannot start while your transaction is open.
pub async fn cancel(
    connection: &mut PgConnection,
    task: impl Into<TaskRef>,
) -> Result<Change, Error> {
    send_cancel(connection, task.into(), false).await
}

/// Like [`cancel`], but also ends a task that is running.
///
/// After [`Change::Done`] and your commit, that attempt's transaction cannot commit. Its handler is
/// stopped within about a second. Effects outside the transaction may have happened.
pub async fn cancel_running(
    connection: &mut PgConnection,
    task: impl Into<TaskRef>,
) -> Result<Change, Error> {
    send_cancel(connection, task.into(), true).await
}

async fn send_cancel(
    connection: &mut PgConnection,
    task: TaskRef,
    includes_running: bool,
) -> Result<Change, Error> {
    let TaskRef { id, kind, key, .. } = task.checked()?;
    let statement = sqlx::query_scalar("select postrider.cancel($1, $2, $3, $4)");
    let statement = statement.bind(id).bind(kind).bind(key).bind(includes_running);
    let answer: String = statement.fetch_one(connection).await?;
    Ok(Change::from_sql(&answer))
}

/// Moves a pending task to another time, earlier or later.
pub async fn reschedule(
    connection: &mut PgConnection,
    task: impl Into<TaskRef>,
    due: impl Into<When>,
) -> Result<Change, Error> {
    let TaskRef { id, kind, key, .. } = task.into().checked()?;
    let (time, delay) = due.into().check("the delay or scheduled time").map_err(Error::Invalid)?;
    let delay = delay.map(|delay| interval(delay.0));
    let statement = sqlx::query_scalar(
        "select postrider.reschedule($1, $2, $3, coalesce($4, clock_timestamp() + $5))",
    );
    let answer: String = statement
        .bind(id)
        .bind(kind)
        .bind(key)
        .bind(time)
        .bind(delay)
        .fetch_one(connection)
        .await?;
    Ok(Change::from_sql(&answer))
}
