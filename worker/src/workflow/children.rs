//! Calls of other tasks.

use postrider_producer::{NewTask, TaskState, internal::Part};
use serde::de::DeserializeOwned;
use tracing::Instrument;
use uuid::Uuid;

use super::history::{Saved, decode, misuse};
use crate::{TaskContext, TaskError, encryption::open_error, report::Report};

const CALL: &str = "select * from postrider._call_children($1, $2, $3, $4, $5, $6, $7::jsonb, $8)";
/// No result is larger, even as PostgreSQL prints it.
const MAX_RESULT_BYTES: usize = 3 << 19;
const MAX_CALL_BYTES: usize = 16 << 20;

/// Why a child has no result.
///
/// With `?` it becomes a permanent [`TaskError`], since a retry would get the same failure.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct ChildFailure {
    /// The child's id or, if its key was taken, that of the task that holds it.
    pub task_id: Uuid,
    /// Dead, cancelled or skipped. It is `None` if its key was taken, or its result was too large.
    pub state: Option<TaskState>,
    /// The child's error code, or else `duplicate` or `result_too_large`.
    pub code: Option<String>,
    /// The start of its last error, or why it was skipped.
    pub error: Option<String>,
}

impl std::fmt::Display for ChildFailure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.state {
            Some(state) => write!(formatter, "its child {} is {state}", self.task_id)?,
            None => write!(formatter, "its child {} gave no result", self.task_id)?,
        }
        self.error.iter().try_for_each(|error| write!(formatter, ": {error}"))
    }
}

impl std::error::Error for ChildFailure {}

pub(crate) fn permanent_if_of_child(
    error: &(dyn std::error::Error + 'static),
) -> Option<TaskError> {
    let failure = error.downcast_ref::<ChildFailure>()?;
    Some(TaskError::permanent(failure.clone()).code("child_failed"))
}

fn outcome<R: DeserializeOwned>(
    name: &str,
    child: &Saved,
) -> Result<Result<R, ChildFailure>, Report> {
    if child.has_succeeded() {
        let what = format!("the result of child {name:?}");
        return decode(&what, child.result.as_deref(), &[Part::Result], None).map(Ok);
    }
    let what = format!("the error of child {name:?}");
    Ok(Err(ChildFailure {
        task_id: child.child_id.unwrap_or_default(),
        state: child.state.parse().ok(),
        code: child.error_code.clone(),
        error: child.error.as_deref().map(|error| open_error(&what, error)).transpose()?,
    }))
}

impl<S> TaskContext<S> {
    /// Enqueues a task, once, and waits for its result. It may be in any queue, and in any language.
    ///
    /// It is cancelled if this task is.
    pub async fn call<R: DeserializeOwned>(
        &mut self,
        name: &str,
        task: NewTask,
    ) -> Result<R, ChildFailure> {
        let outcomes = self.call_named(name, vec![(name.to_owned(), task)]).await;
        self.or_halt(outcomes).await.remove(0)
    }

    /// Like [`call`](Self::call), for tasks that run side by side. It waits for all of them, and
    /// answers in their order. Each is a step, named `name[0]` and so on, so the list must be the
    /// same on every run.
    pub async fn call_all<R: DeserializeOwned>(
        &mut self,
        name: &str,
        tasks: impl IntoIterator<Item = NewTask>,
    ) -> Vec<Result<R, ChildFailure>> {
        let named =
            tasks.into_iter().enumerate().map(|(index, task)| (format!("{name}[{index}]"), task));
        let outcomes = self.call_named(name, named.collect()).await;
        self.or_halt(outcomes).await
    }

    async fn call_named<R: DeserializeOwned>(
        &mut self,
        call: &str,
        children: Vec<(String, NewTask)>,
    ) -> Result<Vec<Result<R, ChildFailure>>, Report> {
        let history = self.history_for(call).await?;
        let (wanted, mut outcomes, mut unborn) = (children.len(), Vec::new(), Vec::new());
        for (name, task) in children {
            match history.reach(&name, "child")? {
                Some(child) if child.state == "waiting" => {}
                Some(child) => outcomes.push(outcome(&name, child)?),
                None => unborn.push((name, task)),
            }
        }
        if outcomes.len() == wanted {
            return Ok(outcomes);
        }

        let bytes_each = (history.room() / unborn.len().max(1)).min(MAX_RESULT_BYTES);
        let number = history.next_number();
        let span = tracing::info_span!("step", step = call, otel.name = format!("call {call}"));
        let (names, tasks): (Vec<_>, Vec<_>) = unborn.into_iter().unzip();
        let tasks = span
            .in_scope(|| to_json(tasks))
            .map_err(|problem| misuse(format!("call {call:?}: {problem}")))?;
        let statement = self.fenced(CALL).bind(self.attempt.stored_trace()).bind(call).bind(number);
        let statement = statement.bind(names).bind(tasks).bind(bytes_each as i32);
        self.write_alone(statement).instrument(span).await?;
        Err(Report::suspended())
    }
}

fn to_json(tasks: Vec<NewTask>) -> Result<String, String> {
    let is_alone = tasks.len() == 1;
    let records: Vec<_> =
        tasks.into_iter().map(|task| task.into_child(is_alone)).collect::<Result<_, _>>()?;
    if records.iter().map(String::len).sum::<usize>() > MAX_CALL_BYTES {
        return Err("its tasks together are larger than the limit of 16 MiB".to_owned());
    }
    Ok(format!("[{}]", records.join(",")))
}
