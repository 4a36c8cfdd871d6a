use anyhow::{Result, anyhow};
use postrider_producer::{Enqueued, NewTask};
use serde_json::json;
use sqlx::{PgPool, Postgres, Row, postgres::PgArguments, query::Query};
use tokio::time::timeout;
use uuid::Uuid;

use crate::{
    Admin, STATEMENT_DEADLINE,
    audit::Signature,
    encryption::{ENCRYPTION_OF_KIND, KindEncryption, has_keys},
    reach,
    task_input::TaskInput,
};

const DATA_EXCEPTION_CLASS: &str = "22";

const ENQUEUE_ALL: &str =
    "select holder, replaced, full_queue from postrider._enqueue_tasks($1::text::jsonb)";

/// A task of a file, as [`TaskInput::to_record`] gives it, and where it starts.
pub struct FileTask {
    pub line: usize,
    pub record: String,
}

#[derive(serde::Serialize, utoipa::ToSchema)]
#[schema(as = Enqueued)]
pub struct Written {
    /// Of the new task, or of the one that holds its key.
    id: Uuid,
    /// Whether another task holds the key, so that none was added.
    duplicate: bool,
    /// Whether that task was overwritten.
    replaced: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("queue {0} is full: its backlog is at its cap")]
pub struct QueueFull(String);

/// Makes what the transaction enqueues the children of a program's task.
fn name_parent(parent: Uuid) -> Query<'static, Postgres, PgArguments> {
    sqlx::query("select set_config('postrider.task_id', $1::text, true)").bind(parent)
}

pub async fn enqueue_one(pool: &PgPool, task: NewTask, parent: Option<Uuid>) -> Result<Enqueued> {
    reach(pool).await?;
    let enqueue = async {
        let mut transaction = pool.begin().await?;
        if let Some(parent) = parent {
            name_parent(parent).execute(&mut *transaction).await?;
        }
        let mut task = task;
        if has_keys() {
            let ask = sqlx::query_scalar::<_, String>(ENCRYPTION_OF_KIND).bind(task.kind());
            let KindEncryption { encrypt, on_dead } =
                serde_json::from_str(&ask.fetch_one(&mut *transaction).await?)?;
            task = task.encrypt(encrypt.unwrap_or_default()).with_declared_follow_up(on_dead);
        }
        let enqueued = task.enqueue(&mut transaction).await?;
        transaction.commit().await?;
        Ok(enqueued)
    };
    timeout(STATEMENT_DEADLINE, enqueue)
        .await
        .map_err(|_| postrider_schema::Error::Timeout(STATEMENT_DEADLINE))?
}

impl Admin {
    /// Its answer has the task's id, or that of the task which holds its key.
    pub async fn enqueue_signed(
        &mut self,
        task: &TaskInput,
        signature: &Signature,
    ) -> Result<Written> {
        self.session.begin().await?;
        let id = Uuid::now_v7();
        let holder = self.write_tasks(&[&task.to_record(id)?]).await?.pop();
        let written = holder.unwrap_or(Written { id, duplicate: false, replaced: false });
        self.write_action(
            signature,
            "enqueue",
            json!({ "id": written.id, "kind": task.kind, "queue": task.queue, "duplicate": written.duplicate.then_some(true) }),
        )
        .await?;
        self.session.commit().await?;
        Ok(written)
    }

    /// Starts the one transaction that a file goes in. Dropping the `Admin` rolls it back.
    pub async fn begin_file(&mut self, parent: Option<Uuid>) -> Result<()> {
        self.session.begin().await?;
        // A pipe may pause for longer than a relay ever does.
        self.session
            .fetch_all(sqlx::query("set local idle_in_transaction_session_timeout = '10min'"))
            .await?;
        if let Some(parent) = parent {
            self.session.fetch_all(name_parent(parent)).await?;
        }
        Ok(())
    }

    /// Returns how many of the tasks met one that holds their key.
    pub async fn enqueue_batch(&mut self, tasks: &[FileTask]) -> Result<usize> {
        let records: Vec<_> = tasks.iter().map(|task| task.record.as_str()).collect();
        let failure = match self.write_tasks(&records).await {
            Ok(holders) => return Ok(holders.len()),
            Err(failure) => failure,
        };
        if refusal(&failure).is_some() {
            // The transaction is gone. Another, which never commits, finds the task at fault.
            self.session.begin().await?;
            for task in tasks {
                if let Err(error) = self.write_tasks(&[&task.record]).await {
                    return Err(refusal(&error)
                        .map_or(failure, |cause| anyhow!("line {}: {cause}", task.line)));
                }
            }
            self.session.abandon();
        }
        Err(failure)
    }

    pub async fn commit_file(&mut self) -> Result<()> {
        Ok(self.session.commit().await?)
    }

    /// Returns the holder of each key that was taken already.
    async fn write_tasks(&mut self, records: &[&str]) -> Result<Vec<Written>> {
        let mut sealed = Vec::with_capacity(records.len());
        for record in records {
            sealed.push(self.seal_record(record).await?);
        }
        let enqueue = sqlx::query(ENQUEUE_ALL).bind(format!("[{}]", sealed.join(",")));
        let mut holders = Vec::new();
        for row in self.session.fetch_all(enqueue).await? {
            if let Some(queue) = row.try_get("full_queue")? {
                self.session.abandon();
                return Err(QueueFull(queue).into());
            }
            holders.push(Written {
                id: row.try_get("holder")?,
                duplicate: true,
                replaced: row.try_get("replaced")?,
            });
        }
        Ok(holders)
    }
}

/// What is wrong with the input, if that is why a statement failed.
fn refusal(error: &anyhow::Error) -> Option<&str> {
    let postrider_schema::Error::Database(sqlx::Error::Database(error)) = error.downcast_ref()?
    else {
        return None;
    };
    error
        .code()?
        .starts_with(DATA_EXCEPTION_CLASS)
        .then(|| error.message().trim_start_matches("postrider: "))
}
