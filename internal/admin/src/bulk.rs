//! Cancels, reschedules or discards a selection, a batch at a time, so that no lock is held long.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use postrider_schema::TaskState;
use serde_json::json;
use sqlx::{QueryBuilder, Row};
use uuid::Uuid;

use crate::{Admin, audit::Signature, selection::Selection};

const BATCH: usize = 1000;
/// Claims hold a row for milliseconds. An application's transaction may hold it for ever.
const ROUNDS: u32 = 10;
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub enum Change {
    Cancel,
    /// A past time means now.
    Reschedule(DateTime<Utc>),
    Discard,
}

pub struct Changed {
    pub tasks: u64,
    /// Tasks that another transaction kept locked.
    pub locked: u64,
}

impl Admin {
    /// Calls `advance` with the number of tasks that each batch has changed.
    pub async fn change(
        &mut self,
        change: Change,
        selection: &Selection,
        signature: &Signature,
        advance: impl Fn(u64),
    ) -> Result<Changed> {
        let mut ids = QueryBuilder::new("select array(select id");
        selection.push_to(&mut ids, true);
        let mut ids: Vec<Uuid> = self.session.fetch_one(ids.push(")").build()).await?.try_get(0)?;

        let mut detail = selection.describe();
        let name = match change {
            Change::Cancel => "tasks cancel",
            Change::Reschedule(time) => {
                detail["to"] = json!(time.max(selection.moment));
                "tasks reschedule"
            }
            Change::Discard => "dead discard",
        };
        let action = self.begin_action(signature, name, detail).await?;
        self.session.commit().await?;

        let mut tasks = 0;
        for round in 1..=ROUNDS {
            let mut locked = Vec::new();
            for batch in ids.chunks(BATCH) {
                let call = |sql| sqlx::query(sql).bind(action).bind(batch);
                let statement = match change {
                    Change::Cancel => call("select * from postrider._cancel_tasks($1, $2, $3)")
                        .bind(selection.filter.state != Some(TaskState::Pending)),
                    Change::Reschedule(time) => {
                        call("select * from postrider._reschedule_tasks($1, $2, $3)").bind(time)
                    }
                    Change::Discard => call("select * from postrider._discard_tasks($1, $2, $3)")
                        .bind(selection.moment),
                };
                let row = self.session.fetch_one(statement).await?;
                let changed = row.try_get::<i32, _>("changed")? as u64;
                locked.extend(row.try_get::<Vec<Uuid>, _>("busy")?);
                tasks += changed;
                advance(changed);
            }
            ids = locked;
            if ids.is_empty() || round == ROUNDS {
                break;
            }
            tokio::time::sleep(PAUSE_BETWEEN_ROUNDS).await;
        }
        Ok(Changed { tasks, locked: ids.len() as u64 })
    }
}
