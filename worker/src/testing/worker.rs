use std::{fmt, sync::Arc, time::Duration};

use postrider_producer::internal::{Part, open_json, open_text};
use postrider_schema::internal::{Session, interval};
use serde::Deserialize;
use serde_json::Value;
use sqlx::{
    Postgres, Row,
    postgres::{PgArguments, PgRow},
    query::Query,
    types::Json,
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use uuid::Uuid;

use crate::{
    Error, NewTask, TaskState, WorkerBuilder,
    attempt::{Attempt, Claimed, attempt_columns},
    call,
    ended::ReportRecord,
    facilities::Facilities,
    report::{Outcome, Report},
    settings::Settings,
};

const DEADLINE: Duration = Duration::from_secs(30);
/// A task that snoozes or enqueues itself for ever must fail the test, not hang it.
pub(super) const MAX_CALLS: usize = 2000;
const START: &str = concat!(
    "select ",
    attempt_columns!(),
    ", (task).queue from (select t as task from postrider._start_in_test($1, $2, $3, $4, $5, $6) t) started"
);

/// Runs a worker's handlers in your test, one attempt at a time, with no relay and no RabbitMQ.
///
/// Transactions, timeouts, panics, retries and follow-ups work as in production. No task waits for
/// its time, but a workflow's sleeps and timeouts, and schedules, follow a clock that
/// [`advance`](Self::advance) moves. Limits and pauses play no part.
pub struct TestWorker {
    pub(super) settings: Settings,
    pub(super) facilities: Arc<Facilities>,
    pub(super) session: Mutex<Session>,
    /// How far the test's clock is ahead of the database's.
    pub(super) skew: Mutex<Duration>,
}

/// How an attempt ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ran {
    /// The task's id.
    pub task_id: Uuid,
    /// The task's kind.
    pub kind: String,
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// The task's state afterwards. It is pending after a retry or a snooze.
    pub state: TaskState,
    /// How long a pending task would wait for its next attempt.
    pub retry_in: Option<Duration>,
    /// What a workflow now waits for, such as `signal:packed`.
    pub waiting_for: Option<String>,
    /// What the handler returned in `Ok`, or null.
    pub result: Value,
    /// Why it failed or was skipped. A snooze has none.
    pub error: Option<String>,
    /// That of [`TaskError::code`](crate::TaskError::code), or one such as `timeout` or `panic`.
    pub error_code: Option<String>,
}

#[derive(Deserialize)]
struct Recorded {
    state: String,
    result: Value,
    retry_in: Option<f64>,
    waiting_for: Option<String>,
}

impl TestWorker {
    /// Takes the builder that your worker is made from, and ignores its AMQP URL. It migrates the
    /// database, and runs the warm-up hook once.
    pub async fn new<S: Send + Sync + 'static>(builder: WorkerBuilder<S>) -> Result<Self, Error> {
        let settings = builder.into_settings()?;
        postrider_schema::migrate(&settings.pool).await?;
        if let Some(hook) = &settings.warm_up {
            hook().await.map_err(|error| Error::Invalid(format!("the warm-up failed: {error}")))?;
        }
        let session = Mutex::new(Session::new(&settings.pool, DEADLINE));
        Ok(Self {
            facilities: settings.start_facilities(CancellationToken::new())?,
            session,
            settings,
            skew: Mutex::default(),
        })
    }

    /// Enqueues a task, and runs its first attempt. If a pending task holds its key, that one runs.
    pub async fn run(&self, task: NewTask) -> Result<Ran, Error> {
        self.run_attempt(task, 1).await
    }

    /// Enqueues a task, and runs it as if the attempts before `number` had failed.
    pub async fn run_attempt(&self, task: NewTask, number: u32) -> Result<Ran, Error> {
        let number = i32::try_from(number).ok().filter(|number| *number > 0);
        let number = number.ok_or(Error::Invalid("attempts are numbered from 1".to_owned()))?;
        let claimed = self.start_task(self.enqueue(task).await?, Some(number)).await?;
        if claimed.attempt.number > claimed.attempt.last_number() {
            let problem =
                format!("the task is dead after attempt {}", claimed.attempt.last_number());
            self.report(&claimed.attempt, Report::of(Outcome::Cancelled)).await?;
            return Err(Error::Invalid(problem));
        }
        self.finish(claimed).await
    }

    /// Enqueues tasks of one kind, and runs their first attempts in one call of its batch handler.
    /// The answers are in the order of `tasks`.
    pub async fn run_batch(
        &self,
        tasks: impl IntoIterator<Item = NewTask>,
    ) -> Result<Vec<Ran>, Error> {
        let tasks: Vec<_> = tasks.into_iter().collect();
        let mut batch: Vec<Claimed> = Vec::new();
        for task in tasks {
            batch.push(self.start_task(self.enqueue(task).await?, None).await?);
        }
        let fits = |task: &Claimed| {
            task.attempt.kind == batch[0].attempt.kind && batch.len() <= self.batch_size(task)
        };
        if !batch.iter().all(fits) {
            for task in &batch {
                self.report(&task.attempt, Report::of(Outcome::Cancelled)).await?;
            }
            let problem = "the tasks must be of one kind, and no more than its handler takes";
            return Err(Error::Invalid(problem.to_owned()));
        }
        self.finish_all(batch).await
    }

    /// Runs a task as if its worker died just before the commit, and then again. Returns the second
    /// attempt.
    ///
    /// What the handler writes through [`tx`](crate::TaskContext::tx) is there once afterwards.
    /// Any other effect is there twice, unless it is idempotent.
    pub async fn run_twice(&self, task: NewTask) -> Result<Ran, Error> {
        let id = self.enqueue(task).await?;
        let first = self.start_task(id, None).await?;
        // Ending the attempt beforehand fences its transaction off. A shutdown does that uncharged.
        let outcome =
            if first.attempt.is_last() { Outcome::Released(Duration::ZERO) } else { Outcome::Lost };
        self.report(&first.attempt, Report::of(outcome)).await?;
        match self.call(vec![first]).await?.remove(0).1 {
            Report { outcome: Outcome::Succeeded | Outcome::Fenced, .. } => {
                self.finish(self.start_task(id, None).await?).await
            }
            Report { outcome, error, .. } => Err(Error::Invalid(format!(
                "the first run did not succeed: {}",
                error.as_deref().unwrap_or(outcome.as_sql())
            ))),
        }
    }

    /// Runs the pending tasks of this worker's queues and kinds, the earliest due first, until none
    /// is left. That includes delayed tasks, retries, and whatever the handlers enqueue.
    /// A workflow runs until it waits for a signal or for the clock.
    ///
    /// A batch handler gets as many of them as it takes. It fails after 2,000 calls.
    pub async fn drain(&self) -> Result<Vec<Ran>, Error> {
        self.drain_all(self.settings.queues.keys().map(String::as_str).collect()).await
    }

    /// From now on, each workflow crashes once just before each commit of a step or checkpoint, and
    /// once just after it. Those attempts have the error code `crash`, and do not count.
    ///
    /// What a step writes through its transaction is there once afterwards. Any other effect is
    /// there twice, unless it is idempotent.
    pub fn crash_at_every_step(&self) {
        self.facilities.crashes.get_or_init(Default::default);
    }

    /// Like [`drain`](Self::drain), for one queue.
    pub async fn drain_queue(&self, queue: &str) -> Result<Vec<Ran>, Error> {
        match self.settings.queues.contains_key(queue) {
            true => self.drain_all(vec![queue]).await,
            false => {
                Err(Error::Invalid(format!("the worker does not consume the queue {queue:?}")))
            }
        }
    }

    async fn drain_all(&self, queues: Vec<&str>) -> Result<Vec<Ran>, Error> {
        let (mut attempts, mut calls) = (Vec::new(), 0);
        let kinds: Vec<_> = self.settings.handlers.keys().map(String::as_str).collect();
        while let Some(first) = self.start(None, None, &queues, &kinds).await? {
            let (size, kind) = (self.batch_size(&first), first.attempt.kind.clone());
            let mut batch = vec![first];
            while batch.len() < size
                && let Some(next) = self.start(None, None, &queues, &[&kind]).await?
            {
                batch.push(next);
            }
            attempts.extend(self.finish_all(batch).await?);
            calls += 1;
            if calls > MAX_CALLS {
                let problem = format!("{kind} still runs after {MAX_CALLS} attempts in one drain");
                return Err(Error::Invalid(problem));
            }
        }
        Ok(attempts)
    }

    fn batch_size(&self, task: &Claimed) -> usize {
        let index = self.settings.batch_kind(&task.attempt.kind);
        index.map_or(1, |index| self.settings.batch_kinds[index].1.size)
    }

    async fn enqueue(&self, task: NewTask) -> Result<Uuid, Error> {
        // It starts nothing, but refuses a database in which real workers would run the task.
        self.start(None, None, &[], &[]).await?;
        let mut connection = self.settings.pool.acquire().await.map_err(database)?;
        Ok(task
            .enqueue(&mut connection)
            .await
            .map_err(|error| Error::Invalid(error.to_string()))?
            .id)
    }

    async fn start_task(&self, id: Uuid, number: Option<i32>) -> Result<Claimed, Error> {
        let problem =
            "the task cannot start: it has expired, or one that has finished holds its key";
        self.start(Some(id), number, &[], &[]).await?.ok_or(Error::Invalid(problem.to_owned()))
    }

    async fn start(
        &self,
        task: Option<Uuid>,
        number: Option<i32>,
        queues: &[&str],
        kinds: &[&str],
    ) -> Result<Option<Claimed>, Error> {
        let attempt_id = Uuid::now_v7();
        let start =
            sqlx::query(START).bind(attempt_id).bind(task).bind(number).bind(queues).bind(kinds);
        let skew = *self.skew.lock().await;
        let read = |row: &PgRow| {
            let mut claimed =
                Claimed::read(row, attempt_id, row.try_get("queue")?, Instant::now())?;
            claimed.attempt.started_at += skew;
            Ok(claimed)
        };
        self.ask(start.bind(interval(skew))).await?.first().map(read).transpose().map_err(database)
    }

    async fn call(&self, tasks: Vec<Claimed>) -> Result<Vec<(Arc<Attempt>, Report)>, Error> {
        let limit = tasks.iter().map(|task| task.attempt.timeout).min().unwrap_or_default();
        let Some((members, handler)) = call::prepare(tasks, &self.settings, &self.facilities)
        else {
            return Ok(Vec::new());
        };
        let overdue = |_| vec![call::overdue(&members).abandoning(); members.len()];
        let reports = timeout(limit, handler).await.unwrap_or_else(overdue);
        let ended: Vec<_> = members.into_iter().map(|member| member.attempt).zip(reports).collect();
        for (attempt, report) in &ended {
            if let Some(on_end) = crate::middleware::on_end(attempt, &self.facilities, report) {
                on_end();
            }
        }
        // In production it would wait for a newer worker.
        let is_unreadable = |(_, report): &&(_, Report)| report.outcome == Outcome::Unreadable;
        let Some((attempt, report)) = ended.iter().find(is_unreadable) else { return Ok(ended) };
        let problem = format!("{}: {}", attempt.kind, report.error.as_deref().unwrap_or_default());
        for (attempt, report) in ended {
            self.report(&attempt, report).await?;
        }
        Err(Error::Invalid(problem))
    }

    async fn finish(&self, claimed: Claimed) -> Result<Ran, Error> {
        Ok(self.finish_all(vec![claimed]).await?.remove(0))
    }

    async fn finish_all(&self, tasks: Vec<Claimed>) -> Result<Vec<Ran>, Error> {
        let mut attempts = Vec::new();
        for (attempt, report) in self.call(tasks).await? {
            attempts.push(self.report(&attempt, report).await?);
        }
        Ok(attempts)
    }

    async fn report(&self, attempt: &Attempt, report: Report) -> Result<Ran, Error> {
        let statement = sqlx::query("select postrider._report_in_test($1)");
        let rows = self.ask(statement.bind(Json(ReportRecord::new(attempt, &report)))).await?;
        let recorded = rows.first().ok_or(sqlx::Error::RowNotFound).and_then(|row| row.try_get(0));
        let Json(Recorded { state, result, retry_in, waiting_for }) = recorded.map_err(database)?;
        Ok(Ran {
            task_id: attempt.task_id,
            kind: attempt.kind.clone(),
            attempt: attempt.number,
            state: state.parse().map_err(|error| database(sqlx::Error::Decode(Box::new(error))))?,
            retry_in: retry_in
                .filter(|_| waiting_for.is_none())
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            waiting_for,
            result: opened(result).map_err(database)?,
            error: report.error.map(open_text),
            error_code: report.code,
        })
    }

    pub(super) async fn ask(
        &self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, Error> {
        Ok(self.session.lock().await.fetch_all(query).await?)
    }
}

fn opened(result: Value) -> Result<Value, sqlx::Error> {
    let json = result.to_string();
    let json = open_json(&json, &[Part::Result], None).map_err(sqlx::Error::decode)?;
    serde_json::from_str(&json).map_err(sqlx::Error::decode)
}

pub(super) fn database(error: sqlx::Error) -> Error {
    Error::Database(error.into())
}

impl fmt::Debug for TestWorker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TestWorker")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
