use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::Row;
use utoipa::ToSchema;

use crate::{Admin, Missing, audit::Signature};

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Worker {
    pub name: String,
    /// working, drained, blocked or silent.
    pub state: String,
    /// Also while its state is blocked or silent.
    pub is_drained: bool,
    pub host: String,
    /// As PostgreSQL sees it.
    pub address: Option<String>,
    pub version: String,
    #[serde(default)]
    pub queues: Vec<WorkerQueue>,
    pub kinds: Vec<String>,
    pub cores: Option<u32>,
    pub cores_used: Option<f64>,
    /// The load average of its host, over a minute.
    pub host_load: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub started_at: DateTime<Utc>,
    pub heartbeat_at: DateTime<Utc>,
    pub heartbeat_age_seconds: f64,
    pub problem: Option<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct WorkerQueue {
    pub name: String,
    pub slots: u64,
    pub busy_slots: u64,
    pub self_sizing: bool,
    /// cores × (1 + wait / compute)
    pub fitting_concurrency: Option<u64>,
    pub kinds: BTreeMap<String, Profile>,
}

/// How the time of a kind's recent attempts divides.
#[derive(Deserialize, Serialize, ToSchema)]
pub struct Profile {
    pub compute_seconds: f64,
    pub wait_seconds: f64,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct BlockedHost {
    pub host: String,
    pub blocked_at: DateTime<Utc>,
}

impl Admin {
    pub async fn workers(&mut self) -> Result<Vec<Worker>> {
        self.fetch(sqlx::query("select w::text from postrider._workers() w")).await
    }

    pub async fn blocked_hosts(&mut self) -> Result<Vec<BlockedHost>> {
        self.fetch(sqlx::query("select to_json(h)::text from postrider._blocked_hosts() h")).await
    }

    pub async fn set_drained(
        &mut self,
        name: &str,
        is_drained: bool,
        signature: &Signature,
    ) -> Result<()> {
        let action = if is_drained { "workers drain" } else { "workers resume" };
        self.begin_action(signature, action, json!({ "worker": name })).await?;
        let set = sqlx::query("select postrider._set_drained($1, $2)").bind(name).bind(is_drained);
        let workers: i64 = self.session.fetch_one(set).await?.try_get(0)?;
        ensure!(
            workers > 0,
            Missing(format!("no worker is named {name:?}; see `postrider workers list`"))
        );
        Ok(self.session.commit().await?)
    }

    /// `host` is a name, an address, or a network such as 10.0.3.0/24.
    pub async fn set_blocked(
        &mut self,
        host: &str,
        is_blocked: bool,
        signature: &Signature,
    ) -> Result<()> {
        let action = if is_blocked { "workers block" } else { "workers unblock" };
        self.begin_action(signature, action, json!({ "host": host })).await?;
        let is_network = host.contains('/') || host.parse::<std::net::IpAddr>().is_ok();
        let set = sqlx::query("select postrider._set_blocked($1, $2, $3)")
            .bind(host)
            .bind(is_network)
            .bind(is_blocked);
        let has_changed: bool = self.session.fetch_one(set).await?.try_get(0)?;
        ensure!(
            has_changed || is_blocked,
            Missing(format!("{host:?} is not blocked; see `postrider workers blocked`"))
        );
        Ok(self.session.commit().await?)
    }
}
