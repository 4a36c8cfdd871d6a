use std::time::Duration;

use sqlx::{
    AssertSqlSafe, Connection, PgConnection, PgPool, Postgres, pool::PoolConnection,
    postgres::PgTransactionManager,
};
use sqlx_core::transaction::TransactionManager;
use tokio::time::timeout;
use uuid::Uuid;

use crate::{
    attempt::Attempt,
    report::{Outcome, Report},
    task_error::describe,
};

/// The server's own timeouts only back up the worker's, which give the better message.
const BACKSTOP: Duration = Duration::from_secs(5);
const ROLLBACK_DEADLINE: Duration = Duration::from_secs(5);
const IN_FAILED_TRANSACTION: &str = "25P02";
/// A connection's exceptions, and a server's shutdown or crash.
const SERVER_GONE: [&str; 2] = ["08", "57P"];
const COMPLETE: &str = "select postrider._complete($1, $2, $3::jsonb, $4)";

/// Prepares the completion on a connection, by running it for a task that does not exist.
pub(crate) async fn prepare_completion(connection: &mut PgConnection) -> Result<(), sqlx::Error> {
    let begin = format!("begin; set local postrider.task_id = '{}'", Uuid::nil());
    let mut transaction = connection.begin_with(AssertSqlSafe(begin)).await?;
    let complete = sqlx::query(COMPLETE)
        .bind(Uuid::nil())
        .bind(Uuid::nil())
        .bind(None::<&str>)
        .bind(None::<&str>);
    complete.execute(&mut *transaction).await?;
    transaction.rollback().await
}

/// The transaction in which a handler's writes and its task's completion commit together.
///
/// Unlike sqlx's `Transaction`, it closes its connection if it is dropped while open. The pool
/// would wait without a deadline for that connection's last statement.
pub(crate) struct TaskTransaction {
    connection: PoolConnection<Postgres>,
    is_open: bool,
}

impl TaskTransaction {
    pub(crate) async fn begin(pool: &PgPool, attempt: &Attempt) -> Result<Self, sqlx::Error> {
        attempt.connection_wait.begin();
        let begun = Self::begin_on_any(pool, attempt).await;
        attempt.connection_wait.end(begun.as_ref().err().map(|error| describe(error)));
        begun
    }

    /// After a failover, every connection in the pool may be dead or read-only. Each one that fails
    /// is closed, so the last try gets a new one.
    async fn begin_on_any(pool: &PgPool, attempt: &Attempt) -> Result<Self, sqlx::Error> {
        for _ in 0..pool.size() {
            if let Ok(begun) = Self::begin_on(pool.acquire().await?, attempt).await {
                return Ok(begun);
            }
        }
        Self::begin_on(pool.acquire().await?, attempt).await
    }

    async fn begin_on(
        connection: PoolConnection<Postgres>,
        attempt: &Attempt,
    ) -> Result<Self, sqlx::Error> {
        let mut this = Self { connection, is_open: true };
        let limit = (attempt.timeout + BACKSTOP).as_millis().min(i32::MAX as u128);
        // The name lets the rescuer find this backend; see `_transaction_tag`.
        let begin = format!(
            "begin read write; set local application_name = 'postrider:{}'; \
             set local postrider.task_id = '{}'; \
             set local statement_timeout = {limit}; set local idle_in_transaction_session_timeout = {limit}",
            attempt.id, attempt.task_id
        );
        // sqlx must know of the transaction, so that a handler's own `begin` makes a savepoint.
        std::mem::forget(this.connection.begin_with(AssertSqlSafe(begin)).await?);
        Ok(this)
    }

    pub(crate) fn connection(&mut self) -> &mut PgConnection {
        &mut self.connection
    }

    /// Completes the task and commits, unless the attempt has been fenced off.
    pub(crate) async fn complete(mut self, attempt: &Attempt, result: Option<String>) -> Report {
        let failure = |text: String| Report::because(Outcome::Failed(None), "transaction", text);
        if PgTransactionManager::get_transaction_depth(&self.connection) != 1 {
            return failure("the handler left a nested transaction open".to_owned()).abandoning();
        }
        let complete = sqlx::query_scalar(COMPLETE);
        let complete = complete
            .bind(attempt.task_id)
            .bind(attempt.id)
            .bind(result)
            .bind(attempt.stored_trace());
        let report = match complete.fetch_one(&mut *self.connection).await {
            Ok(true) => match PgTransactionManager::commit(&mut self.connection).await {
                Ok(()) => {
                    self.is_open = false;
                    return Report::of(Outcome::Committed);
                }
                // If it did commit, the fence makes this report a no-op.
                Err(error) => {
                    return failure_of("COMMIT was not confirmed", &error).abandoning();
                }
            },
            Ok(false) => Report::because(
                Outcome::Fenced,
                "lost",
                "the attempt was cancelled or given up for lost, so it rolled back",
            ),
            Err(sqlx::Error::Database(refusal))
                if refusal.code().is_some_and(|code| code == IN_FAILED_TRANSACTION) =>
            {
                failure(
                    "the handler returned Ok after a statement in its transaction had failed"
                        .to_owned(),
                )
            }
            Err(error) => failure_of("the task could not be completed", &error),
        };
        self.roll_back(report).await
    }

    pub(crate) async fn roll_back(mut self, mut report: Report) -> Report {
        let rolled_back =
            timeout(ROLLBACK_DEADLINE, PgTransactionManager::rollback(&mut self.connection)).await;
        if matches!(&rolled_back, Ok(Err(error)) if is_connection_lost(error))
            && report.outcome == Outcome::Failed(None)
        {
            report = Report::interrupted(report.error.unwrap_or_default());
        }
        self.is_open = !matches!(rolled_back, Ok(Ok(()))) || self.connection.is_in_transaction();
        if self.is_open { report.abandoning() } else { report }
    }
}

fn failure_of(step: &str, error: &sqlx::Error) -> Report {
    let problem = format!("{step}: {}", describe(error));
    if is_connection_lost(error) {
        Report::interrupted(problem)
    } else {
        Report::because(Outcome::Failed(None), "transaction", problem)
    }
}

fn is_connection_lost(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) => true,
        sqlx::Error::Database(error) => {
            error.code().is_some_and(|code| SERVER_GONE.iter().any(|class| code.starts_with(class)))
        }
        _ => false,
    }
}

impl Drop for TaskTransaction {
    fn drop(&mut self) {
        if self.is_open {
            self.connection.close_on_drop();
        }
    }
}
