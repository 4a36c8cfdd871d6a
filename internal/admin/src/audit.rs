//! Who did what, when and why.

use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{Row, types::Json};
use utoipa::ToSchema;

use crate::{Admin, fields, values};

/// Who acts, and why.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Audit trail")]
pub struct Signature {
    /// Why you do this
    #[arg(long, value_name = "TEXT", value_parser = values::remark)]
    pub(crate) reason: Option<String>,
    /// Who you are [default: user@host]
    #[arg(long, value_name = "NAME", env = "POSTRIDER_ACTOR", value_parser = values::remark)]
    actor: Option<String>,
    #[arg(skip)]
    conditions: Conditions,
}

/// When a change may be made.
#[derive(Clone, Default)]
pub struct Conditions {
    /// Only if none with this id has been made in the last day.
    pub request_id: Option<String>,
    pub expected: Option<Expected>,
}

/// What a change expects to overwrite.
#[derive(Clone)]
pub enum Expected {
    Nothing,
    /// As [`Admin::version_of`] gave it.
    Version(String),
}

/// Chooses actions. Text matches in any letter case.
#[derive(Args, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ActionFilter {
    /// Actions at or after this: a time, a date (UTC) or a duration ago
    #[arg(long, value_parser = values::past_time, value_name = "WHEN")]
    #[serde(deserialize_with = "fields::past_time")]
    #[schema(value_type = Option<String>, example = "12h")]
    pub since: Option<DateTime<Utc>>,
    /// Actions before this
    #[arg(long, value_parser = values::past_time, value_name = "WHEN")]
    #[serde(deserialize_with = "fields::past_time")]
    #[schema(value_type = Option<String>)]
    pub until: Option<DateTime<Utc>>,
    /// Actions whose actor's name contains this
    #[arg(long, value_name = "TEXT", value_parser = values::remark)]
    #[serde(deserialize_with = "fields::remark")]
    pub actor: Option<String>,
    /// Actions whose name contains this, such as replay
    #[arg(long, value_name = "TEXT", value_parser = values::remark)]
    #[serde(deserialize_with = "fields::remark")]
    pub action: Option<String>,
    /// Actions whose reason or detail contains this
    #[arg(long, value_parser = values::remark)]
    #[serde(deserialize_with = "fields::remark")]
    pub text: Option<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Action {
    pub id: i64,
    pub at: DateTime<Utc>,
    /// As the client gave it. Only `database_role` is vouched for by PostgreSQL.
    pub actor: String,
    pub database_role: String,
    pub action: String,
    pub detail: Value,
    pub tasks: Option<u64>,
    pub reason: Option<String>,
}

impl Action {
    /// Its detail on one line.
    pub fn particulars(&self) -> String {
        let pair = |(name, value): (&String, &Value)| match value {
            Value::String(text) => format!("{name}={text}"),
            _ => format!("{name}={value}"),
        };
        self.detail.as_object().into_iter().flatten().map(pair).collect::<Vec<_>>().join(" ")
    }
}

impl Signature {
    /// Without an `actor`, it is this machine's user.
    pub fn new(actor: Option<String>, reason: Option<String>) -> Self {
        Self { reason, actor, conditions: Conditions::default() }
    }

    pub fn only_if(self, conditions: Conditions) -> Self {
        Self { conditions, ..self }
    }

    pub(crate) fn actor(&self) -> String {
        self.actor.clone().unwrap_or_else(local_user)
    }
}

fn local_user() -> String {
    let user = std::env::var("SUDO_USER").or_else(|_| whoami::username()).unwrap_or_default();
    format!("{user}@{}", whoami::hostname().unwrap_or_default())
}

impl Admin {
    /// Begins a transaction with the action's record, and returns its id. The caller makes the
    /// change and commits, so there is never one without the other.
    pub(crate) async fn begin_action(
        &mut self,
        signature: &Signature,
        action: &str,
        detail: Value,
    ) -> Result<i64> {
        self.session.begin().await?;
        self.write_action(signature, action, detail).await
    }

    /// Adds the record to a transaction that has begun.
    pub(crate) async fn write_action(
        &mut self,
        signature: &Signature,
        action: &str,
        detail: Value,
    ) -> Result<i64> {
        self.claim_request(signature).await?;
        let record = sqlx::query("select postrider._record_action($1, $2, $3, $4)")
            .bind(signature.actor())
            .bind(action);
        Ok(self.session.fetch_one(record.bind(detail).bind(&signature.reason)).await?.try_get(0)?)
    }

    /// Fails if the change has been made already. A transaction has begun.
    pub(crate) async fn claim_request(&mut self, signature: &Signature) -> Result<()> {
        if let Some(id) = &signature.conditions.request_id {
            self.session
                .fetch_one(sqlx::query("select postrider._claim_request($1)").bind(id))
                .await?;
        }
        Ok(())
    }

    /// Of a schedule, a subscription, a shared limit's kinds or a kind's defaults, if it exists.
    pub async fn version_of(&mut self, noun: &str, name: &str) -> Result<Option<String>> {
        let read = sqlx::query("select postrider._version_of($1, $2)").bind(noun).bind(name);
        Ok(self.session.fetch_one(read).await?.try_get(0)?)
    }

    /// Fails unless the thing is as the change's author has seen it. A transaction has begun.
    pub(crate) async fn expect_version(
        &mut self,
        signature: &Signature,
        noun: &str,
        name: &str,
    ) -> Result<()> {
        let version = match &signature.conditions.expected {
            None => return Ok(()),
            Some(Expected::Nothing) => None,
            Some(Expected::Version(version)) => Some(version),
        };
        let expect =
            sqlx::query("select postrider._expect_version($1, $2, $3)").bind(noun).bind(name);
        self.session.fetch_one(expect.bind(version)).await?;
        Ok(())
    }

    /// Records an action outside the database, before it is done.
    pub async fn record_action(
        &mut self,
        signature: &Signature,
        action: &str,
        detail: Value,
    ) -> Result<()> {
        self.begin_action(signature, action, detail).await?;
        Ok(self.session.commit().await?)
    }

    /// Newest first.
    pub async fn actions(
        &mut self,
        after: Option<i64>,
        filter: &ActionFilter,
        limit: u32,
    ) -> Result<Vec<Action>> {
        let list =
            sqlx::query("select to_json(a)::text from postrider._find_actions($1, $2, $3) a");
        self.fetch(list.bind(after.unwrap_or(i64::MAX)).bind(Json(filter)).bind(limit as i32)).await
    }
}
