use std::{env, ffi::OsStr, ops::RangeInclusive, process::Command, thread, time::Duration};

use anyhow::{Context, Result};
use postrider_producer::NewTask;
use sqlx::{
    AssertSqlSafe, Connection, Decode, PgConnection, PgPool, Postgres, Type,
    postgres::PgPoolOptions,
};
use url::Url;
use uuid::Uuid;

use crate::{RawBroker, Servers, eventually, script};

const CLEAN_UP_DEADLINE: Duration = Duration::from_secs(20);
/// The queues that `POSTRIDER_TEST_BUNDLE` applies to.
const USUAL_QUEUES: [&str; 2] = ["default", "other"];

/// A database of one's own, and with it a namespace on the broker. Both go when this is dropped.
#[derive(Debug)]
pub struct Bed {
    /// A superuser's connections to the database.
    pub pool: PgPool,
    /// The database's URL.
    pub database_url: String,
    /// The broker's URL.
    pub amqp_url: String,
    /// The database's name.
    pub name: String,
    servers: Servers,
}

impl Bed {
    /// A migrated database on the shared servers.
    pub async fn new() -> Result<Self> {
        Self::on(Servers::shared()?).await
    }

    /// A migrated database on these servers.
    pub async fn on(servers: Servers) -> Result<Self> {
        Self::empty(servers, None).await?.migrated().await
    }

    /// A database without the schema.
    pub async fn empty(servers: Servers, name: Option<&str>) -> Result<Self> {
        let name = name.map_or_else(|| format!("test_{}", Uuid::now_v7().simple()), str::to_owned);
        let mut admin = PgConnection::connect(&servers.database_url)
            .await
            .context("cannot reach PostgreSQL")?;
        sqlx::raw_sql(AssertSqlSafe(format!("create database {name}"))).execute(&mut admin).await?;
        let mut url = Url::parse(&servers.database_url)?;
        url.set_path(&name);
        let pool = PgPoolOptions::new().max_connections(8).connect_lazy(url.as_str())?;
        Ok(Self {
            pool,
            database_url: url.into(),
            amqp_url: servers.amqp_url.clone(),
            name,
            servers,
        })
    }

    /// Adds the schema, and the tables that [`script`] tasks write.
    pub async fn migrated(self) -> Result<Self> {
        postrider_schema::migrate(&self.pool).await?;
        self.run(script::TABLES).await?;
        if let Ok(size) = env::var("POSTRIDER_TEST_BUNDLE") {
            for queue in USUAL_QUEUES {
                self.set_bundle(queue, size.parse()?).await?;
            }
        }
        Ok(self)
    }

    /// Sets how many tasks share a ticket.
    pub async fn set_bundle(&self, queue: &str, size: u16) -> Result<()> {
        self.run(format!(
            "select postrider._set_queue('{queue}', jsonb_build_object('bundle', {size}))"
        ))
        .await
    }

    /// Changes the settings of a `queue`, `kind` or `limit`; `changes` is a JSON object of columns.
    pub async fn set_limit(&self, scope: &str, name: &str, changes: &str) -> Result<()> {
        self.run(format!("select postrider._set_limit('{scope}', '{name}', '{changes}')")).await
    }

    /// Changes a tenant's settings; `changes` is a JSON object of columns.
    pub async fn set_tenant(&self, name: &str, changes: &str) -> Result<()> {
        self.run(format!("select postrider._set_tenant('{name}', '{changes}')")).await
    }

    /// Enqueues tasks in one transaction.
    pub async fn enqueue_all(&self, tasks: impl IntoIterator<Item = NewTask>) -> Result<Vec<Uuid>> {
        let tasks = Vec::from_iter(tasks);
        let enqueued =
            postrider_producer::enqueue_many(&mut *self.pool.acquire().await?, tasks).await?;
        Ok(enqueued.iter().map(|task| task.id).collect())
    }

    /// Publishes `{"n": n}` for each n, under a topic that no other bed has. `more` adds SQL
    /// arguments.
    pub async fn publish(
        &self,
        topic: &str,
        numbers: RangeInclusive<u32>,
        more: &str,
    ) -> Result<()> {
        let (name, (first, last)) = (&self.name, numbers.into_inner());
        let publish =
            format!("postrider.publish('{name}.{topic}', jsonb_build_object('n', n){more})");
        self.run(format!("select {publish} from generate_series({first}, {last}) n")).await
    }

    /// Runs statements.
    pub async fn run(&self, sql: impl AsRef<str>) -> Result<()> {
        let sql = sql.as_ref();
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&self.pool)
            .await
            .with_context(|| sql.to_owned())?;
        Ok(())
    }

    /// The first column of every row.
    pub async fn column<T>(&self, sql: impl AsRef<str>) -> Result<Vec<T>>
    where
        T: for<'r> Decode<'r, Postgres> + Type<Postgres> + Send + Unpin,
    {
        let sql = sql.as_ref();
        sqlx::query_scalar(AssertSqlSafe(sql))
            .fetch_all(&self.pool)
            .await
            .with_context(|| sql.to_owned())
    }

    /// The first column of the last row.
    pub async fn get<T>(&self, sql: impl AsRef<str>) -> Result<T>
    where
        T: for<'r> Decode<'r, Postgres> + Type<Postgres> + Send + Unpin,
    {
        self.column(&sql).await?.pop().with_context(|| format!("no row from: {}", sql.as_ref()))
    }

    /// `select count(*) from` these rows.
    pub async fn count(&self, rows: impl AsRef<str>) -> Result<i64> {
        self.get(format!("select count(*) from {}", rows.as_ref())).await
    }

    /// Waits until there are this many such rows.
    pub async fn until_count(&self, rows: impl AsRef<str>, wanted: i64) -> Result<()> {
        let rows = rows.as_ref();
        let reached = eventually(&format!("{wanted} of {rows}"), async || {
            Ok(self.count(rows).await? == wanted)
        })
        .await;
        if reached.is_err() {
            let summary =
                "select concat_ws(' ', count(*), state, kind, 'attempt', attempt, last_error)
                from postrider.tasks group by state, kind, attempt, last_error limit 20";
            eprintln!(
                "found {:?}; tasks: {:#?}",
                self.count(rows).await,
                self.column::<String>(summary).await
            );
        }
        reached
    }

    /// Waits for a task to be in a state.
    pub async fn until_state(&self, task: Uuid, state: &str) -> Result<()> {
        self.until_count(format!("postrider.tasks where id = '{task}' and state = '{state}'"), 1)
            .await
    }

    /// Waits until this many tasks have succeeded.
    pub async fn until_succeeded(&self, tasks: i64) -> Result<()> {
        self.until_count("postrider.tasks where state = 'succeeded'", tasks).await
    }

    /// Waits until relays have published all tasks that are due. It does not wait for events.
    pub async fn until_published(&self) -> Result<()> {
        self.until_count("postrider._outbox where deliver_at <= now()", 0).await
    }

    /// How a task's attempts ended, in order.
    pub async fn outcomes(&self, task: Uuid) -> Result<Vec<String>> {
        let outcome = "concat_ws(':', coalesce(outcome, 'running'), error_code)";
        self.column(format!(
            "select {outcome} from postrider.attempts where task_id = '{task}' order by started_at"
        ))
        .await
    }

    /// Enqueues a task in a transaction of its own.
    pub async fn enqueue(&self, task: impl Into<NewTask>) -> Result<Uuid> {
        Ok(task.into().enqueue(&mut *self.pool.acquire().await?).await?.id)
    }

    /// Enqueues a task this many times, in one transaction.
    pub async fn enqueue_copies(
        &self,
        task: impl Into<NewTask>,
        copies: usize,
    ) -> Result<Vec<Uuid>> {
        self.enqueue_all(std::iter::repeat_n(task.into(), copies)).await
    }

    /// Adds tasks that are dead without having run. Their keys, and payloads' `n`, count from 1.
    pub async fn add_dead(&self, kind: &str, tasks: u32) -> Result<()> {
        self.run(format!(
            "select postrider.enqueue('{kind}', jsonb_build_object('n', n), key => n::text, max_attempts => 1)
            from generate_series(1, {tasks}) n; {}",
            Self::finishing("dead", &format!("kind = '{kind}'"))
        ))
        .await
    }

    /// Statements that put pending tasks in a final state at once.
    pub fn finishing(state: &str, condition: &str) -> String {
        format!(
            "set local search_path = postrider;
            delete from _outbox where task_id in (select id from _live where {condition});
            select _archive(array(
                 select _new_transition(ctid, '{state}', error_code => 'down',
                     error => 'order ' || id || ' failed after 30 s')
                 from _live where {condition}))"
        )
    }

    /// Replays one dead task.
    pub async fn replay(&self, task: Uuid) -> Result<()> {
        let action = "postrider._record_action('test', 'dead replay', '{}', null)";
        self.run(format!("select postrider._start_replay({action}, '{{{task}}}', now(), null, null, 100, 1, 1, 1)"))
            .await
    }

    /// Lets scripts past [`script::Step::Gate`].
    pub async fn open_gate(&self) -> Result<()> {
        self.run("insert into gate default values").await
    }

    /// The prefix of this database's broker names, after `postrider.`.
    pub async fn namespace(&self) -> Result<String> {
        self.get("select namespace from postrider._identity()").await
    }

    /// A new connection to the broker.
    pub async fn broker(&self) -> Result<RawBroker> {
        RawBroker::connect(&self.amqp_url, &self.namespace().await?).await
    }

    /// A command that has this database and broker, and no other setting, in its environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars()
            .filter(|(name, _)| name.starts_with("OTEL_") || name.starts_with("POSTRIDER_"))
        {
            command.env_remove(name);
        }
        command
            .env_remove("RUST_LOG")
            .env("DATABASE_URL", &self.database_url)
            .env("AMQP_URL", &self.amqp_url);
        command.env(script::RECORD_URL, &self.database_url);
        command
    }

    /// Runs on a runtime of its own, so it must not use the pool.
    async fn clean_up(&self) -> Result<()> {
        let mut connection = PgConnection::connect(&self.database_url).await?;
        let names = "select namespace, array(
            select 'queue.' || name from postrider._queue union all select 'subscription.' || name from postrider._subscription)
            from postrider._identity()";
        if let Ok((namespace, queues)) =
            sqlx::query_as::<_, (String, Vec<String>)>(names).fetch_one(&mut connection).await
            && let Ok(broker) = RawBroker::connect(&self.amqp_url, &namespace).await
        {
            broker.delete_all(&queues).await?;
        }
        let mut admin = PgConnection::connect(&self.servers.database_url).await?;
        sqlx::raw_sql(AssertSqlSafe(format!("drop database {} with (force)", self.name)))
            .execute(&mut admin)
            .await?;
        Ok(())
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        // A server that the test has stopped takes its data with it anyway.
        let clean_up = || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
            runtime.block_on(async {
                tokio::time::timeout(CLEAN_UP_DEADLINE, self.clean_up()).await.ok()
            })
        };
        thread::scope(|scope| drop(scope.spawn(clean_up).join()));
    }
}
