//! The runs of schedules and fan-outs, and those that operators ask for.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::Row;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Admin, Missing, Usage, audit::Signature, timeline::trace_url};

const MAX_WINDOWS: usize = 10_000;

/// Each task with its last ten attempts.
const SHARDS: &str = "select to_json(s)::text from (
    select id, kind, state, shard, parameter, last_error, array(
        select to_json(a) from (select * from postrider.attempts where task_id = t.id order by started_at desc limit 10) a
        order by started_at) as attempts
    from postrider.tasks t where id = any($1) order by shard
) s";

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Run {
    pub id: Uuid,
    pub schedule: Option<String>,
    /// timetable, manual, backfill or fan_out.
    pub cause: String,
    /// waiting, running, succeeded, failed, cancelled or skipped.
    pub state: String,
    /// Why it was skipped: misfire, overlap or no_worker.
    pub reason: Option<String>,
    pub worker: Option<String>,
    pub instant: Option<DateTime<Utc>>,
    pub window_start: Option<DateTime<Utc>>,
    pub window_end: Option<DateTime<Utc>>,
    pub created_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    pub total: u32,
    pub succeeded: u32,
    pub dead: u32,
    pub cancelled: u32,
    pub then_id: Option<Uuid>,
    /// The state of the task that follows the shards, once it has been enqueued.
    pub then_state: Option<String>,
}

impl Run {
    /// `state` tells of the shards. For people, a run is not over until the task that follows them is.
    pub fn overall_state(&self) -> &str {
        match self.then_state.as_deref() {
            Some("pending" | "running") => "running",
            Some("dead") => "failed",
            Some("cancelled") => "cancelled",
            _ => &self.state,
        }
    }
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: Run,
    #[serde(skip_serializing)]
    task_ids: Vec<Uuid>,
    /// The shards, and then the task that follows them.
    #[serde(default)]
    pub tasks: Vec<RunTask>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct RunTask {
    pub id: Uuid,
    pub kind: String,
    pub state: String,
    pub shard: Option<u32>,
    pub parameter: Option<String>,
    pub last_error: Option<String>,
    pub attempts: Vec<RunAttempt>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct RunAttempt {
    pub id: Uuid,
    pub number: u32,
    pub worker: String,
    pub outcome: Option<String>,
    pub trace_id: Option<String>,
    #[serde(default)]
    pub trace_url: Option<String>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
pub struct Window {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
}

impl Admin {
    /// One schedule's, or all; the latest first.
    pub async fn runs(
        &mut self,
        schedule: Option<&str>,
        after: Option<Uuid>,
        limit: u32,
    ) -> Result<Vec<Run>> {
        let list = sqlx::query("select r::text from postrider._runs($1, $2, $3) r")
            .bind(schedule)
            .bind(after);
        self.fetch(list.bind(limit as i32)).await
    }

    pub async fn run(
        &mut self,
        id: Uuid,
        first_shard: u32,
        limit: u32,
        jaeger: Option<&str>,
    ) -> Result<RunDetail> {
        let find =
            sqlx::query("select r::text from postrider._run_with_tasks($1, $2, $3) r").bind(id);
        let found = self.fetch(find.bind(first_shard as i32).bind(limit as i32)).await?.pop();
        let mut detail: RunDetail = found.ok_or_else(|| {
            Missing(format!("there is no run {id}; runs are pruned with their tasks"))
        })?;
        detail.task_ids.extend(detail.run.then_id);
        detail.tasks = self.fetch(sqlx::query(SHARDS).bind(&detail.task_ids)).await?;
        for attempt in detail.tasks.iter_mut().flat_map(|task| &mut task.attempts) {
            attempt.trace_url = trace_url(jaeger, &attempt.trace_id);
        }
        Ok(detail)
    }

    /// An extra run, for the latest period that is complete.
    pub async fn run_now(
        &mut self,
        name: &str,
        worker: Option<&str>,
        signature: &Signature,
    ) -> Result<Uuid> {
        let (timetable, now) = (self.schedule(name).await?.timetable()?, self.now().await?);
        let end = timetable.last_until(now).unwrap_or(now);
        let (window, detail) = (
            Window { start: timetable.before(end), end },
            json!({ "schedule": name, "worker": worker }),
        );
        self.begin_action(signature, "schedules run", detail).await?;
        Ok(self.request_runs(name, "manual", &[window], worker).await?.pop().unwrap_or_default())
    }

    /// The complete windows that overlap a period.
    pub async fn past_windows(
        &mut self,
        name: &str,
        since: DateTime<Utc>,
        until: Option<DateTime<Utc>>,
        as_of: Option<DateTime<Utc>>,
    ) -> Result<Vec<Window>> {
        let (timetable, now) = (self.schedule(name).await?.timetable()?, self.now().await?);
        let now = as_of.map_or(now, |as_of| as_of.min(now));
        let until = until.unwrap_or(now);
        ensure!(
            since < until,
            Usage("the period must begin before it ends, and in the past".to_owned())
        );
        let mut start = timetable.last_until(since).unwrap_or(since);
        let windows = timetable
            .after(since)
            .map(|end| Window { start: std::mem::replace(&mut start, end), end });
        let windows: Vec<_> = windows
            .take_while(|window| window.start < until && window.end <= now)
            .take(MAX_WINDOWS + 1)
            .collect();
        ensure!(
            windows.len() <= MAX_WINDOWS,
            Usage(format!("a backfill has at most {MAX_WINDOWS} windows; choose a shorter period"))
        );
        Ok(windows)
    }

    pub async fn backfill(
        &mut self,
        name: &str,
        windows: &[Window],
        signature: &Signature,
    ) -> Result<Vec<Uuid>> {
        let (since, until) =
            (windows.first().map(|first| first.start), windows.last().map(|last| last.end));
        let detail =
            json!({ "schedule": name, "since": since, "until": until, "runs": windows.len() });
        self.begin_action(signature, "schedules backfill", detail).await?;
        self.request_runs(name, "backfill", windows, None).await
    }

    /// Commits the action that the caller has begun.
    async fn request_runs(
        &mut self,
        name: &str,
        cause: &str,
        windows: &[Window],
        worker: Option<&str>,
    ) -> Result<Vec<Uuid>> {
        let (starts, ends): (Vec<_>, Vec<_>) =
            windows.iter().map(|window| (window.start, window.end)).unzip();
        let request = sqlx::query("select postrider._request_runs($1, $2, $3, $4, $5)")
            .bind(name)
            .bind(cause);
        let ids: Option<_> = self
            .session
            .fetch_one(request.bind(starts).bind(ends).bind(worker))
            .await?
            .try_get(0)?;
        let ids = ids.ok_or_else(|| Missing::schedule(name))?;
        self.session.commit().await?;
        Ok(ids)
    }
}
