//! Gathers the facts that a diagnosis needs.

mod database;
mod events;
mod fleet;
mod flow;
mod order;
mod personal_data;
mod replays;
mod schedules;
mod work;
mod workflows;

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use clap::Args;
use postrider_broker::Endpoints;
use postrider_schema::internal::{VERSION, interval};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use utoipa::ToSchema;

use crate::{
    Admin, limits::Limit, queues::Queue, schedules::Schedule, status::Measurement, values,
    workers::Worker,
};

/// What counts as too long.
#[derive(Args, Clone)]
#[command(next_help_heading = "What counts as too long")]
pub struct Patience {
    /// How long a due task may wait to start
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    max_wait: Duration,
    /// How long after its first planned time a task, or a schedule's run, may be unfinished
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = values::duration)]
    max_age: Duration,
    /// How long a transaction in this database may stay open
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::duration)]
    max_transaction: Duration,
    /// How far back failures and lost attempts count
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::duration)]
    window: Duration,
}

#[derive(Serialize, ToSchema)]
pub struct Finding {
    /// A name that stays the same between releases.
    pub cause: &'static str,
    pub queue: Option<String>,
    pub kind: Option<String>,
    pub summary: String,
    pub next_step: String,
}

impl Finding {
    fn new(cause: &'static str, summary: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self {
            cause,
            queue: None,
            kind: None,
            summary: summary.into(),
            next_step: next_step.into(),
        }
    }

    fn about(self, queue: &str, kind: Option<&str>) -> Self {
        Self { queue: Some(queue.to_owned()), kind: kind.map(str::to_owned), ..self }
    }
}

/// What `survey.sql` says. Durations are in seconds.
#[derive(Deserialize)]
struct Survey {
    version: i32,
    relays: Vec<Process>,
    workers: Vec<Process>,
    outbox: Vec<Outbox>,
    errors: Vec<CommonError>,
    losses: Vec<Loss>,
    #[serde(flatten)]
    database: database::Survey,
    stepped_schedules: Vec<schedules::Expression>,
    keys: Vec<flow::StalledKey>,
}

#[derive(Deserialize)]
struct Process {
    name: String,
    problem: Option<String>,
    clock_ahead: Option<f64>,
    #[serde(default)]
    queues: Vec<String>,
    #[serde(default)]
    kinds: Vec<String>,
}

#[derive(Deserialize)]
struct Outbox {
    queue: String,
    depth: u64,
    oldest_age: f64,
    /// Relays are sending its tickets.
    is_moving: bool,
}

#[derive(Deserialize)]
struct CommonError {
    queue: String,
    kind: String,
    code: Option<String>,
    example: Option<String>,
}

#[derive(Deserialize)]
struct Loss {
    worker: String,
    attempts: u64,
}

enum BrokerState {
    NotAsked,
    Unreachable(String),
    Reached { has_alarm: bool, parked: u32 },
}

struct Facts<'a> {
    patience: &'a Patience,
    measurement: Measurement,
    queues: Vec<Queue>,
    limits: Vec<Limit>,
    workers: Vec<Worker>,
    schedules: Vec<Schedule>,
    survey: Survey,
    broker: BrokerState,
    /// The least by which this machine's clock must differ from the database's.
    own_clock_ahead: f64,
}

/// What is wrong, causes before their symptoms. A database that cannot be used is a finding too.
pub async fn examine(
    pool: PgPool,
    broker: Option<&Endpoints>,
    patience: &Patience,
) -> Result<Vec<Finding>> {
    match Admin::connect(pool).await {
        Ok(mut admin) => admin.examine(broker, patience).await,
        Err(error) => database::unusable(error).map(|finding| vec![finding]),
    }
}

impl Admin {
    pub async fn examine(
        &mut self,
        broker: Option<&Endpoints>,
        patience: &Patience,
    ) -> Result<Vec<Finding>> {
        let facts = self.gather(broker, patience).await?;
        let mut findings = database::causes(&facts.survey.database);
        findings.extend(fleet::diagnose(&facts));
        findings.extend(database::hazards(&facts.survey.database));
        findings.extend(flow::diagnose(&facts));
        findings.extend(workflows::diagnose(self).await?);
        findings.extend(personal_data::diagnose(self).await?);
        findings.extend(order::diagnose(self, patience).await?);
        findings.extend(work::diagnose(&facts, &findings));
        findings.extend(replays::diagnose(self).await?);
        findings.extend(facts.schedules.iter().map(schedules::diagnose));
        findings.extend(facts.survey.stepped_schedules.iter().filter_map(schedules::misleading));
        findings.extend(events::diagnose(self, patience).await?);
        if facts.survey.version > VERSION {
            findings.insert(0, database::newer_schema(facts.survey.version));
        }
        Ok(findings)
    }

    async fn gather<'a>(
        &mut self,
        broker: Option<&Endpoints>,
        patience: &'a Patience,
    ) -> Result<Facts<'a>> {
        let broker = match broker {
            Some(broker) => self
                .probe(broker)
                .await
                .unwrap_or_else(|error| BrokerState::Unreachable(error.to_string())),
            None => BrokerState::NotAsked,
        };
        let measurement = self.measure(patience.window, patience.max_age).await?;
        let survey =
            sqlx::query("select postrider._survey($1, $2, $3)::text").bind(measurement.since);
        let survey = self
            .fetch_one(
                survey.bind(interval(patience.max_transaction)).bind(interval(patience.max_wait)),
            )
            .await?;
        let (before, theirs, after) = (Utc::now(), self.now().await?, Utc::now());
        let own_clock_ahead = (theirs.max(before).min(after) - theirs).as_seconds_f64();
        let (queues, limits, workers) =
            (self.queues().await?, self.limits().await?, self.workers().await?);
        let schedules = self.troubled_schedules(patience.max_age, schedules::MAX_FINDINGS).await?;
        Ok(Facts {
            patience,
            measurement,
            queues,
            limits,
            workers,
            schedules,
            survey,
            broker,
            own_clock_ahead,
        })
    }

    async fn probe(&self, broker: &Endpoints) -> Result<BrokerState, postrider_broker::Error> {
        let inspector = self.inspector(broker).await?;
        Ok(BrokerState::Reached {
            parked: inspector.parked_count().await?,
            has_alarm: inspector.has_alarm().await?,
        })
    }
}
