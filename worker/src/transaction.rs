use std::{sync::Arc, time::Duration};

use sqlx::{
    AssertSqlSafe, Connection, PgConnection, PgPool, Postgres,
    pool::PoolConnection,
    postgres::{PgArguments, PgRow, PgTransactionManager},
    query::Query,
    types::Json,
};
use sqlx_core::transaction::TransactionManager;
use tokio::time::timeout;
use uuid::Uuid;

use crate::{
    attempt::Attempt,
    ended::ReportRecord,
    facilities::Facilities,
    middleware,
    report::{Outcome, Report},
    task_error::describe,
};

/// The server's own timeouts only back up the worker's, which give the better message.
const BACKSTOP: Duration = Duration::from_secs(5);
const ROLLBACK_DEADLINE: Duration = Duration::from_secs(5);
const IN_FAILED_TRANSACTION: &str = "25P02";
/// A connection's exceptions, and a server's shutdown or crash.
const SERVER_GONE: [&str; 2] = ["08", "57P"];
const COMPLETE: &str = "select postrider._commit($1, $2, $3::jsonb, $4)";

pub(crate) type Statement = Query<'static, Postgres, PgArguments>;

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
    /// Tasks that are enqueued in it become children of `parent`.
    pub(crate) async fn begin(
        pool: &PgPool,
        attempt: &Attempt,
        parent: Option<Uuid>,
    ) -> Result<Self, sqlx::Error> {
        attempt.connection_wait.begin();
        let begun = Self::begin_on_any(pool, &begin_statement(attempt, parent)).await;
        attempt.connection_wait.end(begun.as_ref().err().map(|error| describe(error)));
        begun
    }

    /// Like [`Self::begin`], with what middleware runs first. A handler never gets it without that.
    pub(crate) async fn begin_for_handler(
        facilities: &Arc<Facilities>,
        attempt: &Arc<Attempt>,
        parent: Option<Uuid>,
    ) -> Result<Self, sqlx::Error> {
        let mut open = Self::begin(&facilities.pool, attempt, parent).await?;
        middleware::on_begin(attempt, facilities, open.connection()).await?;
        Ok(open)
    }

    /// After a failover, every connection in the pool may be dead or read-only. Each one that fails
    /// is closed, so the last try gets a new one.
    async fn begin_on_any(pool: &PgPool, begin: &str) -> Result<Self, sqlx::Error> {
        for _ in 0..pool.size() {
            if let Ok(begun) = Self::begin_on(pool.acquire().await?, begin).await {
                return Ok(begun);
            }
        }
        Self::begin_on(pool.acquire().await?, begin).await
    }

    async fn begin_on(
        connection: PoolConnection<Postgres>,
        begin: &str,
    ) -> Result<Self, sqlx::Error> {
        let mut this = Self { connection, is_open: true };

        // sqlx must know of the transaction, so that a handler's own `begin` makes a savepoint.
        std::mem::forget(this.connection.begin_with(AssertSqlSafe(begin)).await?);
        Ok(this)
    }

    /// Runs one statement with no transaction around it, and as much care for its connection.
    pub(crate) async fn alone(
        pool: &PgPool,
        attempt: &Attempt,
        statement: Statement,
    ) -> Result<Vec<PgRow>, Report> {
        attempt.connection_wait.begin();
        let acquired = pool.acquire().await.map_err(|error| describe(&error));
        attempt.connection_wait.end(acquired.as_ref().err().cloned());
        let mut this = Self { connection: acquired.map_err(no_connection)?, is_open: true };
        let rows = this.fetch_all(statement).await?;
        this.is_open = false;
        Ok(rows)
    }

    pub(crate) async fn fetch_all(&mut self, statement: Statement) -> Result<Vec<PgRow>, Report> {
        statement.fetch_all(self.connection()).await.map_err(Report::from)
    }

    /// Runs a last, fenced statement. It commits only if that gives a row.
    pub(crate) async fn commit_with(mut self, statement: Statement) -> Result<PgRow, Report> {
        if self.is_nested() {
            return Err(left_nested());
        }
        match statement.fetch_optional(self.connection()).await {
            Ok(Some(row)) => self.commit().await.map(|()| row),
            Ok(None) => Err(self.roll_back(Report::fenced()).await),
            Err(error) => Err(self.roll_back(not_completed(&error)).await),
        }
    }

    pub(crate) fn connection(&mut self) -> &mut PgConnection {
        &mut self.connection
    }

    pub(crate) async fn set_parent(&mut self, parent: Option<Uuid>) -> Result<(), sqlx::Error> {
        sqlx::raw_sql(AssertSqlSafe(parent_setting(parent))).execute(self.connection()).await?;
        Ok(())
    }

    /// False once one of its statements has failed.
    pub(crate) async fn is_usable(&mut self) -> bool {
        sqlx::raw_sql("select").execute(self.connection()).await.is_ok()
    }

    /// Completes the task and commits, unless the attempt has been fenced off.
    pub(crate) async fn complete(mut self, attempt: &Attempt, result: Option<String>) -> Report {
        if self.is_nested() {
            return left_nested();
        }
        let complete = sqlx::query_scalar(COMPLETE)
            .bind(attempt.task_id)
            .bind(attempt.id)
            .bind(result)
            .bind(attempt.stored_trace());
        match complete.fetch_one(self.connection()).await {
            Ok(true) => self.commit().await.err().unwrap_or(Report::of(Outcome::Committed)),
            Ok(false) => self.roll_back(Report::fenced()).await,
            Err(error) => self.roll_back(not_completed(&error)).await,
        }
    }

    /// Completes a batch's tasks and commits. If any attempt has been fenced off, it rolls back, and
    /// returns those.
    pub(crate) async fn complete_batch(
        mut self,
        reports: &[ReportRecord<'_>],
    ) -> Result<Vec<Uuid>, Report> {
        if self.is_nested() {
            return Err(left_nested());
        }
        let complete = sqlx::query_scalar::<_, Vec<Uuid>>("select postrider._commit_batch($1)");
        match complete.bind(Json(reports)).fetch_one(self.connection()).await {
            Ok(fenced) if fenced.is_empty() => self.commit().await.map(|()| fenced),
            Ok(fenced) => {
                self.roll_back(Report::fenced()).await;
                Ok(fenced)
            }
            Err(error) => Err(self.roll_back(not_completed(&error)).await),
        }
    }

    fn is_nested(&self) -> bool {
        PgTransactionManager::get_transaction_depth(&self.connection) != 1
    }

    pub(crate) async fn commit(mut self) -> Result<(), Report> {
        // If it did commit, PostgreSQL takes any report for success.
        let committed = PgTransactionManager::commit(&mut self.connection).await;
        committed.map_err(|error| failure_of("COMMIT was not confirmed", &error).abandoning())?;
        self.is_open = false;
        Ok(())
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

fn begin_statement(attempt: &Attempt, parent: Option<Uuid>) -> String {
    let limit = (attempt.timeout + BACKSTOP).as_millis().min(i32::MAX as u128);
    // The name lets the rescuer find this backend; see `_transaction_tag`.
    format!(
        "begin read write; set local application_name = 'postrider:{}'; {}; \
         set local statement_timeout = {limit}; \
         set local idle_in_transaction_session_timeout = {limit}",
        attempt.id,
        parent_setting(parent)
    )
}

/// `_running_task` reads it.
fn parent_setting(parent: Option<Uuid>) -> String {
    format!("set local postrider.task_id = '{}'", parent.map(String::from).unwrap_or_default())
}

pub(crate) fn no_connection(cause: String) -> Report {
    Report::without_connection(format!("the task got no transaction: {cause}"))
}

impl From<sqlx::Error> for Report {
    fn from(error: sqlx::Error) -> Self {
        failure_of("the task's steps could not be read or saved", &error)
    }
}

fn left_nested() -> Report {
    let problem = "the handler left a nested transaction open";
    Report::because(Outcome::Failed(None), "transaction", problem).abandoning()
}

fn not_completed(error: &sqlx::Error) -> Report {
    let code = error.as_database_error().and_then(|refusal| refusal.code());
    if code.is_some_and(|code| code == IN_FAILED_TRANSACTION) {
        let problem = "the handler returned Ok after a statement in its transaction had failed";
        return Report::because(Outcome::Failed(None), "transaction", problem);
    }
    failure_of("the task could not be completed", error)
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
