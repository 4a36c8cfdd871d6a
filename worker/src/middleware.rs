//! Behaviour that a worker adds to all of its handlers.

use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;
use sqlx::PgConnection;

use crate::{
    TaskContext, TaskError,
    attempt::Attempt,
    facilities::Facilities,
    report::{Outcome, Report},
};

/// Code that runs for every task of a worker. Implement the methods that you need, as `async fn`
/// where they return a future.
///
/// Each method runs in the order in which the middleware was added, so the first is the outermost.
pub trait Middleware<S>: Send + Sync + 'static {
    /// Runs around the handler. An error ends the attempt as a handler's would, with or without a
    /// call of `next`. The task's transaction commits afterwards. Pass an error from `next` on
    /// unchanged unless it [is a failure](TaskError::is_failure).
    ///
    /// A timeout, a cancel or a workflow's wait drops this future, as it does the handler's.
    fn around(
        &self,
        _task: &TaskContext<S>,
        next: Next<'_>,
    ) -> impl Future<Output = Result<Handled, TaskError>> + Send {
        next.run()
    }

    /// Runs at the start of each transaction of a handler or a step. If it fails, they get no
    /// transaction.
    fn on_begin(
        &self,
        _task: &TaskContext<S>,
        _tx: &mut PgConnection,
    ) -> impl Future<Output = Result<(), sqlx::Error>> + Send {
        async { Ok(()) }
    }

    /// Sees how each attempt has ended, also after a panic, a timeout or a failed commit. It runs
    /// beside the worker, and must not block.
    fn on_end(&self, _task: &TaskContext<S>, _end: &AttemptEnd) {}

    /// Whether one call of a batch handler may have tasks of several tenants. By default it may not,
    /// since `around` and `on_begin` see only the call's first task.
    fn may_mix_tenants(&self) -> bool {
        false
    }
}

/// The inner middleware, and the handler.
#[must_use = "the handler runs only if this is run"]
pub struct Next<'a>(BoxFuture<'a, Result<Handled, TaskError>>);

impl Next<'_> {
    /// Runs them.
    pub async fn run(self) -> Result<Handled, TaskError> {
        self.0.await
    }
}

/// A handler's success. Only [`Next::run`] gives one, so middleware cannot commit the writes of a
/// handler that has failed.
pub struct Handled(Report);

/// How an attempt has ended, as its log line says.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AttemptEnd {
    /// Such as `succeeded`, `retried` or `dead`.
    pub outcome: &'static str,
    /// Redacted, as it is stored.
    pub error: Option<String>,
    /// Such as `timeout`, `panic` or the handler's own.
    pub error_code: Option<String>,
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Next").finish_non_exhaustive()
    }
}

// By hand, to keep the result out of logs.
impl fmt::Debug for Handled {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Handled").finish_non_exhaustive()
    }
}

/// [`Middleware`] without the type of the worker's state.
pub(crate) trait Layer: Send + Sync {
    fn around<'a>(&'a self, task: TaskParts<'_>, next: Next<'a>) -> Next<'a>;
    fn on_begin<'a>(
        &'a self,
        task: TaskParts<'_>,
        tx: &'a mut PgConnection,
    ) -> BoxFuture<'a, Result<(), sqlx::Error>>;
    fn on_end(&self, task: TaskParts<'_>, end: &AttemptEnd);
    fn may_mix_tenants(&self) -> bool;
}

type TaskParts<'a> = (&'a Arc<Attempt>, &'a Arc<Facilities>);

pub(crate) struct WithState<M, S> {
    pub(crate) middleware: M,
    pub(crate) state: Arc<S>,
}

impl<M, S> WithState<M, S> {
    fn context(&self, (attempt, facilities): TaskParts<'_>) -> TaskContext<S> {
        TaskContext::new(Arc::clone(attempt), Arc::clone(&self.state), Arc::clone(facilities))
    }
}

impl<M: Middleware<S>, S: Send + Sync + 'static> Layer for WithState<M, S> {
    fn around<'a>(&'a self, task: TaskParts<'_>, next: Next<'a>) -> Next<'a> {
        let task = self.context(task);
        Next(Box::pin(async move { self.middleware.around(&task, next).await }))
    }

    fn on_begin<'a>(
        &'a self,
        task: TaskParts<'_>,
        tx: &'a mut PgConnection,
    ) -> BoxFuture<'a, Result<(), sqlx::Error>> {
        let task = self.context(task);
        Box::pin(async move { self.middleware.on_begin(&task, tx).await })
    }

    fn on_end(&self, task: TaskParts<'_>, end: &AttemptEnd) {
        self.middleware.on_end(&self.context(task), end);
    }

    fn may_mix_tenants(&self) -> bool {
        self.middleware.may_mix_tenants()
    }
}

pub(crate) async fn around(
    attempt: &Arc<Attempt>,
    facilities: &Arc<Facilities>,
    handler: impl Future<Output = Report> + Send,
) -> Report {
    if facilities.middleware.is_empty() {
        return handler.await;
    }
    let mut next = Next(Box::pin(async {
        let report = handler.await;
        match report.outcome {
            Outcome::Succeeded => Ok(Handled(report)),
            _ => Err(TaskError::from_report(report)),
        }
    }));
    for layer in facilities.middleware.iter().rev() {
        next = layer.around((attempt, facilities), next);
    }
    next.run().await.map_or_else(TaskError::into_report, |Handled(report)| report)
}

pub(crate) async fn on_begin(
    attempt: &Arc<Attempt>,
    facilities: &Arc<Facilities>,
    tx: &mut PgConnection,
) -> Result<(), sqlx::Error> {
    for layer in &facilities.middleware {
        layer.on_begin((attempt, facilities), tx).await?;
    }
    Ok(())
}

/// Gives the call to make, if there is any middleware.
pub(crate) fn on_end(
    attempt: &Arc<Attempt>,
    facilities: &Arc<Facilities>,
    report: &Report,
) -> Option<impl FnOnce() + Send + use<>> {
    facilities.middleware.first()?;
    let end = AttemptEnd {
        outcome: report.outcome.label(attempt.is_last()),
        error: report.error.clone(),
        error_code: report.code.clone(),
    };
    let (attempt, facilities) = (Arc::clone(attempt), Arc::clone(facilities));
    Some(move || {
        for layer in &facilities.middleware {
            layer.on_end((&attempt, &facilities), &end);
        }
    })
}
