use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use chrono::{DateTime, Utc};
use postrider_schema::internal::{TaskSettings, interval};
use postrider_timetable::{Definition, Timetable};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use sqlx::{Row, types::Json};
use utoipa::ToSchema;

use crate::{
    Admin, Conflict, Missing, Usage,
    audit::Signature,
    runs::Run,
    schedule_input::{Checked, ScheduleInput},
};

/// The audit trail names this many of a file's schedules.
const NAMED_IN_AUDIT: usize = 100;

#[derive(Deserialize)]
struct Stored {
    name: String,
    definition: Definition,
    waits: bool,
    #[serde(flatten)]
    record: Record,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[schema(as = Standing)]
pub struct Record {
    /// None while it is paused, while it waits for a run to end, and once it never fires again.
    pub next_at: Option<DateTime<Utc>>,
    pub paused_at: Option<DateTime<Utc>>,
    /// Why relays cannot read it.
    pub problem: Option<String>,
    /// Since the first instant that no success covers.
    pub overdue_seconds: f64,
    /// Runs that wait for an earlier one. Removing the schedule cancels them.
    pub waiting_runs: u64,
    pub last_success: Option<Success>,
    pub last_run: Option<Run>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Success {
    pub at: DateTime<Utc>,
    pub window_start: DateTime<Utc>,
    pub window_end: DateTime<Utc>,
}

#[derive(Serialize, ToSchema)]
pub struct Schedule {
    #[serde(flatten)]
    pub settings: ScheduleInput,
    /// active, waiting, paused or ended.
    pub state: &'static str,
    #[serde(flatten)]
    pub record: Record,
    #[serde(skip)]
    pub(crate) definition: Definition,
}

#[derive(Serialize)]
pub struct Applied {
    pub name: String,
    /// added, changed or unchanged.
    pub change: String,
}

/// Which operation writes schedules.
#[derive(Clone, Copy, PartialEq)]
pub enum Put {
    /// Overwrites one of the same name.
    Add,
    /// Refuses a name that is taken.
    Create,
    Edit,
    Apply {
        is_dry_run: bool,
    },
}

impl From<Stored> for Schedule {
    fn from(Stored { name, definition, waits, mut record }: Stored) -> Self {
        let state = match record.next_at {
            _ if record.paused_at.is_some() => "paused",
            None => "ended",
            Some(_) if waits => "waiting",
            Some(_) => "active",
        };
        record.next_at.take_if(|_| state != "active");
        Self { settings: ScheduleInput::of(name, definition.clone()), state, record, definition }
    }
}

impl Schedule {
    pub fn timetable(&self) -> Result<Timetable> {
        Timetable::parse(&self.definition.timing).map_err(|problem| anyhow!(problem))
    }
}

impl Admin {
    /// By name, from `first` on.
    pub async fn schedules(&mut self, first: &str, limit: u32) -> Result<Vec<Schedule>> {
        self.read_schedules(first, limit, None).await
    }

    /// Those that relays cannot read, or that are overdue by more than this; the latest first.
    pub(crate) async fn troubled_schedules(
        &mut self,
        overdue_by: Duration,
        limit: u32,
    ) -> Result<Vec<Schedule>> {
        self.read_schedules("", limit, Some(overdue_by)).await
    }

    async fn read_schedules(
        &mut self,
        first: &str,
        limit: u32,
        overdue_by: Option<Duration>,
    ) -> Result<Vec<Schedule>> {
        let list = sqlx::query("select s::text from postrider._schedules($1, $2, $3) s")
            .bind(first)
            .bind(limit as i32);
        Ok(self
            .fetch::<Stored>(list.bind(overdue_by.map(interval)))
            .await?
            .into_iter()
            .map(Schedule::from)
            .collect())
    }

    pub async fn schedule(&mut self, name: &str) -> Result<Schedule> {
        let found =
            self.schedules(name, 1).await?.pop().filter(|schedule| schedule.settings.name == name);
        Ok(found.ok_or_else(|| Missing::schedule(name))?)
    }

    pub async fn schedule_with_payload(&mut self, name: &str) -> Result<Schedule> {
        let mut schedule = self.schedule(name).await?;
        let read = sqlx::query("select postrider._schedule_payload($1)::text").bind(name);
        let payload: Option<String> = self.session.fetch_one(read).await?.try_get(0)?;
        schedule.settings.payload = payload.map(RawValue::from_string).transpose()?;
        Ok(schedule)
    }

    /// Overwrites one, but keeps what only code can declare: backoff, and what follows a death or a
    /// run.
    pub async fn edit_schedule(
        &mut self,
        mut edited: Checked,
        signature: &Signature,
    ) -> Result<()> {
        let (old, new) = (self.schedule(&edited.name).await?.definition, &mut edited.definition);
        if new.task.kind == old.task.kind {
            let TaskSettings { queue, tenant, priority, max_attempts, timeout, .. } =
                new.task.clone();
            (new.task, new.on_dead) = (
                TaskSettings { queue, tenant, priority, max_attempts, timeout, ..old.task },
                old.on_dead,
            );
        }
        if let Some((then, old)) =
            new.then.as_mut().zip(old.then).filter(|(then, old)| then.kind == old.kind)
        {
            *then = TaskSettings { queue: then.queue.clone(), ..old };
        }
        self.put_schedules(&[edited], Put::Edit, signature, || ()).await.map(drop)
    }

    /// Adds or overwrites all of them, or none. Calls `advance` after each.
    pub async fn put_schedules(
        &mut self,
        schedules: &[Checked],
        how: Put,
        signature: &Signature,
        advance: impl Fn(),
    ) -> Result<Vec<Applied>> {
        let detail = match schedules {
            [one] => {
                json!({ "schedule": one.name, "cron": one.definition.timing.cron, "kind": one.definition.task.kind })
            }
            _ => {
                json!({ "schedules": schedules.iter().take(NAMED_IN_AUDIT).map(|one| &one.name).collect::<Vec<_>>() })
            }
        };
        let action = match how {
            Put::Add | Put::Create => "schedules add",
            Put::Edit => "schedules edit",
            Put::Apply { .. } => "schedules apply",
        };
        self.begin_action(signature, action, detail).await?;
        let (now, mut applied) = (self.now().await?, Vec::new());
        for Checked { name, definition, payload, timetable } in schedules {
            self.expect_version(signature, "schedule", name).await?;
            let (first, window_start) = timetable.first_window(now);
            let put =
                sqlx::query("select postrider._put_schedule($1, $2, $3::jsonb, $4, $5)").bind(name);
            let put = put.bind(Json(definition)).bind(payload).bind(first);
            let put = put.bind(window_start);
            let change: String = self.session.fetch_one(put).await?.try_get(0)?;
            if how == Put::Create && change != "added" {
                self.session.abandon();
                bail!(Conflict(format!("name: there is a schedule named {name} already")));
            }
            // A file may keep a schedule whose last instant has passed.
            if first.is_none() && change != "unchanged" {
                self.session.abandon();
                return Err(Usage(format!(
                    "schedule {name}: the expression {:?} never fires again",
                    definition.timing.cron
                ))
                .into());
            }
            applied.push(Applied { name: name.clone(), change });
            advance();
        }
        if how == (Put::Apply { is_dry_run: true }) {
            self.session.abandon()
        } else {
            self.session.commit().await?
        }
        Ok(applied)
    }

    pub async fn pause_schedule(
        &mut self,
        name: &str,
        is_paused: bool,
        signature: &Signature,
    ) -> Result<Schedule> {
        let schedule = self.schedule(name).await?;
        let resume_at =
            if is_paused { None } else { schedule.timetable()?.next_after(self.now().await?) };
        let action = if is_paused { "schedules pause" } else { "schedules resume" };
        self.begin_action(signature, action, json!({ "schedule": name })).await?;
        let pause =
            sqlx::query("select postrider._pause_schedule($1, $2, $3)").bind(name).bind(is_paused);
        self.session.fetch_one(pause.bind(resume_at)).await?;
        self.session.commit().await?;
        self.schedule(name).await
    }

    pub async fn remove_schedule(&mut self, name: &str, signature: &Signature) -> Result<()> {
        self.begin_action(signature, "schedules remove", json!({ "schedule": name })).await?;
        let remove = sqlx::query("select postrider._remove_schedule($1)").bind(name);
        ensure!(
            self.session.fetch_one(remove).await?.try_get::<bool, _>(0)?,
            Missing::schedule(name)
        );
        Ok(self.session.commit().await?)
    }
}
