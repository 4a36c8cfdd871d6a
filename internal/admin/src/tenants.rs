//! Whose tasks wait and run, and each tenant's weight and pause.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::{Args, ValueEnum, value_parser};
use postrider_schema::internal::interval;
use serde::{Deserialize, Serialize};
use sqlx::QueryBuilder;
use utoipa::ToSchema;

use crate::{Admin, audit::Signature, fields, limits::Changes, values};

const DEFAULT_LIMIT: i32 = 20;
const DEFAULT_WINDOW: Duration = Duration::from_secs(60);

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Tenant {
    /// Null for the tasks that have no tenant.
    pub name: Option<String>,
    pub weight: f64,
    pub paused_at: Option<DateTime<Utc>>,
    /// After a handler was throttled.
    pub held_until: Option<DateTime<Utc>>,
    pub due: u64,
    pub running: u64,
    pub longest_wait_seconds: Option<f64>,
    /// In the window.
    pub run_seconds: f64,
    /// Of all tenants' run time in the window, from 0 to 1.
    pub share: f64,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum TenantOrder {
    Backlog,
    Wait,
    Share,
}

/// Which tenants to list.
#[derive(Args, Clone, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TenantQuery {
    /// What to put first: the largest backlog, wait or share of run time [default: backlog]
    #[arg(long, ignore_case = true)]
    #[schema(inline)]
    pub sort: Option<TenantOrder>,
    /// The most tenants to list [default: 20]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..=10_000))]
    #[serde(skip)]
    pub limit: Option<i32>,
    /// How far back run time counts [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    #[serde(deserialize_with = "fields::duration")]
    #[schema(value_type = Option<String>, example = "5m")]
    pub window: Option<Duration>,
    /// Only this tenant
    #[arg(long, value_parser = values::tenant)]
    #[serde(deserialize_with = "fields::tenant")]
    pub tenant: Option<String>,
}

impl Admin {
    pub async fn tenants(&mut self, wanted: &TenantQuery) -> Result<Vec<Tenant>> {
        let mut query = QueryBuilder::new(
            "select to_json(t)::text from postrider._tenants(postrider._window_start(",
        );
        query.push_bind(interval(wanted.window.unwrap_or(DEFAULT_WINDOW))).push(")) t");
        if let Some(name) = &wanted.tenant {
            query.push(" where name = ").push_bind(name);
        }
        query.push(match wanted.sort.unwrap_or(TenantOrder::Backlog) {
            TenantOrder::Backlog => " order by due desc, share desc, name",
            TenantOrder::Wait => " order by longest_wait_seconds desc nulls last, name",
            TenantOrder::Share => " order by share desc, due desc, name",
        });
        query.push(" limit ").push_bind(wanted.limit.unwrap_or(DEFAULT_LIMIT));
        self.fetch(query.build()).await
    }

    /// `verb` is for the audit trail.
    pub async fn change_tenant(
        &mut self,
        name: &str,
        verb: &str,
        changes: &Changes,
        signature: &Signature,
    ) -> Result<()> {
        let action = format!("tenants {verb}");
        self.begin_action(signature, &action, changes.describe("tenant", name)).await?;
        let set = sqlx::query("select postrider._set_tenant($1, $2)");
        self.session.fetch_one(set.bind(name).bind(changes.to_json())).await?;
        Ok(self.session.commit().await?)
    }
}
