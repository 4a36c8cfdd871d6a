//! The fleet-wide settings of queues, kinds and shared limits.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{
    Admin, Usage,
    audit::Signature,
    format::{length, rate},
    kind_defaults::KindDefaults,
};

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
    #[serde(flatten)]
    pub tenants: TenantLimits,
    /// Only a kind has any.
    #[serde(deserialize_with = "KindDefaults::from_stored")]
    pub defaults: KindDefaults,
    /// How long a kind's finished tasks stay, if not as long as relays keep all others.
    pub retention_seconds: Option<f64>,
    /// How long its dead tasks stay, if not for good.
    pub dead_retention_seconds: Option<f64>,
    /// Whether a task's payload is dropped as it succeeds.
    pub drop_payload: bool,
}

impl Limit {
    /// Why it lets no task start now, or fewer than wait.
    pub fn restraint(&self) -> Option<&'static str> {
        let is_limited = self.global_concurrency.is_some()
            || self.rate_per_second.is_some()
            || self.tenants.describe().is_some();
        match self.breaker.as_deref() {
            _ if self.paused_at.is_some() => Some("paused"),
            _ if self.held_until.is_some() => Some("throttled"),
            Some("open") => Some("breaker open"),
            Some("recovering") => Some("recovering"),
            _ => (is_limited && self.waiting > 0).then_some("at its limit"),
        }
    }

    /// Such as "finished 1h, dead 30days".
    pub fn describe_retention(&self) -> Option<String> {
        let parts = [
            self.retention_seconds.map(|seconds| format!("finished {}", length(seconds))),
            self.dead_retention_seconds.map(|seconds| format!("dead {}", length(seconds))),
            self.drop_payload.then(|| "no payload after success".to_owned()),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

/// What a limit allows one tenant.
#[derive(Deserialize, Serialize, ToSchema)]
pub struct TenantLimit {
    pub tenant_concurrency: Option<u32>,
    #[serde(alias = "tenant_rate")]
    pub tenant_rate_per_second: Option<f64>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct TenantLimits {
    #[serde(flatten)]
    pub each: TenantLimit,
    /// For named tenants. What one leaves null is as for all others.
    pub tenant_overrides: BTreeMap<String, TenantLimit>,
}

impl TenantLimit {
    /// Such as "5 at once, 10/s".
    pub fn describe(&self) -> Option<String> {
        let concurrency = self.tenant_concurrency.map(|most| format!("{most} at once"));
        let parts =
            Vec::from_iter(concurrency.into_iter().chain(self.tenant_rate_per_second.map(rate)));
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

impl TenantLimits {
    pub fn describe(&self) -> Option<String> {
        let named =
            |(tenant, own): (_, &TenantLimit)| Some(format!("{tenant}: {}", own.describe()?));
        let overrides = self.tenant_overrides.iter().filter_map(named);
        let parts = Vec::from_iter(self.each.describe().into_iter().chain(overrides));
        (!parts.is_empty()).then(|| parts.join("; "))
    }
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

    /// `Some(None)` puts it back to its default.
    pub fn with_length(self, column: &str, length: Option<Option<Duration>>) -> Self {
        self.with(
            column,
            length.map(|length| length.map(|length| format!("{} s", length.as_secs_f64()))),
        )
    }

    pub fn clearing(self, column: &str, is_cleared: bool) -> Self {
        self.with(column, is_cleared.then_some(Value::Null))
    }

    /// Whether it names no setting.
    pub fn is_empty(&self) -> bool {
        self.0.keys().all(|column| column == "tenant")
    }

    /// An override is made of nothing but a tenant's limits.
    pub(crate) fn check(&self) -> Result<()> {
        let is_of_tenants = |column: &String| {
            ["tenant", "tenant_concurrency", "tenant_rate"].contains(&column.as_str())
        };
        let problem =
            "with a tenant named, only the tenant concurrency and the tenant rate can be changed";
        ensure!(
            !self.0.contains_key("tenant") || self.0.keys().all(is_of_tenants),
            Usage(problem.to_owned())
        );
        Ok(())
    }

    pub(crate) fn to_json(&self) -> Value {
        self.0.clone().into()
    }

    pub(crate) fn describe(&self, noun: &str, name: &str) -> Value {
        let settings = self.0.iter().filter(|(column, _)| *column != "paused_at");
        let described = settings.map(|(column, value)| {
            (column.as_str(), if value.is_null() { json!("default") } else { value.clone() })
        });
        described.chain([(noun, json!(name))]).collect()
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
        changes.check()?;
        self.begin_action(
            signature,
            &format!("{}s {verb}", scope.noun()),
            changes.describe(scope.noun(), name),
        )
        .await?;
        self.expect_version(signature, scope.noun(), name).await?;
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
