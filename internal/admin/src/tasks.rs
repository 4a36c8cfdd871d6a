use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::QueryBuilder;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Admin, filter::Filter};

/// The columns of `postrider.tasks` that a viewer may read.
pub(crate) const OPEN_COLUMNS: &str = "id, kind, queue, state, key, attempt, max_attempts, \
    parent_id, correlation_id, created_at, scheduled_at, available_at, expires_at, finished_at, \
    last_error, last_error_code, trace_id, ordering_key, run_id, schedule, shard, parameter, \
    window_start, window_end, subscription, topic, event_id, metadata, tenant, priority, \
    waiting_for, erased_at";

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Task {
    pub id: Uuid,
    pub kind: String,
    pub queue: String,
    pub state: String,
    pub key: Option<String>,
    pub ordering_key: Option<String>,
    pub attempt: i32,
    pub max_attempts: i32,
    pub parent_id: Option<Uuid>,
    pub correlation_id: Option<String>,
    pub metadata: Option<BTreeMap<String, String>>,
    pub tenant: Option<String>,
    pub priority: u8,
    /// What a workflow waits for: `sleep:NAME`, `signal:NAME`, `children:NAME` or `undos`.
    pub waiting_for: Option<String>,
    pub created_at: DateTime<Utc>,
    pub scheduled_at: DateTime<Utc>,
    pub available_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    pub last_error: Option<String>,
    pub last_error_code: Option<String>,
    pub trace_id: Option<String>,
    pub run_id: Option<Uuid>,
    pub schedule: Option<String>,
    pub shard: Option<u32>,
    pub parameter: Option<String>,
    pub window_start: Option<DateTime<Utc>>,
    pub window_end: Option<DateTime<Utc>>,
    pub subscription: Option<String>,
    pub topic: Option<String>,
    pub event_id: Option<String>,
    /// When its data was erased.
    pub erased_at: Option<DateTime<Utc>>,
    #[serde(
        default,
        deserialize_with = "crate::fields::payload",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<Value>)]
    pub payload: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub result: Option<Box<RawValue>>,
}

/// Which part of a list, newest first, and how much of each task.
pub struct Page {
    pub after: Option<Uuid>,
    pub limit: u32,
    pub with_payload: bool,
}

impl Admin {
    pub async fn tasks(&mut self, filter: &Filter, page: &Page) -> Result<Vec<Task>> {
        let private = if page.with_payload { ", payload, result" } else { "" };
        let mut query = QueryBuilder::new(format!(
            "select to_json(t)::text from (select {OPEN_COLUMNS}{private}"
        ));
        filter.push_to(&mut query);
        if let Some(after) = page.after {
            query.push(" and id < ").push_bind(after);
        }
        query.push(format_args!(" order by id desc limit {}) t", page.limit));
        self.fetch_revealing(query.build(), page.with_payload).await
    }
}
