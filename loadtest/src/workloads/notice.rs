//! Events about transfers, and their two subscribers: the bank itself, and a service with another
//! database.

use anyhow::Result;
use postrider_producer::{Event, Task};
use postrider_testbed::Bed;
use postrider_worker::{Subscription, TaskContext, TaskError};
use serde::{Deserialize, Serialize};

use crate::workloads::probe::State;

pub(crate) const QUEUE: &str = "subscription.notices";
pub(crate) const TABLES: &str = "create table notices (transfer_id bigint, at timestamptz default clock_timestamp(), subscriber integer default 0)";

#[derive(Deserialize, Serialize)]
pub(crate) struct Notice {
    pub(crate) transfer_id: i64,
}

impl Event for Notice {
    const TOPIC: &'static str = "transfer.ordered";
}

impl Task for Notice {
    const KIND: &'static str = "notice";
}

pub(crate) fn subscription() -> Subscription {
    Subscription::new::<Notice>("notices", "transfer.*")
}

pub(crate) async fn record(notice: Notice, ctx: &mut TaskContext<State>) -> Result<(), TaskError> {
    sqlx::query("insert into notices values ($1)")
        .bind(notice.transfer_id)
        .execute(ctx.tx().await?)
        .await?;
    Ok(())
}

/// Copies the other service's notices, so that one query can check both.
pub(crate) async fn gather(bank: &Bed, other: &Bed) -> Result<()> {
    let notices: String =
        other.get("select coalesce(json_agg(notices), '[]')::text from notices").await?;
    let copy = "insert into notices select transfer_id, at, 1 from json_populate_recordset(null::notices, $1::json)";
    sqlx::query(copy).bind(notices).execute(&bank.pool).await?;
    Ok(())
}
