//! Lets a test end an attempt at each boundary of each step, once.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use uuid::Uuid;

use crate::{
    TaskContext,
    report::{Outcome, Report},
};

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) enum Boundary {
    BeforeCommit,
    AfterCommit,
}

/// The crashes so far, by task and step.
#[derive(Default)]
pub(crate) struct Crashes(Mutex<HashSet<(Uuid, String, Boundary)>>);

impl<S> TaskContext<S> {
    pub(super) fn pass(&self, step: &str, boundary: Boundary) -> Result<(), Report> {
        let Some(Crashes(crashes)) = self.facilities.crashes.get() else { return Ok(()) };
        let mut crashes = crashes.lock().unwrap_or_else(PoisonError::into_inner);
        if !crashes.insert((self.task_id(), step.to_owned(), boundary)) {
            return Ok(());
        }
        let when = if boundary == Boundary::BeforeCommit { "before" } else { "after" };
        let problem = format!("the test crashed it just {when} the commit of {step}");
        Err(Report::because(Outcome::Released(Duration::ZERO), "crash", problem))
    }
}
