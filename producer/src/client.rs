mod filter;
mod info;
mod waiters;

use std::{fmt, sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use sqlx::{PgConnection, PgPool, Row, postgres::PgRow};
use uuid::Uuid;

pub use self::{
    filter::TaskFilter,
    info::{Progress, TaskInfo},
    waiters::WaitError,
};
use self::{
    info::{decode_result, info_columns},
    waiters::{OUTAGE_PAUSE, Waiters, is_lasting},
};
use crate::{Change, Enqueued, Error, NewTask, TaskRef, TaskState, cancel_running, enqueue_many};

const FIND: &str = concat!("select ", info_columns!(), " from postrider.outcome($1, $2, $3) o");
const RESULT: &str =
    "select result::text from postrider.outcome($1, $2, $3) where state = 'succeeded'";

type Refusal = Box<dyn std::error::Error + Send + Sync>;
type Hook = dyn Fn(NewTask) -> Result<NewTask, Refusal> + Send + Sync;

/// An application's view of its tasks. It needs only a producer's rights, and reads no payload.
///
/// Make one and clone it, since clones share the connection on which they wait.
#[derive(Clone)]
pub struct Client {
    pool: PgPool,
    hooks: Vec<Arc<Hook>>,
    waiters: Arc<Waiters>,
}

impl Client {
    /// It reads through `pool`, and opens one more connection while anyone waits.
    pub fn new(pool: PgPool) -> Self {
        Self { waiters: Arc::new(Waiters::new(pool.clone())), pool, hooks: Vec::new() }
    }

    /// Adds middleware, which may change or refuse each task that this client enqueues. Hooks run
    /// in the order in which they were added.
    #[must_use]
    pub fn on_enqueue(
        mut self,
        hook: impl Fn(NewTask) -> Result<NewTask, Box<dyn std::error::Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Runs the hooks, for a task that goes to a [`fan_out`](crate::fan_out) or a
    /// [`statement`](NewTask::statement).
    pub fn prepare(&self, task: NewTask) -> Result<NewTask, Error> {
        self.hooks.iter().try_fold(task, |task, hook| hook(task)).map_err(Error::Refused)
    }

    /// [`NewTask::enqueue`], after the hooks.
    pub async fn enqueue(
        &self,
        connection: &mut PgConnection,
        task: NewTask,
    ) -> Result<Enqueued, Error> {
        self.prepare(task)?.enqueue(connection).await
    }

    /// [`enqueue_many`], after the hooks.
    pub async fn enqueue_many(
        &self,
        connection: &mut PgConnection,
        tasks: impl IntoIterator<Item = NewTask>,
    ) -> Result<Vec<Enqueued>, Error> {
        let tasks: Result<Vec<_>, _> = tasks.into_iter().map(|task| self.prepare(task)).collect();
        enqueue_many(connection, tasks?).await
    }

    /// A task's state and progress. A key finds a task for as long as that holds it.
    pub async fn find(&self, task: impl Into<TaskRef>) -> Result<Option<TaskInfo>, Error> {
        Ok(self.ask(FIND, task.into()).await?.as_ref().map(TaskInfo::read).transpose()?)
    }

    /// What the task's handler returned, if the task has succeeded.
    pub async fn result<R: DeserializeOwned>(
        &self,
        task: impl Into<TaskRef>,
    ) -> Result<Option<R>, Error> {
        let Some(row) = self.ask(RESULT, task.into()).await? else { return Ok(None) };
        decode_result(row.try_get("result")?).map(Some)
    }

    /// A page of the tasks that match, newest first.
    pub async fn list(&self, filter: &TaskFilter) -> Result<Vec<TaskInfo>, Error> {
        let rows = filter.page()?.build().persistent(false).fetch_all(&self.pool).await?;
        Ok(rows.iter().map(TaskInfo::read).collect::<Result<_, _>>()?)
    }

    /// How many tasks match, on all pages.
    pub async fn count(&self, filter: &TaskFilter) -> Result<u64, Error> {
        let row = filter.count()?.build().persistent(false).fetch_one(&self.pool).await?;
        Ok(row.try_get::<i64, _>("count")? as u64)
    }

    /// [`cancel_running`], in a transaction of its own.
    pub async fn cancel(&self, task: impl Into<TaskRef>) -> Result<Change, Error> {
        cancel_running(&mut *self.pool.acquire().await?, task).await
    }

    /// Waits until the task has ended, and gives its result. Commit its enqueue first.
    ///
    /// Retries do not end the wait, and neither does an outage of PostgreSQL. When `timeout` passes
    /// or the future is dropped, the task goes on.
    pub async fn wait<R: DeserializeOwned>(
        &self,
        task: impl Into<TaskRef>,
        timeout: Duration,
    ) -> Result<R, WaitError> {
        let task = task.into();
        let ended = async {
            let id = match task.id {
                Some(id) => id,
                None => self.holder_of(&task).await?,
            };
            self.waiters.until_ended(id).await
        };
        let ended =
            tokio::time::timeout(timeout, ended).await.map_err(|_| WaitError::TimedOut)??;
        match ended.task.state {
            TaskState::Succeeded => Ok(decode_result(ended.result.as_deref())?),
            _ => Err(WaitError::Failed(Box::new(ended.task.clone()))),
        }
    }

    /// Asks until PostgreSQL answers.
    async fn holder_of(&self, task: &TaskRef) -> Result<Uuid, WaitError> {
        loop {
            let error = match self.find(task.clone()).await {
                Ok(found) => return found.map(|task| task.id).ok_or(WaitError::NotFound),
                Err(Error::Database(error)) => postrider_schema::Error::from(error),
                Err(error) => return Err(error.into()),
            };
            if is_lasting(&error) {
                return Err(WaitError::Read(Arc::new(error)));
            }
            tokio::time::sleep(OUTAGE_PAUSE).await;
        }
    }

    async fn ask(&self, sql: &'static str, task: TaskRef) -> Result<Option<PgRow>, Error> {
        let TaskRef { id, kind, key, .. } = task.checked()?;
        Ok(sqlx::query(sql).bind(id).bind(kind).bind(key).fetch_optional(&self.pool).await?)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").field("hooks", &self.hooks.len()).finish_non_exhaustive()
    }
}
