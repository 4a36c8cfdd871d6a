//! The fleet-wide settings of queues, kinds and shared limits.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{Admin, audit::Signature};

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Queue,
    Kind,
    Limit,
}

impl Scope {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Kind => "kind",
            Self::Limit => "limit",
        }
    }
}

#[derive(Deserialize, Serialize, ToSchema)]
#[schema(as = Gate)]
pub struct Limit {
    #[serde(skip_serializing)]
    pub scope: Scope,
    pub name: String,
    pub kinds: Vec<String>,
    pub global_concurrency: Option<u32>,
    #[serde(alias = "rate")]
    pub rate_per_second: Option<f64>,
    pub burst: Option<u32>,
    pub paused_at: Option<DateTime<Utc>>,
    /// After a handler was throttled.
    pub held_until: Option<DateTime<Utc>>,
    pub breaker: Option<String>,
    pub dead_holds_key: bool,
    pub announce_dead: bool,
    /// Counted only under a concurrency limit or a breaker.
    pub running: Option<u64>,
    pub waiting: u64,
    #[serde(alias = "longest_wait")]
    pub longest_wait_seconds: Option<f64>,
}

/// New values by column. Null is the default.
#[derive(Default)]
pub struct Changes(Map<String, Value>);

impl Changes {
    /// Resuming also ends a hold and closes a breaker.
    pub fn pausing(is_paused: bool) -> Self {
        Self(Map::from_iter([("paused_at".to_owned(), json!(is_paused.then(Utc::now)))]))
    }

    /// Changes nothing if there is no value.
    pub fn with(mut self, column: &str, value: Option<impl Into<Value>>) -> Self {
        self.0.extend(value.map(|value| (column.to_owned(), value.into())));
        self
    }

    pub fn clearing(self, column: &str, is_cleared: bool) -> Self {
        self.with(column, is_cleared.then_some(Value::Null))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn to_json(&self) -> Value {
        self.0.clone().into()
    }

    pub(crate) fn describe(&self, scope: Scope, name: &str) -> Value {
        let settings = self.0.iter().filter(|(column, _)| *column != "paused_at");
        let described = settings.map(|(column, value)| {
            (column.as_str(), if value.is_null() { json!("default") } else { value.clone() })
        });
        described.chain([(scope.noun(), json!(name))]).collect()
    }
}

impl Admin {
    pub async fn limits(&mut self) -> Result<Vec<Limit>> {
        self.fetch(sqlx::query("select to_json(g)::text from postrider._limits() g")).await
    }

    /// `verb` is for the audit trail.
    pub async fn change_limit(
        &mut self,
        scope: Scope,
        name: &str,
        verb: &str,
        changes: &Changes,
        signature: &Signature,
    ) -> Result<()> {
        self.begin_action(
            signature,
            &format!("{}s {verb}", scope.noun()),
            changes.describe(scope, name),
        )
        .await?;
        self.write_limit(scope, name, changes).await?;
        Ok(self.session.commit().await?)
    }

    pub(crate) async fn write_limit(
        &mut self,
        scope: Scope,
        name: &str,
        changes: &Changes,
    ) -> Result<()> {
        let set =
            sqlx::query("select postrider._set_limit($1, $2, $3)").bind(scope.noun()).bind(name);
        self.session.fetch_one(set.bind(changes.to_json())).await?;
        Ok(())
    }
}
