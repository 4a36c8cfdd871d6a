//! Replays are records that relays carry out. `replay_step.sql` holds their guards.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use clap::{Args, value_parser};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{Postgres, QueryBuilder, Row, postgres::PgArguments, query::Query};
use utoipa::ToSchema;

use crate::{
    Admin, Conflict, Missing,
    audit::Signature,
    fields,
    selection::{Group, Selection},
    values,
};

const REPLAYS: &str = "
    select to_json(r)::text from (
        select *, greatest(total - waiting - in_flight - succeeded - failed - expired, 0) as skipped
        from postrider._replays($1, $2)) r";

const DEFAULT_RATE: f64 = 100.0;
const DEFAULT_IN_FLIGHT: i32 = 1000;
const DEFAULT_TRIAL: i32 = 10;
const DEFAULT_TOLERANCE: f64 = 0.2;

/// What keeps a replay from flooding the service that has just failed.
#[derive(Args, Clone, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Guards")]
pub struct Guards {
    /// Ramp up to this, such as 50/s [default: 100/s]
    #[arg(long, value_parser = values::rate)]
    #[serde(deserialize_with = "fields::rate")]
    #[schema(value_type = Option<String>, example = "50/s")]
    rate: Option<f64>,
    /// Send this many first, and go on only once they have ended [default: 10]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(0..=10_000))]
    #[serde(deserialize_with = "fields::between::<0, 10_000, _>")]
    trial: Option<i32>,
    /// Halt when more than this share of the trial, or of a hundred tasks, fails again [default:
    /// 20%]
    #[arg(long, value_name = "SHARE", value_parser = values::share)]
    #[serde(deserialize_with = "fields::share")]
    #[schema(value_type = Option<String>, example = "20%")]
    max_failures: Option<f64>,
    /// The most tasks without an outcome; slow tasks also get at most half the slots [default:
    /// 1000]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..=10_000))]
    #[serde(deserialize_with = "fields::between::<1, 10_000, _>")]
    max_in_flight: Option<i32>,
}

impl Guards {
    /// If workers keep up. The ramp is that of `_ramp_length`, at a mean of 55% of the rate.
    pub fn duration(&self, tasks: u64) -> Duration {
        let seconds = tasks as f64 / self.rate.unwrap_or(DEFAULT_RATE);
        Duration::from_secs((seconds + 0.45 * (0.05 * seconds).min(30.0)).ceil() as u64)
    }

    fn describe(&self, mut detail: Value) -> Value {
        detail["rate"] = json!(self.rate);
        detail["trial"] = json!(self.trial);
        detail["max_failures"] = json!(self.max_failures);
        detail["max_in_flight"] = json!(self.max_in_flight);
        detail
    }
}

/// How the tasks of a replay differ from those that died.
#[derive(Default)]
pub struct Correction {
    pub queue: Option<String>,
    pub payload: Option<String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    /// By an operator.
    Stopped,
    /// By itself.
    Halted,
    Finished,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Halted => "halted",
            Self::Finished => "finished",
        }
    }
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Replay {
    pub id: i64,
    pub state: State,
    pub started_at: DateTime<Utc>,
    pub actor: Option<String>,
    pub reason: Option<String>,
    pub to_queue: Option<String>,
    pub rate_per_second: f64,
    pub total: u64,
    pub waiting: u64,
    pub replayed: u64,
    pub in_flight: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub expired: u64,
    /// Tasks that were discarded, cancelled or replayed by someone else meanwhile.
    pub skipped: u64,
    pub last_error: Option<String>,
    #[serde(skip_serializing)]
    pub is_blocked: bool,
}

/// What is too costly to say of each replay in a list.
#[derive(Deserialize, Serialize, ToSchema)]
pub struct ReplayStanding {
    /// Its filter and guards, as the audit trail has them.
    pub covers: Option<Value>,
    /// Of those that failed again, the ones that have attempts left.
    pub retrying: u64,
    pub waiting_reason: Option<String>,
}

impl Admin {
    pub async fn start_replay(
        &mut self,
        selection: &Selection,
        correction: &Correction,
        guards: &Guards,
        signature: &Signature,
    ) -> Result<Replay> {
        let mut detail = guards.describe(selection.describe());
        detail["to_queue"] = json!(correction.queue);
        detail["new_payload"] = json!(correction.payload.as_ref().map(|_| true));
        let payload = match (&correction.payload, selection.filter.id.first()) {
            (Some(json), Some(task)) => Some(self.seal_correction(*task, json).await?),
            (payload, _) => payload.clone(),
        };
        let id = self.begin_action(signature, "dead replay", detail).await?;

        let mut start =
            QueryBuilder::new(format!("select postrider._start_replay({id}, array(select id"));
        selection.push_to(&mut start, true);
        let mut arguments = start.push("), ").separated(", ");
        arguments.push_bind(selection.moment).push_bind(&correction.queue);
        arguments.push_bind(payload).push_unseparated("::jsonb");
        arguments.push_bind(guards.rate.unwrap_or(DEFAULT_RATE));
        arguments.push_bind(guards.max_in_flight.unwrap_or(DEFAULT_IN_FLIGHT));
        arguments.push_bind(guards.trial.unwrap_or(DEFAULT_TRIAL));
        arguments.push_bind(guards.max_failures.unwrap_or(DEFAULT_TOLERANCE));
        self.session.fetch_one(start.push(")").build()).await?;
        self.session.commit().await?;
        self.replay(id).await
    }

    /// Newest first.
    pub async fn replays(&mut self, after: Option<i64>, limit: u32) -> Result<Vec<Replay>> {
        let list = sqlx::query(REPLAYS);
        self.fetch(
            list.bind(after.map_or(i64::MAX, |after| after.saturating_sub(1))).bind(limit as i32),
        )
        .await
    }

    pub async fn replay(&mut self, id: i64) -> Result<Replay> {
        let find = sqlx::query(REPLAYS).bind(id).bind(1);
        Ok(self
            .fetch::<Replay>(find)
            .await?
            .pop()
            .filter(|found| found.id == id)
            .ok_or_else(|| no_such_replay(id))?)
    }

    pub async fn replay_standing(&mut self, id: i64) -> Result<ReplayStanding> {
        let read =
            sqlx::query("select s::text from postrider._replay_standing($1) s where s is not null");
        Ok(self.fetch(read.bind(id)).await?.pop().ok_or_else(|| no_such_replay(id))?)
    }

    /// Says where the tasks of a preview would wait for nothing.
    pub async fn replay_warnings(
        &mut self,
        groups: &[Group],
        to_queue: Option<&str>,
    ) -> Result<Vec<String>> {
        let known = self.queues().await?;
        let targets: BTreeSet<_> =
            groups.iter().map(|group| to_queue.unwrap_or(&group.queue)).collect();
        let warning = |name: &str| match known.iter().find(|queue| queue.name == name) {
            Some(queue) if queue.paused_at.is_some() => {
                Some(format!("The queue {name} is paused, so its tasks would wait."))
            }
            Some(queue) if queue.workers > 0 => None,
            Some(_) => {
                Some(format!("The queue {name} has no worker now, so its tasks would wait."))
            }
            None => Some(format!(
                "No worker has ever served a queue named {name}, so its tasks would be stranded."
            )),
        };
        Ok(targets.into_iter().filter_map(warning).collect())
    }

    /// Tasks in flight go on.
    pub async fn stop_replay(&mut self, id: i64, signature: &Signature) -> Result<Replay> {
        self.begin_action(signature, "replays stop", json!({ "replay": id })).await?;
        self.switch_replay(
            id,
            sqlx::query("select postrider._stop_replay($1)").bind(id),
            &["running"],
        )
        .await
    }

    pub async fn resume_replay(
        &mut self,
        id: i64,
        guards: &Guards,
        signature: &Signature,
    ) -> Result<Replay> {
        self.begin_action(signature, "replays resume", guards.describe(json!({ "replay": id })))
            .await?;
        let resume = sqlx::query("select postrider._resume_replay($1, $2, $3, $4, $5)")
            .bind(id)
            .bind(guards.rate);
        let resume = resume.bind(guards.max_in_flight).bind(guards.trial).bind(guards.max_failures);
        self.switch_replay(id, resume, &["stopped", "halted"]).await
    }

    async fn switch_replay(
        &mut self,
        id: i64,
        switch: Query<'_, Postgres, PgArguments>,
        from: &[&str],
    ) -> Result<Replay> {
        let was: Option<String> = self.session.fetch_one(switch).await?.try_get(0)?;
        if !was.as_deref().is_some_and(|was| from.contains(&was)) {
            self.session.abandon();
            bail!(Conflict(format!("replay {id} is {}", was.ok_or_else(|| no_such_replay(id))?)));
        }
        self.session.commit().await?;
        self.replay(id).await
    }
}

fn no_such_replay(id: i64) -> Missing {
    Missing(format!("there is no replay {id}; see `postrider replays list`"))
}
