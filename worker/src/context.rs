use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sqlx::PgConnection;
use uuid::Uuid;

use crate::{
    Origin, Shard, TaskError,
    attempt::Attempt,
    facilities::Facilities,
    report::{Outcome, Report},
    transaction::TaskTransaction,
    workflow::History,
};

/// What a handler knows about its attempt, and its way to the task's transaction.
pub struct TaskContext<S> {
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) state: Arc<S>,
    pub(crate) facilities: Arc<Facilities>,
    pub(crate) transaction: Option<TaskTransaction>,
    pub(crate) history: Option<Box<History>>,
}

impl<S> TaskContext<S> {
    pub(crate) fn new(attempt: Arc<Attempt>, state: Arc<S>, facilities: Arc<Facilities>) -> Self {
        Self { attempt, state, facilities, transaction: None, history: None }
    }

    /// The task's transaction, opened on first use with a connection from the worker's pool.
    ///
    /// It commits, together with the task's completion, if the handler returns `Ok`, and rolls
    /// back otherwise. So its writes, and the tasks enqueued in it, happen once. Do not commit it
    /// yourself; `begin` on it makes a savepoint.
    ///
    /// If no connection can be had, the attempt is given back and does not count.
    pub async fn tx(&mut self) -> Result<&mut PgConnection, sqlx::Error> {
        let transaction = match self.transaction.take() {
            Some(open) => open,
            None => {
                let parent = Some(self.attempt.task_id);
                TaskTransaction::begin_for_handler(&self.facilities, &self.attempt, parent).await?
            }
        };
        Ok(self.transaction.insert(transaction).connection())
    }

    /// Runs CPU-bound work on the worker's compute threads, where it holds up no other handler.
    ///
    /// It waits for a free thread. A job that has started runs to its end, even past a timeout.
    pub async fn compute<R: Send + 'static>(
        &mut self,
        job: impl FnOnce() -> R + Send + 'static,
    ) -> R {
        let attempt = Arc::clone(&self.attempt);
        self.facilities.compute.run(move || attempt.computing(job)).await
    }

    /// Counts CPU time that another process has spent on this attempt.
    #[doc(hidden)]
    pub fn add_compute_time(&self, time: Duration) {
        self.attempt.add_compute_time(time);
    }

    /// The time until the attempt's timeout.
    #[doc(hidden)]
    pub fn time_left(&self) -> Duration {
        self.attempt.timeout.saturating_sub(self.attempt.began_at.elapsed())
    }

    /// The failure of an attempt that has reached its timeout, with the handler's last output.
    #[doc(hidden)]
    pub fn timed_out(&self, output: &str) -> TaskError {
        let mut report = self.attempt.overdue();
        if !output.is_empty() {
            report.error = report.error.map(|error| format!("{error}: {output}"));
        }
        TaskError::from_report(report)
    }

    /// Completes once the worker has been told to stop, with what gives the attempt back uncharged.
    #[doc(hidden)]
    pub async fn worker_stops(&self) -> TaskError {
        self.facilities.stopping.cancelled().await;
        TaskError::from_report(Report::of(Outcome::Released(Duration::ZERO)))
    }

    /// Adds a line to the task's timeline, where `postrider tasks show` shows it within a second.
    ///
    /// It never waits, and stays even if the task's transaction rolls back. An attempt keeps its
    /// last 100 lines, each redacted and cut at 1 KiB. A worker that is killed loses its latest.
    pub fn log(&self, line: impl fmt::Display) {
        self.facilities.journal.add_line(
            &self.attempt,
            &line.to_string(),
            &*self.facilities.redactor,
        );
    }

    /// Shows on the task's timeline how far this attempt has come. Only the latest call is kept.
    pub fn progress(&self, done: u64, total: u64) {
        self.facilities.journal.set_progress(&self.attempt, done, total);
    }

    /// The state that the worker was built with.
    pub fn state(&self) -> Arc<S> {
        Arc::clone(&self.state)
    }

    /// Stays the same through retries and replays. Use it as the idempotency key of outside
    /// effects.
    pub fn task_id(&self) -> Uuid {
        self.attempt.task_id
    }

    /// Differs for each attempt, and finds it in logs and traces.
    pub fn attempt_id(&self) -> Uuid {
        self.attempt.id
    }

    /// This attempt's number, from 1. It goes on rising after a replay.
    pub fn attempt(&self) -> u32 {
        self.attempt.number
    }

    /// Whether the task is dead if this attempt fails.
    pub fn is_last_attempt(&self) -> bool {
        self.attempt.is_last()
    }

    /// The task's kind.
    pub fn kind(&self) -> &str {
        &self.attempt.kind
    }

    /// The queue that the task came from.
    pub fn queue(&self) -> &str {
        &self.attempt.queue
    }

    /// The task's key.
    pub fn key(&self) -> Option<&str> {
        self.attempt.key.as_deref()
    }

    /// The label that the task was enqueued with, or inherited from its parent.
    pub fn correlation_id(&self) -> Option<&str> {
        self.attempt.correlation_id.as_deref()
    }

    /// The names and values that the task was enqueued with, or inherited from its parent.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.attempt.metadata
    }

    /// The tenant that the task was enqueued with, or inherited from its parent.
    pub fn tenant(&self) -> Option<&str> {
        self.attempt.tenant.as_deref()
    }

    /// The task's priority, from 1 (first) to 5 (last).
    pub fn priority(&self) -> u8 {
        self.attempt.priority
    }

    /// The task whose handler, or whose death, enqueued this one.
    pub fn parent_id(&self) -> Option<Uuid> {
        self.attempt.parent_id
    }

    /// When the task was first planned to run.
    pub fn scheduled_at(&self) -> SystemTime {
        self.attempt.scheduled_at.into()
    }

    /// The schedule that enqueued the task.
    pub fn schedule(&self) -> Option<&str> {
        self.attempt.run.as_ref()?.schedule.as_deref()
    }

    /// The period that a scheduled task covers. It stays the same through retries and replays.
    pub fn window(&self) -> Option<Range<SystemTime>> {
        let run = self.attempt.run.as_ref()?;
        Some(run.window_start?.into()..run.window_end?.into())
    }

    /// The run of a schedule, or the fan-out, that the task is a shard of or follows.
    pub fn run_id(&self) -> Option<Uuid> {
        self.attempt.run.as_ref().map(|run| run.run_id)
    }

    /// The task's share of its run. A schedule without shards has one, of 1.
    pub fn shard(&self) -> Option<Shard> {
        self.attempt.run.as_ref()?.shard()
    }

    /// The event that a subscription made this task from.
    pub fn origin(&self) -> Option<&Origin> {
        self.attempt.origin.as_deref()
    }

    /// The W3C `traceparent` to pass to other services: this attempt's or, in a process that
    /// exports no traces, the producer's.
    pub fn traceparent(&self) -> Option<&str> {
        self.attempt.traceparent.as_deref()
    }

    /// The W3C `tracestate` that goes with [`traceparent`](Self::traceparent), if the producer's
    /// trace has one.
    pub fn tracestate(&self) -> Option<&str> {
        self.attempt.tracestate.as_deref()
    }
}

impl<S> fmt::Debug for TaskContext<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("TaskContext");
        fields
            .field("task_id", &self.task_id())
            .field("attempt_id", &self.attempt_id())
            .finish_non_exhaustive()
    }
}
