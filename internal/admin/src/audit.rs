//! Who did what, when and why.

use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::Row;
use utoipa::ToSchema;

use crate::{Admin, values};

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
        Self { reason, actor }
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
        let record = sqlx::query("select postrider._record_action($1, $2, $3, $4)")
            .bind(signature.actor())
            .bind(action);
        Ok(self.session.fetch_one(record.bind(detail).bind(&signature.reason)).await?.try_get(0)?)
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
        since: Option<DateTime<Utc>>,
        limit: u32,
    ) -> Result<Vec<Action>> {
        let list = sqlx::query("select to_json(a)::text from postrider._actions($1, $2, $3) a");
        self.fetch(
            list.bind(after.unwrap_or(i64::MAX)).bind(since.unwrap_or_default()).bind(limit as i32),
        )
        .await
    }
}
