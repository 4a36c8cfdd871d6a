//! Everything that has happened to one task.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::Row;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Admin, Missing,
    audit::Action,
    encryption::shown,
    filter::Filter,
    tasks::{Page, Task},
    workflows::{Signal, Step},
};

/// A timeline shows this many of the latest attempts, steps and actions, and of the first children.
const LENGTH: i32 = 200;

const ATTEMPTS: &str = "select to_json(a)::text from (
    select a.*, n.progress, coalesce(n.log, '[]') as log
    from (select * from postrider.attempts where task_id = $1 order by started_at desc limit $2) a, lateral (
        select (min(text) filter (where slot = 0))::json as progress,
            json_agg(json_build_object('at', at, 'text', text) order by at, slot) filter (where slot > 0) as log
        from postrider._notes($1, a.id)
    ) n
) a order by started_at";

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Attempt {
    pub id: Uuid,
    pub number: i32,
    pub worker: String,
    pub outcome: Option<String>,
    pub error_code: Option<String>,
    pub error: Option<String>,
    pub trace_id: Option<String>,
    #[serde(default)]
    pub trace_url: Option<String>,
    pub available_at: DateTime<Utc>,
    pub started_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    pub progress: Option<Progress>,
    pub log: Vec<LogLine>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct LogLine {
    pub at: DateTime<Utc>,
    pub text: String,
}

#[derive(Serialize, ToSchema)]
pub struct TaskAction {
    #[serde(flatten)]
    pub action: Action,
    /// What a replay with a corrected payload replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub old_payload: Option<Box<RawValue>>,
}

#[derive(Serialize, ToSchema)]
pub struct Timeline {
    #[serde(flatten)]
    pub task: Task,
    pub trace_url: Option<String>,
    pub attempts: Vec<Attempt>,
    pub actions: Vec<TaskAction>,
    pub children: Vec<Uuid>,
    /// Why a pending task has not started.
    pub waiting_reason: Option<String>,
    pub steps: Vec<Step>,
    pub signals: Vec<Signal>,
}

impl Timeline {
    /// When it was enqueued for, if that was later. A workflow's waits move that time.
    pub fn planned_for(&self) -> Option<DateTime<Utc>> {
        Some(self.task.scheduled_at)
            .filter(|at| *at > self.task.created_at && self.steps.is_empty())
    }

    /// When a pending task can start next, unless it is a workflow that waits.
    pub fn due_at(&self) -> Option<DateTime<Utc>> {
        (self.task.state == "pending" && self.task.waiting_for.is_none())
            .then_some(self.task.available_at)
    }

    /// An expiry, or a kind that no worker knows, leaves an error but no attempt.
    pub fn lone_error(&self) -> Option<&String> {
        let error = &self.task.last_error;
        error.as_ref().filter(|_| self.attempts.iter().all(|attempt| attempt.error != *error))
    }
}

pub(crate) fn trace_url(jaeger: Option<&str>, trace_id: &Option<String>) -> Option<String> {
    Some(format!("{}/trace/{}", jaeger?, trace_id.as_ref()?))
}

impl Admin {
    /// `id` is a task's, or that of one of its attempts, as logs and traces show it.
    pub async fn timeline(
        &mut self,
        id: Uuid,
        with_payload: bool,
        jaeger: Option<&str>,
    ) -> Result<Timeline> {
        let task = self.find_task(id, with_payload).await?;
        let mut attempts: Vec<Attempt> = self
            .fetch_revealing(sqlx::query(ATTEMPTS).bind(task.id).bind(LENGTH), with_payload)
            .await?;
        let actions = self.actions_on(task.id, with_payload).await?;
        let children = "select to_json(id)::text from postrider.tasks where parent_id = $1 order by created_at limit $2";
        let children = self.fetch(sqlx::query(children).bind(task.id).bind(LENGTH)).await?;

        let reason = sqlx::query("select 'It waits ' || postrider._why_waiting($1) || '.'");
        let waiting_reason = self.session.fetch_one(reason.bind(task.id)).await?.try_get(0)?;

        for attempt in &mut attempts {
            attempt.trace_url = trace_url(jaeger, &attempt.trace_id);
        }
        let steps = self.steps_of(task.id, LENGTH, with_payload).await?;
        let signals = self.signals_of(task.id, LENGTH).await?;
        Ok(Timeline {
            steps,
            signals,
            trace_url: trace_url(jaeger, &task.trace_id),
            task,
            attempts,
            actions,
            children,
            waiting_reason,
        })
    }

    async fn find_task(&mut self, id: Uuid, with_payload: bool) -> Result<Task> {
        let page = Page { after: None, limit: 1, with_payload };
        let mut task = self.tasks(&Filter::of_task(id), &page).await?.pop();
        if task.is_none() {
            let owner = sqlx::query(
                "select to_json(task_id)::text from postrider.attempts where id = $1 limit 1",
            );
            if let Some(task_id) = self.fetch(owner.bind(id)).await?.pop() {
                task = self.tasks(&Filter::of_task(task_id), &page).await?.pop();
            }
        }
        let missing = || {
            Missing(format!(
                "there is no task or attempt {id}; finished tasks are pruned after their retention"
            ))
        };
        Ok(task.ok_or_else(missing)?)
    }

    async fn actions_on(&mut self, task: Uuid, with_payload: bool) -> Result<Vec<TaskAction>> {
        let list = match with_payload {
            true => {
                "select to_json(a)::text, postrider._old_payload($1, id)::text from postrider._actions_on($1, $2) a"
            }
            false => "select to_json(a)::text, null::text from postrider._actions_on($1, $2) a",
        };
        let rows = self.session.fetch_all(sqlx::query(list).bind(task).bind(LENGTH)).await?;
        let read = |row: &sqlx::postgres::PgRow| {
            let old_payload = row
                .try_get::<Option<&str>, _>(1)?
                .map(|json| RawValue::from_string(shown(json, true).into_owned()))
                .transpose()?;
            Ok(TaskAction { action: serde_json::from_str(row.try_get(0)?)?, old_payload })
        };
        rows.iter().rev().map(read).collect()
    }
}
