use std::{
    fmt,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, PgConnection, PgPool, Postgres, Row,
    SqlSafeStr, SqlStr,
    postgres::{PgArguments, PgConnectOptions, PgRow},
    query::Query,
};
use tokio::time::timeout;

use crate::{Error, error::has_code, sources::VERSION};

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
    timeouts: Timeouts,
    /// Set once a pooler has refused settings at connection time.
    is_behind_pooler: bool,
    open: Option<Open>,
}

/// The server's own, so that it ends what this side has given up, and backends cannot pile up.
#[derive(Clone, Copy)]
struct Timeouts {
    lock: Duration,
    statement: Duration,
}

struct Open {
    connection: PgConnection,
    in_transaction: bool,
    /// Whether a lone statement needs a transaction around it: to get READ COMMITTED or the
    /// timeouts, or to stay on one server behind a pooler that cannot keep prepared statements.
    wraps_statements: bool,
    used_at: Instant,
}

const CANCEL_GRACE: Duration = Duration::from_secs(2);
/// The deadline applies to each row, so a statement with a large answer may take several.
const DEADLINES_PER_STATEMENT: u32 = 6;
/// A firewall may have dropped a connection that was idle for this long, so it is tested first.
const LONG_IDLE: Duration = Duration::from_secs(20);
const PING_DEADLINE: Duration = Duration::from_secs(1);
/// A pooler's protocol violation, or a value that the server's system does not support.
const SETTINGS_REFUSED: [&str; 2] = ["08P01", "22023"];
/// The server notices a client that has gone, and its probes keep firewalls from dropping others.
const CONNECTION_CHECKS: [(&str, &str); 3] = [
    ("client_connection_check_interval", "1000"),
    ("tcp_keepalives_idle", "15"),
    ("tcp_keepalives_interval", "5"),
];

impl Session {
    /// Connects as `pool` does, on first use.
    pub fn new(pool: &PgPool, deadline: Duration) -> Self {
        let timeouts =
            Timeouts { lock: deadline * 4 / 5, statement: deadline * DEADLINES_PER_STATEMENT };
        Self { pool: pool.clone(), deadline, timeouts, is_behind_pooler: false, open: None }
    }

    /// One whose statements the server ends at `limit`, however many rows they give.
    pub fn cancelling(pool: &PgPool, limit: Duration) -> Self {
        let deadline = limit + CANCEL_GRACE;
        Self {
            timeouts: Timeouts { lock: deadline, statement: limit },
            ..Self::new(pool, deadline)
        }
    }

    /// Waits for a lock only this long, for a session that several jobs share.
    #[must_use]
    pub fn lock_timeout(mut self, limit: Duration) -> Self {
        self.timeouts.lock = limit;
        self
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
        let wrapped = open.wraps_statements && !open.in_transaction;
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
        self.open = Some(Open { used_at: Instant::now(), ..open });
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
        let [lock, statement] =
            self.timeouts.settings().map(|(name, value)| format!("{name} = {value}"));
        AssertSqlSafe(format!(
            "begin isolation level read committed; set local {lock}; set local {statement};
            set local idle_in_transaction_session_timeout = '30s'"
        ))
        .into_sql_str()
    }

    async fn switch(&mut self, statement: SqlStr, in_transaction: bool) -> Result<(), Error> {
        let mut open = self.take().await?;
        within(self.deadline, sqlx::raw_sql(statement).execute(&mut open.connection)).await?;
        self.open = Some(Open { in_transaction, used_at: Instant::now(), ..open });
        Ok(())
    }

    async fn take(&mut self) -> Result<Open, Error> {
        if let Some(mut open) = self.open.take()
            && open.is_alive().await
        {
            return Ok(open);
        }
        let options = self.pool.connect_options();
        let opened = timeout(self.deadline, self.connect(&options)).await;
        opened.unwrap_or_else(|elapsed| Err(sqlx::Error::Io(elapsed.into()))).map_err(|source| {
            Error::Connect {
                address: format!("{}:{}", options.get_host(), options.get_port()),
                source,
            }
        })
    }

    async fn connect(&mut self, options: &PgConnectOptions) -> Result<Open, sqlx::Error> {
        let plain = without_extras(options.clone());
        let settings = self.timeouts.settings();
        let tuned = plain.clone().options(settings).options(CONNECTION_CHECKS);
        let first_choice = if self.is_behind_pooler { &plain } else { &tuned };
        let mut connection = match first_choice.connect().await {
            Err(error) if has_code(&error, &SETTINGS_REFUSED) && !self.is_behind_pooler => {
                let connection = plain.connect().await?;
                self.is_behind_pooler = true;
                connection
            }
            opened => opened?,
        };
        // A pooler may also drop the settings without a word.
        let is_ready = format!(
            "select current_setting('default_transaction_isolation') = 'read committed'
                and current_setting('statement_timeout')::interval = '{} ms'",
            self.timeouts.statement.as_millis()
        );
        let is_ready: bool =
            sqlx::raw_sql(AssertSqlSafe(is_ready)).fetch_one(&mut connection).await?.try_get(0)?;
        let wraps_statements = !is_ready || !keeps_statements(options);
        Ok(Open { connection, in_transaction: false, wraps_statements, used_at: Instant::now() })
    }
}

/// Drops what sqlx asks for by itself: a setting that PgBouncer refuses, and a log of statements.
pub fn without_extras(options: PgConnectOptions) -> PgConnectOptions {
    options.extra_float_digits(None).disable_statement_logging()
}

fn keeps_statements(options: &PgConnectOptions) -> bool {
    // Only the URL tells, and making it panics on a socket's folder or an unusual user name.
    let url = options.clone().host("localhost").username("user").to_url_lossy();
    !url.query_pairs().any(|(name, value)| name == "statement-cache-capacity" && value == "0")
}

impl Timeouts {
    fn settings(self) -> [(&'static str, u128); 2] {
        [("lock_timeout", self.lock.as_millis()), ("statement_timeout", self.statement.as_millis())]
    }
}

impl Open {
    async fn is_alive(&mut self) -> bool {
        self.in_transaction
            || self.used_at.elapsed() < LONG_IDLE
            || within(PING_DEADLINE, self.connection.ping()).await.is_ok()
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
