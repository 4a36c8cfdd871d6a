//! Makes one change to a selection, a batch at a time, so that no lock is held long.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use postrider_schema::TaskState;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{QueryBuilder, Row};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Admin, audit::Signature, selection::Selection};

const BATCH: usize = 1000;
/// Claims hold a row for milliseconds. An application's transaction may hold it for ever.
const ROUNDS: u32 = 10;
/// It doubles, up to 2 s in all.
const FIRST_PAUSE: Duration = Duration::from_millis(4);
/// How often a cancel goes on to the tasks that its tasks have enqueued meanwhile.
const MAX_GENERATIONS: u32 = 1000;

#[derive(Clone, Copy)]
pub enum Change {
    Cancel,
    /// A past time means now.
    Reschedule(DateTime<Utc>),
    /// To this priority.
    Prioritize(u8),
    Discard,
    /// For a selection that is [`Selection::to_erase`].
    Erase,
}

#[derive(Default)]
pub struct Changed {
    pub tasks: u64,
    /// Those that an erasure has taken along.
    pub events: u64,
    /// Tasks that another transaction kept locked.
    pub locked: u64,
    /// Tasks that a cancel came too late for; the first thousand.
    pub already_finished: Vec<FinishedTask>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct FinishedTask {
    pub id: Uuid,
    pub state: String,
}

/// One action, on its way through its batches.
struct Run<'a> {
    change: Change,
    action: i64,
    changed: Changed,
    advance: &'a (dyn Fn(u64) + Sync),
}

impl Admin {
    /// Calls `advance` with the number of tasks that each batch has changed.
    pub async fn change(
        &mut self,
        change: Change,
        mut selection: Selection,
        signature: &Signature,
        advance: impl Fn(u64) + Sync,
    ) -> Result<Changed> {
        let mut detail = selection.describe();
        let name = match change {
            Change::Cancel => "tasks cancel",
            Change::Reschedule(time) => {
                detail["to"] = json!(time.max(selection.moment));
                "tasks reschedule"
            }
            Change::Prioritize(priority) => {
                detail["to"] = json!(priority);
                "tasks prioritize"
            }
            Change::Discard => "dead discard",
            Change::Erase => return self.erase(&selection, signature, &advance).await,
        };
        let mut ids = self.ids_of(&selection).await?;
        let action = self.begin_action(signature, name, detail).await?;
        self.session.commit().await?;

        let mut run = Run { change, action, changed: Changed::default(), advance: &advance };
        let mut asked_for = selection.filter.id.clone();
        for _ in 0..MAX_GENERATIONS {
            let locked = self.change_all(&mut run, &selection, ids.clone()).await?;
            run.changed.locked += locked.len() as u64;
            asked_for.extend(&ids);
            if !selection.go_on_from(ids) {
                return Ok(run.changed);
            }
            ids = self.ids_of(&selection).await?;
            ids.retain(|id| !locked.contains(id));
            if ids.is_empty() {
                run.changed.already_finished = self.finished_among(&asked_for).await?;
                return Ok(run.changed);
            }
        }
        bail!(
            "the tasks enqueue their successors faster than they can be cancelled; pause their queue first"
        )
    }

    /// Those that have ended otherwise than by a cancel.
    pub async fn finished_among(&mut self, task_ids: &[Uuid]) -> Result<Vec<FinishedTask>> {
        let finished = sqlx::query(
            "select json_build_object('id', id, 'state', state)::text from postrider.tasks
            where id = any($1) and state in ('succeeded', 'skipped', 'dead') order by id limit 1000");
        self.fetch(finished.bind(task_ids)).await
    }

    pub(crate) async fn ids_of(&mut self, selection: &Selection) -> Result<Vec<Uuid>> {
        let mut ids = QueryBuilder::new("select array(select id");
        selection.push_to(&mut ids, true);
        Ok(self.session.fetch_one(ids.push(")").build()).await?.try_get(0)?)
    }

    /// Returns the tasks that stayed locked.
    async fn change_all(
        &mut self,
        run: &mut Run<'_>,
        selection: &Selection,
        mut ids: Vec<Uuid>,
    ) -> Result<HashSet<Uuid>> {
        for round in 1..=ROUNDS {
            let mut locked = Vec::new();
            for batch in ids.chunks(BATCH) {
                let call = |sql| sqlx::query(sql).bind(run.action).bind(batch);
                let statement = match run.change {
                    Change::Cancel => call("select * from postrider._cancel_tasks($1, $2, $3)")
                        .bind(selection.filter.state != Some(TaskState::Pending)),
                    Change::Reschedule(time) => {
                        call("select * from postrider._reschedule_tasks($1, $2, $3)").bind(time)
                    }
                    Change::Prioritize(priority) => {
                        call("select * from postrider._prioritize_tasks($1, $2, $3)")
                            .bind(i32::from(priority))
                    }
                    Change::Discard => call("select * from postrider._discard_tasks($1, $2, $3)")
                        .bind(selection.moment),
                    Change::Erase => bail!("an erasure has batches of its own"),
                };
                let row = self.session.fetch_one(statement).await?;
                let changed = row.try_get::<i32, _>("changed")? as u64;
                locked.extend(row.try_get::<Vec<Uuid>, _>("busy")?);
                run.changed.tasks += changed;
                (run.advance)(changed);
            }
            ids = locked;
            if ids.is_empty() || round == ROUNDS {
                break;
            }
            tokio::time::sleep(FIRST_PAUSE * 2_u32.pow(round - 1)).await;
        }
        Ok(ids.into_iter().collect())
    }
}
