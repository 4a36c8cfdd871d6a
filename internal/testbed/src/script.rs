//! A task whose payload tells its handler what to do.

use std::{
    sync::atomic::{AtomicI32, Ordering},
    time::Duration,
};

use postrider_producer::{FollowUp, NewTask, RetryPolicy, Task};
use postrider_worker::{TaskContext, TaskError};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::PgPool;
use tokio::time::sleep;

/// The variable with a way to the database that no proxy or role gets in the way of.
pub const RECORD_URL: &str = "TESTBED_RECORD_URL";

/// The tables that scripts write. None has a unique constraint, which could hide a double.
pub const TABLES: &str = "
    create table starts (task_id uuid, worker text, running integer, at timestamptz default clock_timestamp());
    create index on starts (task_id);
    create table effects (task_id uuid, attempt_id uuid, at timestamptz default clock_timestamp());
    create table counter as select 0 as value;
    create table batches (task_ids uuid[]);
    create table gate ();";

/// The steps of each run in turn. The last list repeats.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Script {
    runs: Vec<Vec<Step>>,
}

impl Task for Script {
    const KIND: &'static str = "script";
    const RETRY: RetryPolicy = RetryPolicy::new().backoff_base(Duration::from_millis(10));
}

/// A script with a follow-up for its death.
#[derive(Debug, Deserialize, Serialize)]
pub struct Mortal(pub Script);

impl Task for Mortal {
    const KIND: &'static str = "mortal";
    const RETRY: RetryPolicy = Script::RETRY.max_attempts(2);
    const ON_DEAD: Option<FollowUp> = Some(FollowUp::of::<FollowUpScript>());
}

/// The follow-up of [`Mortal`].
#[derive(Debug, Deserialize, Serialize)]
pub struct FollowUpScript(pub Script);

impl Task for FollowUpScript {
    const KIND: &'static str = "mourner";
}

/// One thing that a handler does.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Step {
    /// Adds a row to `effects` in the task's transaction.
    Write,
    /// Runs SQL in the task's transaction.
    Sql(String),
    /// Runs SQL in the task's transaction, and ignores its failure.
    CarelessSql(String),
    /// Enqueues a script in the task's transaction.
    Enqueue(Script),
    /// Waits for [`Bed::open_gate`](crate::Bed::open_gate).
    Gate,
    /// Waits this many milliseconds.
    Sleep(u64),
    /// Blocks the thread for this many milliseconds.
    Block(u64),
    /// Adds this many numbered lines to the timeline, with progress.
    Log(u64),
    /// Never returns.
    Hang,
    /// Panics.
    Panic,
    /// Kills the process.
    Die,
    /// Fails, to be retried.
    Fail(String),
    /// Fails, to be retried after this long.
    FailFor(Duration),
    /// Fails, and holds its limits for this long.
    Throttle(Duration),
    /// Fails, and holds its tenant for this long.
    ThrottleTenant(Duration),
    /// Succeeds with the name of the compute thread that it ran on, or panics there.
    Compute {
        /// Whether the job panics.
        panics: bool,
    },
    /// Fails for good, with the code `doomed`.
    Doom,
    /// Asks to run again after this long.
    Snooze(Duration),
    /// Has nothing to do.
    Skip,
    /// Has nothing to do, and gives this code.
    SkipWith(String),
    /// Logs a line inside a span of its own.
    LogInSpan,
    /// Succeeds with a result.
    Return(Value),
    /// Succeeds with a result that PostgreSQL cannot store.
    ReturnNul,
}

impl Script {
    /// Takes the same steps in every run.
    pub fn of(steps: impl Into<Vec<Step>>) -> Self {
        Self { runs: vec![steps.into()] }
    }

    /// Writes one effect.
    pub fn writing() -> Self {
        Self::of([Step::Write])
    }

    /// Takes these steps from the next run on.
    pub fn then(mut self, steps: impl Into<Vec<Step>>) -> Self {
        self.runs.push(steps.into());
        self
    }

    /// The task, for further settings.
    pub fn task(&self) -> NewTask {
        NewTask::new(self)
    }
}

impl From<Script> for NewTask {
    fn from(script: Script) -> Self {
        script.task()
    }
}

/// The state of a worker that runs scripts.
#[derive(Debug)]
pub struct Stage {
    worker: String,
    pub(crate) record: PgPool,
    running: AtomicI32,
}

impl Stage {
    /// `record` is for `starts` and `gate`, which lie outside the task's transaction.
    pub fn new(worker: &str, record: PgPool) -> Self {
        Self { worker: worker.to_owned(), record, running: AtomicI32::new(0) }
    }

    pub(crate) async fn gate(&self) {
        let is_open = || sqlx::query("select from gate").fetch_optional(&self.record);
        while !matches!(is_open().await, Ok(Some(_))) {
            sleep(Duration::from_millis(50)).await;
        }
    }
}

struct Presence<'a>(&'a AtomicI32);

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

/// The handler of [`Script`].
pub async fn perform(script: Script, ctx: &mut TaskContext<Stage>) -> Result<Value, TaskError> {
    let stage = ctx.state();
    let running = stage.running.fetch_add(1, Ordering::SeqCst) + 1;
    let _presence = Presence(&stage.running);
    let start = "insert into starts values ($1, $2, $3) returning (select count(*) from starts where task_id = $1)";
    let start = sqlx::query_scalar(start).bind(ctx.task_id()).bind(&stage.worker).bind(running);
    let earlier_runs: i64 = start.fetch_one(&stage.record).await?;

    for step in
        script.runs.get(earlier_runs as usize).or(script.runs.last()).into_iter().flatten().cloned()
    {
        match step {
            Step::Write => {
                let write = sqlx::query("insert into effects values ($1, $2)").bind(ctx.task_id());
                write.bind(ctx.attempt_id()).execute(ctx.tx().await?).await?;
            }
            Step::Sql(sql) => {
                _ = sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(ctx.tx().await?).await?
            }
            Step::CarelessSql(sql) => {
                drop(sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(ctx.tx().await?).await)
            }
            Step::Enqueue(child) => drop(child.task().enqueue(ctx.tx().await?).await?),
            Step::Gate => stage.gate().await,
            Step::Sleep(millis) => sleep(Duration::from_millis(millis)).await,
            Step::Block(millis) => std::thread::sleep(Duration::from_millis(millis)),
            Step::Log(lines) => (1..=lines).for_each(|line| {
                ctx.log(format_args!(
                    "line {line} for https://ann:secret@example.com/{}",
                    "é".repeat(1000)
                ));
                ctx.progress(line, lines);
            }),
            Step::Hang => std::future::pending().await,
            Step::Panic => std::panic::resume_unwind(Box::new("as scripted")),
            Step::Die => {
                rustix::process::kill_process(rustix::process::getpid(), crate::Signal::KILL)?
            }
            Step::Fail(error) => return Err(error.into()),
            Step::FailFor(delay) => return Err(TaskError::retry_after(delay, "not now")),
            Step::Throttle(delay) => return Err(TaskError::throttled(delay, "slow down")),
            Step::ThrottleTenant(delay) => {
                return Err(TaskError::tenant_throttled(delay, "slow down"));
            }
            Step::Compute { panics: true } => {
                ctx.compute(|| std::panic::resume_unwind(Box::new("as scripted"))).await
            }
            Step::Compute { panics: false } => {
                return Ok(ctx.compute(|| std::thread::current().name().into()).await);
            }
            Step::Doom => return Err(TaskError::permanent("no use").code("doomed")),
            Step::Snooze(delay) => return Err(TaskError::snooze(delay)),
            Step::Skip => return Err(TaskError::skip("nothing to do")),
            Step::SkipWith(code) => return Err(TaskError::skip("nothing to do").code(code)),
            Step::LogInSpan => tracing::info_span!("own").in_scope(|| tracing::info!("inside")),
            Step::Return(result) => return Ok(result),
            Step::ReturnNul => return Ok("\0".into()),
        }
    }
    Ok(Value::Null)
}
