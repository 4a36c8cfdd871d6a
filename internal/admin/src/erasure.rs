//! Removes all data of some tasks, their descendants and their events. `erase.sql` does the work.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use sqlx::Row;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::{
    Admin, Usage,
    audit::Signature,
    bulk::Changed,
    selection::{Preview, Selection},
};

/// Said wherever an erasure is offered or done.
pub const OUT_OF_REACH: &str =
    "An erasure cannot reach messages in RabbitMQ, other services, logs, traces or backups.";
/// How long it waits for tasks that another transaction keeps locked. Relays then take over.
const PATIENCE: Duration = Duration::from_secs(2);
const LOCKED_PAUSE: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
struct Progress {
    tasks: u64,
    events: u64,
    remaining: u64,
    has_advanced: bool,
    is_finished: bool,
}

#[derive(Deserialize)]
pub struct OpenErasure {
    pub id: i64,
    /// In seconds.
    pub age: f64,
    pub remaining: u64,
}

impl Selection {
    /// All tasks that match and are not erased yet, in any state.
    pub fn to_erase(self) -> Result<Self> {
        let is_narrowed = self
            .filter
            .describe()
            .as_object()
            .is_some_and(|filters| filters.values().any(|value| !value.is_null()));
        ensure!(is_narrowed, Usage("an erasure needs a filter, such as a tenant".to_owned()));
        ensure!(
            !self.filter.contains_anything(),
            Usage("containing is empty, and would match every task".to_owned())
        );
        Ok(self.for_erasure())
    }

    /// As `_begin_erasure` takes it.
    fn erasure_filter(&self) -> Result<String> {
        self.filter.with_values(self.limit.filter(|_| self.has_reached_limit()))
    }
}

impl Admin {
    /// The ten oldest that have not ended.
    pub async fn open_erasures(&mut self) -> Result<Vec<OpenErasure>> {
        self.fetch(sqlx::query(
            "select to_json(e)::text from postrider._open_erasures() e limit 10",
        ))
        .await
    }

    pub(crate) async fn preview_erasure(
        &mut self,
        selection: &Selection,
        matching: &[Uuid],
    ) -> Result<Preview> {
        let reach = sqlx::query("select * from postrider._erasure_reach($1::jsonb, $2)");
        let reach =
            self.session.fetch_one(reach.bind(selection.erasure_filter()?).bind(matching)).await?;
        let task_ids: Vec<Uuid> = reach.try_get("task_ids")?;
        let (_, preview) = self
            .survey_tasks(|query| {
                query
                    .push(" from postrider.tasks where erased_at is null and id = any(")
                    .push_bind(task_ids)
                    .push(")");
            })
            .await?;
        Ok(Preview { events: reach.try_get::<i64, _>("events")? as u64, ..preview })
    }

    pub(crate) async fn erase(
        &mut self,
        selection: &Selection,
        signature: &Signature,
        advance: &(dyn Fn(u64) + Sync),
    ) -> Result<Changed> {
        let matching = self.ids_of(selection).await?;
        let begin = sqlx::query("select postrider._begin_erasure($1, $2, $3::jsonb, $4)");
        let begin = begin.bind(signature.actor()).bind(&signature.reason);
        let begin = begin.bind(selection.erasure_filter()?).bind(matching);
        self.session.begin().await?;
        self.claim_request(signature).await?;
        let erasure: i64 = self.session.fetch_one(begin).await?.try_get(0)?;
        self.session.commit().await?;

        let (mut erased, mut advanced_at) = (0, Instant::now());
        loop {
            let step = sqlx::query("select to_json(s)::text from postrider._step_erasure($1) s");
            let Progress { tasks, events, remaining, has_advanced, is_finished } =
                self.fetch_one(step.bind(erasure)).await?;
            if tasks > erased {
                advance(tasks - erased);
                (erased, advanced_at) = (tasks, Instant::now());
            }
            if is_finished || !has_advanced && advanced_at.elapsed() > PATIENCE {
                return Ok(Changed { tasks, events, locked: remaining, ..Changed::default() });
            } else if !has_advanced {
                sleep(LOCKED_PAUSE).await;
            }
        }
    }
}
