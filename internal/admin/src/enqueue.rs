use anyhow::{Result, anyhow};
use postrider_producer::{Enqueued, NewTask};
use serde_json::json;
use sqlx::{PgPool, Row};
use tokio::time::timeout;
use uuid::Uuid;

use crate::{Admin, STATEMENT_DEADLINE, audit::Signature, reach, task_input::TaskInput};

const DATA_EXCEPTION_CLASS: &str = "22";

const ENQUEUE_ALL: &str = "select array_agg(postrider.enqueue(
        kind => kind, payload => payload::jsonb, queue => queue, scheduled_at => scheduled_at,
        key => key, max_attempts => max_attempts, expires_at => expires_at, timeout => timeout,
        correlation_id => correlation_id, traceparent => traceparent, backoff_base => backoff_base,
        backoff_cap => backoff_cap, jitter => jitter, key_ttl => key_ttl, replace => replace,
        on_dead => on_dead, ordering_key => ordering_key, metadata => metadata))
    from unnest($1::text[]) line, json_to_record(line::json) t (
        kind text, payload text, queue text, scheduled_at timestamptz, key text,
        max_attempts integer, expires_at timestamptz, timeout interval, correlation_id text,
        traceparent text, backoff_base interval, backoff_cap interval, jitter double precision,
        key_ttl interval, replace boolean, on_dead text, ordering_key text, metadata jsonb)";

/// A task of a file: the arguments of `postrider.enqueue` as a JSON object, and where it starts.
pub struct FileTask {
    pub line: usize,
    pub arguments: String,
}

pub async fn enqueue_one(pool: &PgPool, task: NewTask) -> Result<Enqueued> {
    reach(pool).await?;
    let enqueue = async {
        let mut transaction = pool.begin().await?;
        let enqueued = task.enqueue(&mut transaction).await?;
        transaction.commit().await?;
        Ok(enqueued)
    };
    timeout(STATEMENT_DEADLINE, enqueue)
        .await
        .map_err(|_| postrider_schema::Error::Timeout(STATEMENT_DEADLINE))?
}

impl Admin {
    /// Returns its id, or that of the task which holds its key.
    pub async fn enqueue_signed(
        &mut self,
        task: &TaskInput,
        signature: &Signature,
    ) -> Result<Uuid> {
        self.session.begin().await?;
        let enqueue = sqlx::query(ENQUEUE_ALL).bind([serde_json::to_string(task)?]);
        let [id] = self.session.fetch_one(enqueue).await?.try_get::<[Uuid; 1], _>(0)?;
        self.write_action(
            signature,
            "enqueue",
            json!({ "id": id, "kind": task.kind, "queue": task.queue }),
        )
        .await?;
        self.session.commit().await?;
        Ok(id)
    }

    /// Starts the one transaction that a file goes in. Dropping the `Admin` rolls it back.
    pub async fn begin_file(&mut self) -> Result<()> {
        self.session.begin().await?;
        // A pipe may pause for longer than a relay ever does.
        self.session
            .fetch_all(sqlx::query("set local idle_in_transaction_session_timeout = '10min'"))
            .await?;
        self.session.fetch_all(sqlx::query("set local postrider.duplicates = 0")).await?;
        Ok(())
    }

    pub async fn enqueue_batch(&mut self, tasks: &[FileTask]) -> Result<()> {
        let statement = |tasks: &[FileTask]| {
            sqlx::query(ENQUEUE_ALL)
                .bind(tasks.iter().map(|task| &*task.arguments).collect::<Vec<_>>())
        };
        let Err(failure) = self.session.fetch_one(statement(tasks)).await else { return Ok(()) };

        if refusal(&failure).is_some() {
            // The transaction is gone. Another, which never commits, finds the task at fault.
            self.session.begin().await?;
            for task in tasks {
                if let Err(error) =
                    self.session.fetch_one(statement(std::slice::from_ref(task))).await
                {
                    return Err(refusal(&error)
                        .map_or(failure.into(), |cause| anyhow!("line {}: {cause}", task.line)));
                }
            }
            self.session.abandon();
        }
        Err(failure.into())
    }

    /// Returns how many of its tasks met one that holds their key.
    pub async fn commit_file(&mut self) -> Result<u64> {
        let duplicates =
            self.fetch_one(sqlx::query("select current_setting('postrider.duplicates')")).await?;
        self.session.commit().await?;
        Ok(duplicates)
    }
}

/// What is wrong with the input, if that is why a statement failed.
fn refusal(error: &postrider_schema::Error) -> Option<&str> {
    let postrider_schema::Error::Database(sqlx::Error::Database(error)) = error else {
        return None;
    };
    error
        .code()?
        .starts_with(DATA_EXCEPTION_CLASS)
        .then(|| error.message().trim_start_matches("postrider: "))
}
