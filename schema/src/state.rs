use std::{fmt, str::FromStr};

/// Where a task is in its life, as the `state` column of `postrider.tasks` spells it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum TaskState {
    /// Waiting for its time, or for a worker.
    Pending,
    /// A worker has claimed it.
    Running,
    /// Its handler returned success.
    Succeeded,
    /// There was nothing to do, or it expired. This is no failure.
    Skipped,
    /// It was cancelled before it could finish.
    Cancelled,
    /// It failed for good, and waits for an operator.
    Dead,
}

impl TaskState {
    const ALL: [Self; 6] =
        [Self::Pending, Self::Running, Self::Succeeded, Self::Skipped, Self::Cancelled, Self::Dead];

    /// The state's name, in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
            Self::Dead => "dead",
        }
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// Text that names no [`TaskState`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a state; use one of {states}", states = TaskState::ALL.map(TaskState::as_str).join(", "))]
pub struct UnknownState(String);

impl FromStr for TaskState {
    type Err = UnknownState;

    fn from_str(text: &str) -> Result<Self, UnknownState> {
        let named = |state: &Self| state.as_str().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownState(text.to_owned()))
    }
}
