use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use postrider_broker::Endpoints;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::Row;
use utoipa::ToSchema;

use crate::{
    Admin, Missing,
    audit::Signature,
    limits::{Changes, Scope, TenantLimits},
};

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Queue {
    pub name: String,
    /// What an operator has set, or 1.
    pub bundle: u16,
    /// Whether relays size its bundles by the workers' pace.
    pub bundle_auto: bool,
    pub paused_at: Option<DateTime<Utc>>,
    pub workers: u64,
    pub slots: u64,
    pub worker_concurrency: Option<u32>,
    pub global_concurrency: Option<u32>,
    #[serde(alias = "rate")]
    pub rate_per_second: Option<f64>,
    pub burst: Option<u32>,
    pub max_backlog: Option<u32>,
    #[serde(alias = "is_full")]
    pub full: bool,
    pub announce_dead: bool,
    pub shortest_first: bool,
    #[serde(flatten)]
    pub tenants: TenantLimits,
}

impl Queue {
    pub fn bundle_text(&self) -> String {
        if self.bundle_auto { "auto".to_owned() } else { self.bundle.to_string() }
    }
}

impl Admin {
    pub async fn queues(&mut self) -> Result<Vec<Queue>> {
        self.fetch(sqlx::query("select to_json(q)::text from postrider._list_queues() q")).await
    }

    pub async fn set_paused(
        &mut self,
        queue: &str,
        is_paused: bool,
        signature: &Signature,
    ) -> Result<()> {
        let action = if is_paused { "queues pause" } else { "queues resume" };
        self.begin_action(signature, action, json!({ "queue": queue })).await?;
        self.session
            .fetch_one(
                sqlx::query("select postrider._set_paused($1, $2)").bind(queue).bind(is_paused),
            )
            .await?;
        if !is_paused {
            self.write_limit(Scope::Queue, queue, &Changes::pausing(false)).await?;
        }
        Ok(self.session.commit().await?)
    }

    /// Removes a queue that has no unfinished task and no worker, from both servers.
    pub async fn remove_queue(
        &mut self,
        queue: &str,
        broker: &Endpoints,
        signature: &Signature,
    ) -> Result<()> {
        // First, so that nothing changes if the broker is away.
        let inspector = self.inspector(broker).await?;
        self.begin_action(signature, "queues remove", json!({ "queue": queue })).await?;
        let remove = sqlx::query("select postrider._remove_queue($1)").bind(queue);
        let was_known: bool = self.session.fetch_one(remove).await?.try_get(0)?;
        if !was_known && !inspector.has_work_queue(queue).await? {
            self.session.abandon();
            bail!(Missing(format!("there is no queue named {queue}; see `postrider queues list`")));
        }
        // If a task is enqueued meanwhile and its ticket goes too, the reconciler sends another.
        self.session.commit().await?;
        inspector.delete_work_queue(queue).await?;
        inspector.close().await;
        Ok(())
    }

    /// `verb` is for the audit trail.
    pub async fn change_queue(
        &mut self,
        queue: &str,
        verb: &str,
        changes: &Changes,
        signature: &Signature,
    ) -> Result<()> {
        changes.check()?;
        self.begin_action(signature, &format!("queues {verb}"), changes.describe("queue", queue))
            .await?;
        self.session
            .fetch_one(
                sqlx::query("select postrider._set_queue($1, $2)")
                    .bind(queue)
                    .bind(changes.to_json()),
            )
            .await?;
        self.write_limit(Scope::Queue, queue, changes).await?;
        Ok(self.session.commit().await?)
    }
}
