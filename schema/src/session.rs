use std::{fmt, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, ConnectOptions, PgConnection, PgPool, Postgres, Row, SqlSafeStr, SqlStr,
    postgres::{PgArguments, PgConnectOptions, PgRow},
    query::Query,
};
use tokio::time::timeout;

use crate::{Error, sources::VERSION};

/// Returns the database's namespace, once it is known to have a schema that this release can use.
pub async fn namespace_of(session: &mut Session) -> Result<String, Error> {
    let row = session
        .fetch_one(sqlx::query("select version, namespace from postrider._identity()"))
        .await;
    let row = row.map_err(|error| match &error {
        // Someone has made the schema, but nothing in it.
        Error::Database(sqlx::Error::Database(refusal))
            if refusal.code().is_some_and(|code| code == "42883") =>
        {
            Error::Missing
        }
        _ => error,
    })?;
    match row.try_get(0)? {
        found if found < VERSION => Err(Error::TooOld { found, needed: VERSION }),
        _ => Ok(row.try_get(1)?),
    }
}

/// A connection outside the application's pool, on which every wait has a deadline.
///
/// A call that fails or is dropped takes the connection with it, and so rolls back any open
/// transaction. The next call opens another.
pub struct Session {
    pool: PgPool,
    deadline: Duration,
    statement_timeout: Option<Duration>,
    open: Option<Open>,
}

struct Open {
    connection: PgConnection,
    in_transaction: bool,
    /// Whether a lone statement needs a transaction around it: to get READ COMMITTED, or to stay
    /// on one server behind a pooler that cannot keep prepared statements.
    wraps_statements: bool,
}

const BEGIN: &str =
    "begin isolation level read committed; set local idle_in_transaction_session_timeout = '30s'";
const CANCEL_GRACE: Duration = Duration::from_secs(2);

impl Session {
    /// Connects as `pool` does, on first use.
    pub fn new(pool: &PgPool, deadline: Duration) -> Self {
        Self { pool: pool.clone(), deadline, statement_timeout: None, open: None }
    }

    /// One whose statements the server itself ends at `limit`, so that they cannot pile up there.
    pub fn cancelling(pool: &PgPool, limit: Duration) -> Self {
        Self { statement_timeout: Some(limit), ..Self::new(pool, limit + CANCEL_GRACE) }
    }

    /// Runs a statement. The deadline applies to each row, so a large answer may take longer.
    pub async fn fetch_all(
        &mut self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, Error> {
        self.fetch_with(query, Ok).await
    }

    /// Like [`fetch_all`](Self::fetch_all), but holds only one raw row at a time.
    pub async fn fetch_with<T>(
        &mut self,
        query: Query<'_, Postgres, PgArguments>,
        mut read: impl FnMut(PgRow) -> Result<T, sqlx::Error>,
    ) -> Result<Vec<T>, Error> {
        let mut open = self.take().await?;
        let wrapped =
            (open.wraps_statements || self.statement_timeout.is_some()) && !open.in_transaction;
        if wrapped {
            within(self.deadline, sqlx::raw_sql(self.beginning()).execute(&mut open.connection))
                .await?;
        }
        let mut items = Vec::new();
        let mut stream = query.fetch(&mut open.connection);
        while let Some(row) = within(self.deadline, stream.try_next()).await? {
            items.push(read(row)?);
        }
        drop(stream);
        if wrapped {
            within(self.deadline, sqlx::raw_sql("commit").execute(&mut open.connection)).await?;
        }
        self.open = Some(open);
        Ok(items)
    }

    /// Runs a statement that gives one row.
    pub async fn fetch_one(
        &mut self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<PgRow, Error> {
        self.fetch_all(query).await?.pop().ok_or(Error::Database(sqlx::Error::RowNotFound))
    }

    /// Starts a transaction, which the server ends if this process freezes.
    pub async fn begin(&mut self) -> Result<(), Error> {
        self.switch(self.beginning(), true).await
    }

    /// Commits the transaction. Call it only if every statement since `begin` has succeeded.
    pub async fn commit(&mut self) -> Result<(), Error> {
        self.switch("commit".into_sql_str(), false).await
    }

    /// Rolls back the transaction, if one is open, without waiting for the server.
    pub fn abandon(&mut self) {
        self.open.take_if(|open| open.in_transaction);
    }

    fn beginning(&self) -> SqlStr {
        self.statement_timeout.map_or(BEGIN.into_sql_str(), |limit| {
            AssertSqlSafe(format!("{BEGIN}; set local statement_timeout = {}", limit.as_millis()))
                .into_sql_str()
        })
    }

    async fn switch(&mut self, statement: SqlStr, in_transaction: bool) -> Result<(), Error> {
        let mut open = self.take().await?;
        within(self.deadline, sqlx::raw_sql(statement).execute(&mut open.connection)).await?;
        self.open = Some(Open { in_transaction, ..open });
        Ok(())
    }

    async fn take(&mut self) -> Result<Open, Error> {
        if let Some(open) = self.open.take() {
            return Ok(open);
        }
        let options = self.pool.connect_options();
        let opened = timeout(self.deadline, Open::connect(&options)).await;
        opened.unwrap_or_else(|elapsed| Err(sqlx::Error::Io(elapsed.into()))).map_err(|source| {
            Error::Connect {
                address: format!("{}:{}", options.get_host(), options.get_port()),
                source,
            }
        })
    }
}

impl Open {
    async fn connect(options: &Arc<PgConnectOptions>) -> Result<Self, sqlx::Error> {
        let mut connection =
            PgConnectOptions::clone(options).disable_statement_logging().connect().await?;
        let isolation =
            sqlx::raw_sql("show default_transaction_isolation").fetch_one(&mut connection).await?;
        let unprepared = options
            .to_url_lossy()
            .query_pairs()
            .any(|(name, value)| name == "statement-cache-capacity" && value == "0");
        let wraps_statements = unprepared || isolation.try_get::<&str, _>(0)? != "read committed";
        Ok(Self { connection, in_transaction: false, wraps_statements })
    }
}

async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, Error> {
    Ok(timeout(deadline, call).await.map_err(|_| Error::Timeout(deadline))??)
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Session")
            .field("connected", &self.open.is_some())
            .finish_non_exhaustive()
    }
}
