use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::outage_log::OutageLog;

pub(crate) const STARTING: &str = "starting";
const STOPPING: &str = "stopping";

/// What is wrong with each part of a relay or worker. It is ready when nothing is.
#[derive(Clone, Debug, Default)]
pub struct Health {
    problems: Arc<Mutex<BTreeMap<String, String>>>,
    outages: Arc<Mutex<OutageLog>>,
}

impl Health {
    /// For parts that the process is ready without. Their outages are logged with the others.
    #[must_use]
    pub fn optional(&self) -> Self {
        Self { problems: Arc::default(), outages: Arc::clone(&self.outages) }
    }

    pub(crate) fn outages(&self) -> MutexGuard<'_, OutageLog> {
        self.outages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn set_problem(&self, part: &str, problem: impl Into<String>) {
        self.problems().insert(part.to_owned(), problem.into());
    }

    pub(crate) fn clear_problem(&self, part: &str) {
        self.problems().remove(part);
    }

    /// One line for each problem.
    pub(crate) fn report(&self) -> String {
        self.problems().iter().map(|(part, problem)| format!("{part}: {problem}\n")).collect()
    }

    /// The first problem that is more than a start or stop under way, for `postrider doctor`.
    pub fn failure(&self) -> Option<String> {
        let problems = self.problems();
        let (part, problem) = problems
            .iter()
            .find(|(_, problem)| ![STARTING, STOPPING].contains(&problem.as_str()))?;
        Some(format!("{part}: {problem}").replace('\0', ""))
    }

    /// Records that `part` takes no more work.
    pub fn set_stopping(&self, part: &str) {
        self.set_problem(part, STOPPING);
    }

    fn problems(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
