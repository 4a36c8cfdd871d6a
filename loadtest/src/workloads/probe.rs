//! Tasks that do next to nothing, and the state that all handlers share.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, SystemTime},
};

use postrider_worker::{BatchContext, Task, TaskContext, TaskError};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

pub(crate) const BUSINESS_WRITE: &str = "insert into business values ($1)";
/// What a worker prints whenever it has run as many tasks as it expects. The peers print it too.
pub(crate) const HANDLED_ALL: &str = "handled all";
pub(crate) const HANGING: &str = "hanging";

/// A task that does nothing. With `due`, in microseconds since 1970, it prints how late it is.
#[derive(Deserialize, Serialize)]
pub(crate) struct Probe {
    pub(crate) number: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) due: Option<i64>,
}

impl Task for Probe {
    const KIND: &'static str = "probe";
}

/// A task whose first attempt never ends.
#[derive(Deserialize, Serialize)]
pub(crate) struct Hang;

impl Task for Hang {
    const KIND: &'static str = "hang";
}

pub(crate) struct State {
    pub(crate) handled: AtomicU64,
    pub(crate) expected: u64,
    pub(crate) writes: bool,
    /// For records that a rollback must not undo.
    pub(crate) outside: PgPool,
}

impl State {
    fn count(&self, tasks: u64) {
        let before = self.handled.fetch_add(tasks, Ordering::Relaxed);
        if before.checked_div(self.expected) < (before + tasks).checked_div(self.expected) {
            println!("{HANDLED_ALL}");
        }
    }
}

pub(crate) fn unix_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

pub(crate) async fn probe(task: Probe, ctx: &mut TaskContext<State>) -> Result<(), TaskError> {
    if let Some(due) = task.due {
        println!("late {due} {}", unix_micros() - due);
    }
    let state = ctx.state();
    if state.writes {
        sqlx::query(BUSINESS_WRITE).bind(task.number as i64).execute(ctx.tx().await?).await?;
    }
    state.count(1);
    Ok(())
}

/// Takes the place of [`probe`]. One that has a `due` waits for a signal that has another.
pub(crate) async fn workflow(task: Probe, ctx: &mut TaskContext<State>) -> Result<(), TaskError> {
    if task.due.is_some() {
        let due = ctx.wait_for("go", Duration::from_secs(3600)).await;
        return probe(Probe { due, ..task }, ctx).await;
    }
    for name in ["one", "two", "three"] {
        ctx.step(name, async |_| Ok(task.number)).await?;
    }
    ctx.state().count(1);
    Ok(())
}

pub(crate) async fn probe_all(
    tasks: Vec<Probe>,
    ctx: &mut BatchContext<State>,
) -> Result<(), TaskError> {
    let numbers: Vec<_> = tasks.iter().map(|task| task.number as i64).collect();
    let write = sqlx::query("insert into business select unnest($1)").bind(numbers);
    write.execute(ctx.tx().await?).await?;
    ctx.state().count(tasks.len() as u64);
    Ok(())
}

pub(crate) async fn hang(_: Hang, ctx: &mut TaskContext<State>) -> Result<(), TaskError> {
    if ctx.attempt() == 1 {
        println!("{HANGING}");
        std::future::pending::<()>().await;
    }
    Ok(())
}

const PROVIDER_LATENCY: Duration = Duration::from_millis(20);

/// A call to a provider that is down while the table `outage` has a row.
#[derive(Deserialize, Serialize)]
pub(crate) struct Charge {
    n: i64,
}

impl Task for Charge {
    const KIND: &'static str = "charge";
}

pub(crate) async fn charge(task: Charge, ctx: &mut TaskContext<State>) -> Result<(), TaskError> {
    tokio::time::sleep(PROVIDER_LATENCY).await;
    if sqlx::query("select from outage").fetch_optional(ctx.tx().await?).await?.is_some() {
        return Err(TaskError::permanent("the provider is down"));
    }
    sqlx::query(BUSINESS_WRITE).bind(task.n).execute(ctx.tx().await?).await?;
    Ok(())
}
