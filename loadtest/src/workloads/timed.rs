//! Tasks that take a set time, and say how long they waited and ran.

use std::time::Duration;

use postrider_producer::NewTask;
use postrider_testbed::Process;
use postrider_worker::{TaskContext, TaskError};
use serde::{Deserialize, Serialize};

use crate::workloads::probe::{State, unix_micros};

/// Shortest first tells tasks apart by their kind.
pub(crate) const KINDS: [&str; 2] = ["short", "long"];

#[derive(Deserialize, Serialize)]
pub(crate) struct Timed {
    label: String,
    millis: u64,
    /// In microseconds since 1970.
    due: i64,
}

/// One that a worker has run. Times are in microseconds since 1970.
pub(crate) struct Run {
    pub(crate) due: i64,
    pub(crate) start: i64,
    pub(crate) end: i64,
}

pub(crate) fn timed(label: &str, millis: u64, due: i64) -> NewTask {
    let kind = KINDS[usize::from(millis >= 1000)];
    NewTask::untyped(kind, &Timed { label: label.to_owned(), millis, due })
}

pub(crate) async fn perform(task: Timed, _: &mut TaskContext<State>) -> Result<(), TaskError> {
    let start = unix_micros();
    tokio::time::sleep(Duration::from_millis(task.millis)).await;
    if !task.label.is_empty() {
        println!("ran {} {} {start} {}", task.label, task.due, unix_micros());
    }
    Ok(())
}

/// The tasks with this label that these workers have run.
pub(crate) fn runs(workers: &[Process], label: &str) -> Vec<Run> {
    let prefix = format!("ran {label} ");
    let read = |line: &str| {
        let mut times = line.strip_prefix(&prefix)?.split(' ').map(|time| time.parse().ok());
        Some(Run { due: times.next()??, start: times.next()??, end: times.next()?? })
    };
    workers
        .iter()
        .flat_map(|worker| Vec::from_iter(worker.log().lines().filter_map(read)))
        .collect()
}
