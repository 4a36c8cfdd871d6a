//! The bank's recurring work: eight shards each second, and a task that follows them.

use postrider_producer::Task;
use postrider_worker::{Misfire, Schedule, TaskContext, TaskError};
use serde::{Deserialize, Serialize};
use sqlx::types::chrono::{DateTime, Utc};

use crate::workloads::probe::State;

pub(crate) const TABLES: &str = "create table audits (window_start timestamptz, window_end timestamptz, shard integer, at timestamptz default clock_timestamp())";

#[derive(Deserialize, Serialize)]
pub(crate) struct Audit {}

impl Task for Audit {
    const KIND: &'static str = "audit";
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Summary {}

impl Task for Summary {
    const KIND: &'static str = "summary";
}

pub(crate) fn schedule() -> Schedule {
    Schedule::new("audit", "* * * * * ?", &Audit {})
        .shards(8)
        .then::<Summary>()
        .misfire(Misfire::All)
        .misfire_cap(1000)
}

pub(crate) async fn record<T>(_: T, ctx: &mut TaskContext<State>) -> Result<(), TaskError> {
    let window = ctx.window().ok_or("no window")?;
    let [start, end] = [window.start, window.end].map(DateTime::<Utc>::from);
    let record = sqlx::query("insert into audits values ($1, $2, $3)").bind(start).bind(end);
    record.bind(ctx.shard().map(|shard| shard.number as i32)).execute(ctx.tx().await?).await?;
    Ok(())
}
