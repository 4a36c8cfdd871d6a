use std::{fmt, ops::Deref, sync::Arc};

use chrono::{DateTime, Utc};
use postrider_producer::{NewTask, internal::Part};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{PgConnection, Row};
use tracing::Instrument;
use uuid::Uuid;

use super::{
    crashes::Boundary,
    history::{decode, encode, misuse},
};
use crate::{TaskContext, TaskError, handler::excused, metrics, report::Report};

const SAVE: &str =
    "select * from postrider._save_step($1, $2, $3, $4, $5, $6, $7::jsonb, $8::jsonb)";

/// A step that is running. It also tells all that a [`TaskContext`] does.
pub struct Step<S> {
    /// Its transaction is the step's.
    context: TaskContext<S>,
    heading: Heading,
    times_undone: i32,
    undo_if_committed: Option<Result<String, String>>,
}

/// What is known of a step before its result.
pub(super) struct Heading {
    pub(super) name: String,
    pub(super) number: i32,
    pub(super) started_at: DateTime<Utc>,
}

impl<S> Step<S> {
    /// The step's transaction, opened on first use. It commits together with the step's result, so
    /// its writes happen once. It rolls back if the step fails.
    pub async fn tx(&mut self) -> Result<&mut PgConnection, sqlx::Error> {
        self.context.tx().await
    }

    /// Runs CPU-bound work, as [`TaskContext::compute`] does.
    pub async fn compute<R: Send + 'static>(
        &mut self,
        job: impl FnOnce() -> R + Send + 'static,
    ) -> R {
        self.context.compute(job).await
    }

    /// For calls to other services. It stays the same through retries and replays, until the step
    /// has been undone.
    pub fn idempotency_key(&self) -> Uuid {
        let name = format!("{}/{}", self.times_undone, self.heading.name);
        Uuid::new_v5(&self.task_id(), name.as_bytes())
    }

    /// Saves a task that undoes an outside effect, to run if the workflow dies or is cancelled.
    ///
    /// Call it before the effect, and before [`tx`](Self::tx). It runs even if this step never
    /// finishes, so it must cope with an effect that never happened. A step has one undo, the
    /// latest.
    pub async fn undo(&mut self, task: NewTask) {
        let name = &self.heading.name;
        let saved = match task.into_undo() {
            Err(problem) => Err(misuse(format!("the undo of step {name:?}: {problem}"))),
            Ok(_) if self.context.transaction.is_some() => Err(misuse(format!(
                "step {name:?} calls undo after tx; call it first, or use undo_if_committed"
            ))),
            Ok(undo) => self.context.save(&self.heading, None, Some(undo)).await,
        };
        self.context.or_halt(saved).await;
    }

    /// Like [`undo`](Self::undo), for what the step writes through [`tx`](Self::tx). It is saved
    /// with the step's result, so it runs only if those writes have committed.
    pub fn undo_if_committed(&mut self, task: NewTask) {
        self.undo_if_committed = Some(task.into_undo());
    }
}

impl<S> Deref for Step<S> {
    type Target = TaskContext<S>;

    fn deref(&self) -> &TaskContext<S> {
        &self.context
    }
}

impl<S> fmt::Debug for Step<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Step");
        fields
            .field("task_id", &self.task_id())
            .field("name", &self.heading.name)
            .finish_non_exhaustive()
    }
}

enum Start<S, R> {
    Done(R),
    Run(Box<Step<S>>),
}

impl<S> TaskContext<S> {
    /// Runs `body` and saves its result, unless an earlier attempt has. Then it gives that result.
    ///
    /// Steps are matched by name, so a deploy may add, remove and reorder them. An error is not
    /// saved: the step runs again the next time that the handler comes to it. A step that finishes
    /// gives the task all its attempts anew.
    pub async fn step<R: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        body: impl AsyncFnOnce(&mut Step<S>) -> Result<R, TaskError>,
    ) -> Result<R, TaskError> {
        let start = self.start_step(name).await;
        let mut step = match self.or_halt(start).await {
            Start::Done(result) => return Ok(result),
            Start::Run(step) => step,
        };
        let span = tracing::info_span!("step", step = name, otel.name = format!("step {name}"));
        let returned = body(&mut step).instrument(span.clone()).await;
        let encoded =
            returned.map(|result| encode(&format!("the result of step {name:?}"), &result));
        match encoded {
            Ok(result) => {
                let saved = self.finish_step(&mut step, result).instrument(span).await;
                let saved = step.context.roll_back_on(saved).await;
                Ok(self.or_halt(saved).await)
            }
            Err(error) => {
                self.history.iter_mut().for_each(|history| history.leave_unfinished(name));
                let report = match step.context.transaction.take() {
                    Some(open) => open.roll_back(error.into_report()).await,
                    None => excused(error.into_report(), &self.attempt),
                };
                self.attempt.mark_step_failed(&span, &report, &*self.facilities.redactor);
                metrics::count_step(self.kind(), "failed");
                Err(TaskError::from_report(report))
            }
        }
    }

    async fn start_step<R: DeserializeOwned>(&mut self, name: &str) -> Result<Start<S, R>, Report> {
        let attempt = Arc::clone(&self.attempt);
        let history = self.history_for(name).await?;
        let times_undone = match history.reach(name, "step")? {
            Some(saved) if saved.has_succeeded() => {
                let what = format!("the result of step {name:?}");
                return decode(&what, saved.result.as_deref(), &[Part::Step], Some(&attempt.kind))
                    .map(Start::Done);
            }
            unfinished => unfinished.map_or(0, |saved| saved.times_undone),
        };
        let number = history.next_number();
        let context =
            Self::new(Arc::clone(&self.attempt), self.state(), Arc::clone(&self.facilities));
        let heading = Heading { name: name.to_owned(), number, started_at: self.attempt.now() };
        Ok(Start::Run(Box::new(Step { context, heading, times_undone, undo_if_committed: None })))
    }

    async fn finish_step<R: DeserializeOwned>(
        &mut self,
        step: &mut Step<S>,
        result: Result<String, Report>,
    ) -> Result<R, Report> {
        let name = &step.heading.name;
        let what = format!("the result of step {name:?}");
        let result = self.attempt.seal(&what, Part::Step, result?)?;
        let undo = step.undo_if_committed.take().transpose();
        let undo =
            undo.map_err(|problem| misuse(format!("the undo of step {name:?}: {problem}")))?;
        self.history().await?.spend(name, &result)?;
        self.pass(name, Boundary::BeforeCommit)?;
        let stored = step.context.save(&step.heading, Some(result), undo).await?;
        metrics::count_step(self.kind(), "succeeded");
        self.pass(name, Boundary::AfterCommit)?;
        // As it was stored, so that the first run goes on with the same value as any later one.
        decode(&what, stored.as_deref(), &[Part::Step], Some(self.kind()))
    }

    /// Commits a step's row, with this context's transaction if that is open.
    pub(super) async fn save(
        &mut self,
        heading: &Heading,
        result: Option<String>,
        undo: Option<String>,
    ) -> Result<Option<String>, Report> {
        let save = self.fenced(SAVE).bind(self.transaction.is_some());
        let save = save.bind(&heading.name).bind(heading.number).bind(heading.started_at);
        let save = save.bind(result).bind(undo);
        let row = match self.transaction.take() {
            Some(open) => open.commit_with(save).await?,
            None => self.write_alone(save).await?,
        };
        self.attempt.renew_budget(row.try_get("last_attempt")?);
        Ok(row.try_get("result")?)
    }

    /// Gives the connection back in good order, if the attempt is about to end.
    async fn roll_back_on<T>(&mut self, result: Result<T, Report>) -> Result<T, Report> {
        let report = match result {
            Ok(value) => return Ok(value),
            Err(report) => report,
        };
        Err(match self.transaction.take() {
            Some(open) => open.roll_back(report).await,
            None => report,
        })
    }
}
