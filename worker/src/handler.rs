//! Erases the types of payload, state and result, so that the rest of the worker has none.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use postrider_producer::internal::Part;
use postrider_schema::internal::to_checked_json;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    TaskContext, TaskError,
    attempt::Attempt,
    facilities::Facilities,
    middleware,
    report::{Outcome, Report},
    transaction::no_connection,
};

/// An `async fn(T, &mut TaskContext<S>) -> Result<R, TaskError>`. Every such function is one.
///
/// So is an async closure that captures nothing. Pass one that does through [`handler_fn`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a task handler",
    note = "a handler is an `async fn(task: T, ctx: &mut TaskContext<S>) -> Result<R, TaskError>`",
    note = "S is the worker's state, and the future must be Send",
    note = "wrap an async closure that captures values in `handler_fn`"
)]
pub trait Handler<'a, T, S: 'a, R>:
    Fn(T, &'a mut TaskContext<S>) -> Self::Future + Send + Sync + 'static
{
    #[doc(hidden)]
    type Future: Future<Output = Result<R, TaskError>> + Send + 'a;
}

impl<'a, T, S: 'a, R, H, F> Handler<'a, T, S, R> for H
where
    H: Fn(T, &'a mut TaskContext<S>) -> F + Send + Sync + 'static,
    F: Future<Output = Result<R, TaskError>> + Send + 'a,
{
    type Future = F;
}

/// An async closure that [`handler_fn`] takes. Every fitting closure is one.
pub trait HandlerClosure<'a, T, S: 'a, R>:
    FnOnce(T, &'a mut TaskContext<S>) -> Self::Future + Clone + Send + Sync + 'static
{
    #[doc(hidden)]
    type Future: Future<Output = Result<R, TaskError>> + Send + 'a;
}

impl<'a, T, S: 'a, R, C, F> HandlerClosure<'a, T, S, R> for C
where
    C: FnOnce(T, &'a mut TaskContext<S>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<R, TaskError>> + Send + 'a,
{
    type Future = F;
}

/// Makes a handler of an async closure that captures values. As in axum, each attempt gets a clone
/// of the closure.
///
/// ```
/// # use std::sync::{Arc, atomic::{AtomicU64, Ordering}};
/// # use postrider_worker::{TaskContext, WorkerBuilder, handler_fn};
/// # fn register(worker: WorkerBuilder<()>) -> WorkerBuilder<()> {
/// let total = Arc::new(AtomicU64::new(0));
/// let add = async move |amount: u64, _: &mut TaskContext<()>| {
///     Ok(total.fetch_add(amount, Ordering::Relaxed))
/// };
/// worker.handle_kind("default", "add", handler_fn(add))
/// # }
/// ```
pub fn handler_fn<T, S, R, C>(closure: C) -> impl for<'a> Handler<'a, T, S, R>
where
    T: 'static,
    S: 'static,
    R: 'static,
    C: for<'a> HandlerClosure<'a, T, S, R>,
{
    with_handler_signature(move |task, context| Box::pin(closure.clone()(task, context)))
}

/// Tells the compiler that the closure's future borrows the context.
fn with_handler_signature<T, S, R, H>(handler: H) -> H
where
    H: for<'a> Fn(T, &'a mut TaskContext<S>) -> BoxFuture<'a, Result<R, TaskError>>,
{
    handler
}

/// Takes an attempt and its payload, and ends the task's transaction if the handler opened it.
pub(crate) type ErasedHandler =
    Box<dyn Fn(Arc<Attempt>, String, Arc<Facilities>) -> BoxFuture<'static, Report> + Send + Sync>;

pub(crate) fn erase<T, S, R, H>(handler: H, state: Arc<S>) -> ErasedHandler
where
    T: DeserializeOwned + Send + 'static,
    S: Send + Sync + 'static,
    R: Serialize + 'static,
    H: for<'a> Handler<'a, T, S, R>,
{
    let handler = Arc::new(handler);
    Box::new(move |attempt, payload, facilities| {
        let handler = Arc::clone(&handler);
        let mut context =
            TaskContext::new(Arc::clone(&attempt), Arc::clone(&state), Arc::clone(&facilities));
        Box::pin(async move {
            let call = call(&*handler, payload, &mut context);
            let call = attempt.until_halted(middleware::around(&attempt, &facilities, call));
            let called = AssertUnwindSafe(call).catch_unwind().await;
            let report = called.unwrap_or_else(|panic| panicked(&*panic));
            match context.transaction {
                Some(open) if report.outcome == Outcome::Succeeded => {
                    open.complete(&context.attempt, report.result).await
                }
                Some(open) => open.roll_back(report).await,
                None => excused(report, &context.attempt),
            }
        })
    })
}

/// A handler that could not get its transaction has failed through no fault of its task.
pub(crate) fn excused(report: Report, attempt: &Attempt) -> Report {
    if matches!(report.outcome, Outcome::Failed(_) | Outcome::Dead)
        && let Some(cause) = attempt.connection_wait.failure()
    {
        return no_connection(cause);
    }
    report
}

async fn call<T, S, R, H>(handler: &H, payload: String, context: &mut TaskContext<S>) -> Report
where
    T: DeserializeOwned,
    R: Serialize,
    H: for<'a> Handler<'a, T, S, R>,
{
    let task = match read_payload(&context.attempt, &payload) {
        Ok(task) => task,
        Err(report) => return report,
    };
    drop(payload);
    match handler(task, context).await {
        Ok(result) => succeeded(&context.attempt, &result),
        Err(error) => error.into_report(),
    }
}

pub(crate) fn succeeded(attempt: &Attempt, result: &impl Serialize) -> Report {
    let result = match to_checked_json("result", result) {
        Ok(result) if result == "null" => return Report::of(Outcome::Succeeded),
        Ok(result) => attempt.seal("the result", Part::Result, result),
        // A retry would repeat the handler's outside effects, only to fail here again.
        Err(problem) => Err(Report::because(Outcome::Dead, "invalid_result", problem)),
    };
    result.map_or_else(
        |invalid| invalid,
        |result| Report { result: Some(result), ..Report::of(Outcome::Succeeded) },
    )
}

pub(crate) fn read_payload<T: DeserializeOwned>(
    attempt: &Attempt,
    payload: &str,
) -> Result<T, Report> {
    serde_json::from_str(&attempt.open_payload(payload)?).map_err(|error| {
        let problem = format!("the payload does not fit the handler: {}", mismatch(&error));
        Report::because(Outcome::Unreadable, "undecodable_payload", problem)
    })
}

/// serde quotes the value that it could not read, and payloads must stay out of logs.
pub(crate) fn mismatch(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", expected ") {
        _ if text.starts_with("missing field") => text,
        Some((_, expected)) => format!("expected {expected}"),
        None => format!("a value is wrong at column {}", error.column()),
    }
}

pub(crate) fn panicked(panic: &(dyn Any + Send)) -> Report {
    let message = panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str));
    Report::because(
        Outcome::Failed(None),
        "panic",
        format!("the handler panicked: {}", message.unwrap_or("no message")),
    )
}
