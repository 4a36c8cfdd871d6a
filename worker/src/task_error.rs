use std::{error::Error, fmt, time::Duration};

use crate::{
    report::{Hold, Outcome, Report},
    workflow::permanent_if_of_child,
};

/// Bounds the walk through a chain of sources.
const MAX_CAUSES: usize = 20;

/// Any end of an attempt but success. The task's transaction always rolls back.
///
/// Every error converts into it with `?`, and then means [`retry`](Self::retry). Only a
/// [`ChildFailure`](crate::ChildFailure) is permanent.
pub struct TaskError(Box<Report>);

impl TaskError {
    fn new(outcome: Outcome, text: Option<String>) -> Self {
        Self(Box::new(Report { error: text, ..Report::of(outcome) }))
    }

    /// A failure. The task is tried again after its backoff, or is dead if this was its last
    /// attempt.
    pub fn retry(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::new(Outcome::Failed(None), Some(describe(&*error.into())))
    }

    /// Like [`retry`](Self::retry), with `delay` in place of the backoff.
    pub fn retry_after(delay: Duration, error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::new(Outcome::Failed(Some(delay)), Some(describe(&*error.into())))
    }

    /// Like [`retry_after`](Self::retry_after), for a provider that turns all callers away. No task
    /// under this kind's limits starts during `delay`, or for an hour at most.
    ///
    /// A kind with no limit of its own or shared holds its queue's, if there is one.
    pub fn throttled(delay: Duration, error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::new(Outcome::Throttled(delay, Hold::Limits), Some(describe(&*error.into())))
    }

    /// Like [`throttled`](Self::throttled), for a provider that turns only this task's tenant away.
    /// It holds that tenant's tasks of this kind, and of the kinds that share a limit with it.
    pub fn tenant_throttled(
        delay: Duration,
        error: impl Into<Box<dyn Error + Send + Sync>>,
    ) -> Self {
        Self::new(Outcome::Throttled(delay, Hold::Tenant), Some(describe(&*error.into())))
    }

    /// A failure that no retry will cure. The task is dead at once.
    pub fn permanent(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::new(Outcome::Dead, Some(describe(&*error.into())))
    }

    /// Not yet. The task runs again after `delay`, and this attempt does not count.
    pub fn snooze(delay: Duration) -> Self {
        Self::new(Outcome::Snoozed(delay), None)
    }

    /// There is nothing to do. The task ends as `skipped`, which is no failure.
    pub fn skip(reason: impl fmt::Display) -> Self {
        Self::new(Outcome::Skipped, Some(reason.to_string()))
    }

    /// Adds a short name, such as `card_declined`, by which failures are grouped.
    #[must_use]
    pub fn code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// False for a snooze, a skip, and whatever else does not count against the task.
    pub fn is_failure(&self) -> bool {
        matches!(self.0.outcome, Outcome::Failed(_) | Outcome::Throttled(..) | Outcome::Dead)
    }

    pub(crate) fn from_report(report: Report) -> Self {
        Self(Box::new(report))
    }

    pub(crate) fn into_report(self) -> Report {
        *self.0
    }
}

/// An error's text with those of its causes that it does not already have.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).take(MAX_CAUSES) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for TaskError {
    fn from(error: E) -> Self {
        let error = error.into();
        permanent_if_of_child(&*error).unwrap_or_else(|| Self::retry(error))
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.error.as_deref().unwrap_or(self.0.outcome.as_sql()))
    }
}

impl fmt::Debug for TaskError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("TaskError");
        fields
            .field("outcome", &self.0.outcome)
            .field("code", &self.0.code)
            .field("error", &self.0.error)
            .finish()
    }
}
