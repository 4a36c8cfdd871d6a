use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use clap::{Args, builder::NonEmptyStringValueParser};
use postrider_schema::{TaskState, internal::interval};
use serde::Deserialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use sqlx::{Postgres, QueryBuilder};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    error_line::{NONE, masked_message},
    fields, values,
};

/// Chooses tasks. A task must match every filter that is given.
#[derive(Args, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// This task; repeat for several
    #[arg(long, value_parser = values::id, value_delimiter = ',')]
    #[serde(default, deserialize_with = "fields::ids")]
    pub id: Vec<Uuid>,
    /// Tasks of this kind
    #[arg(long, value_parser = values::name)]
    #[serde(default, deserialize_with = "fields::name")]
    kind: Option<String>,
    /// Tasks in this queue
    #[arg(long, value_parser = values::name)]
    #[serde(default, deserialize_with = "fields::name")]
    queue: Option<String>,
    /// pending, running, succeeded, skipped, cancelled or dead
    #[arg(long)]
    #[serde(default, deserialize_with = "fields::state")]
    #[schema(value_type = Option<String>, example = "dead")]
    pub state: Option<TaskState>,
    /// This tenant's tasks
    #[arg(long, value_parser = values::tenant)]
    #[serde(default, deserialize_with = "fields::tenant")]
    tenant: Option<String>,
    /// Tasks of this priority, from 1 to 5
    #[arg(long, value_name = "N", value_parser = values::priority)]
    #[serde(default, deserialize_with = "fields::priority")]
    priority: Option<u8>,
    /// Tasks with this key
    #[arg(long)]
    key: Option<String>,
    /// Tasks with this ordering key
    #[arg(long, value_name = "KEY")]
    ordering_key: Option<String>,
    /// Tasks with this correlation id
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Tasks whose metadata has this entry; repeat for several
    #[arg(long, value_name = "K=V", value_parser = values::entry)]
    #[serde(default, deserialize_with = "fields::entries")]
    #[schema(value_type = Vec<String>, example = json!(["request=r-1"]))]
    metadata: Vec<(String, String)>,
    /// Tasks that this schedule has enqueued
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    #[serde(default, deserialize_with = "fields::name")]
    schedule: Option<String>,
    /// Tasks that this subscription has made of events
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    #[serde(default, deserialize_with = "fields::name")]
    subscription: Option<String>,
    /// The tasks of this run or fan-out
    #[arg(long, value_name = "ID", value_parser = values::id)]
    #[serde(default, deserialize_with = "fields::id")]
    run: Option<Uuid>,
    /// Tasks whose last error or its code contains this, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    error: Option<String>,
    /// Tasks whose last error reads so in `dead summary --by message`, or (none)
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    message: Option<String>,
    /// Tasks whose last error has exactly this code, or (none)
    #[arg(long, value_name = "CODE")]
    error_code: Option<String>,
    /// Finished or, if unfinished, created at or after this: a time or date (UTC), or a duration ago
    #[arg(long, value_parser = values::past_time, value_name = "WHEN")]
    #[serde(default, deserialize_with = "fields::past_time")]
    #[schema(value_type = Option<String>, example = "2h")]
    since: Option<DateTime<Utc>>,
    /// Finished or, if unfinished, created before this
    #[arg(long, value_parser = values::past_time, value_name = "WHEN")]
    #[serde(default, deserialize_with = "fields::past_time")]
    #[schema(value_type = Option<String>, example = "1m")]
    until: Option<DateTime<Utc>>,
    /// Unfinished tasks that were first planned at least this long ago
    #[arg(long, value_parser = values::duration, value_name = "DURATION")]
    #[serde(default, deserialize_with = "fields::duration")]
    #[schema(value_type = Option<String>, example = "15m")]
    late: Option<Duration>,
    /// Tasks whose payload contains this, such as '{"member": 7}'
    #[arg(long, value_parser = values::json, value_name = "JSON")]
    #[serde(default, deserialize_with = "fields::json")]
    containing: Option<String>,
    /// The state that a command is about, whatever the user asks for.
    #[arg(skip)]
    #[serde(skip)]
    scope: Option<&'static str>,
}

impl Filter {
    pub fn dead(self) -> Self {
        Self { scope: Some("state = 'dead'"), ..self }
    }

    pub fn pending(self) -> Self {
        Self { scope: Some("state = 'pending' and finished_at is null"), ..self }
    }

    /// The times that it has understood.
    pub fn period(&self) -> (Option<DateTime<Utc>>, Option<DateTime<Utc>>) {
        (self.since, self.until)
    }

    /// Whether what it matches tells of payloads.
    pub fn reads_payloads(&self) -> bool {
        self.containing.is_some()
    }

    /// For the audit trail, which viewers read. So it holds nothing of a payload.
    pub(crate) fn describe(&self) -> Value {
        json!({
            "id": (!self.id.is_empty()).then_some(&self.id),
            "kind": self.kind,
            "queue": self.queue,
            "state": self.state.map(TaskState::as_str),
            "tenant": self.tenant,
            "priority": self.priority,
            "key": self.key,
            "ordering_key": self.ordering_key,
            "correlation_id": self.correlation_id,
            "metadata": (!self.metadata.is_empty()).then_some(&self.metadata),
            "schedule": self.schedule,
            "subscription": self.subscription,
            "run": self.run,
            "error": self.error,
            "error_code": self.error_code,
        "message": self.message,
            "since": self.since,
            "until": self.until,
            "late": self.late.map(|late| humantime::format_duration(late).to_string()),
            "containing": self.containing.as_ref().map(|_| "(not recorded)"),
        })
    }

    /// What `describe` gives, but with all values, and with the metadata as an object.
    pub(crate) fn with_values(&self, limit: Option<u64>) -> anyhow::Result<String> {
        let mut given = self.describe();
        given["limit"] = json!(limit);
        if !self.metadata.is_empty() {
            given["metadata"] =
                self.metadata.iter().map(|(name, value)| (name, value.as_str())).collect();
        }
        let mut fields = BTreeMap::new();
        for (name, value) in
            given.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            fields.insert(name.as_str(), to_raw_value(value)?);
        }
        // Apart, so that its numbers are not rounded.
        if let Some(part) = &self.containing {
            fields.insert("containing", RawValue::from_string(part.clone())?);
        }
        Ok(serde_json::to_string(&fields)?)
    }

    /// Whether `containing` is given, but is in every object or array.
    pub(crate) fn contains_anything(&self) -> bool {
        matches!(self.containing.as_deref(), Some("{}" | "[]"))
    }

    pub fn of_kind(kind: &str) -> Self {
        Self { kind: Some(kind.to_owned()), ..Self::default() }
    }

    pub fn of_task(id: Uuid) -> Self {
        Self { id: vec![id], ..Self::default() }
    }

    /// Adds `from` and `where`. States go in as literals, so that the planner skips whole tables.
    pub(crate) fn push_to(&self, query: &mut QueryBuilder<Postgres>) {
        query.push(" from postrider.tasks where ").push(self.scope.unwrap_or("true"));
        self.push_conditions(query);
    }

    /// Each begins with `and`.
    pub(crate) fn push_conditions(&self, query: &mut QueryBuilder<Postgres>) {
        if let Some(state) = self.state {
            query.push(format_args!(" and state = '{state}'"));
        }
        if matches!(self.state, Some(TaskState::Pending | TaskState::Running))
            || self.late.is_some()
        {
            query.push(" and finished_at is null");
        }
        if let Some(late) = self.late {
            query.push(" and scheduled_at <= now() - ").push_bind(interval(late));
        }
        if let Some(part) = &self.containing {
            query.push(" and payload @> ").push_bind(part).push("::jsonb");
        }
        if !self.id.is_empty() {
            query.push(" and id = any(").push_bind(&self.id).push(")");
        }
        for (name, value) in &self.metadata {
            query.push(" and metadata ->> ").push_bind(name).push(" = ").push_bind(value);
        }
        if let Some(priority) = self.priority {
            query.push(format_args!(" and priority = {priority}"));
        }
        if let Some(run) = self.run {
            query.push(" and run_id = ").push_bind(run);
        }
        let exact = [
            ("kind", &self.kind),
            ("queue", &self.queue),
            ("tenant", &self.tenant),
            ("key", &self.key),
            ("ordering_key", &self.ordering_key),
            ("correlation_id", &self.correlation_id),
            ("schedule", &self.schedule),
            ("subscription", &self.subscription),
        ];
        for (column, value) in exact {
            if let Some(value) = value {
                query.push(format_args!(" and {column} = ")).push_bind(value);
            }
        }
        match self.error_code.as_deref() {
            Some(NONE) => _ = query.push(" and last_error_code is null"),
            Some(code) => _ = query.push(" and last_error_code = ").push_bind(code),
            None => {}
        }
        if let Some(message) = &self.message {
            push_message(query, message);
        }
        if let Some(text) = &self.error {
            push_error_search(query, text);
        }
        for (comparison, time) in [(">=", self.since), ("<", self.until)] {
            if let Some(time) = time {
                query
                    .push(format_args!(" and coalesce(finished_at, created_at) {comparison} "))
                    .push_bind(time);
            }
        }
    }
}

fn push_message(query: &mut QueryBuilder<Postgres>, message: &str) {
    // Masking is slow, so most other errors are ruled out by their text first.
    if ![NONE, "(encrypted)"].contains(&message) {
        query
            .push(" and last_error like ")
            .push_bind(format!("%{}%", literally(message).replace('#', "%")));
    }
    // The planner would take a bare equality for rare, and mask every error to fill one page.
    query
        .push(format_args!(" and case coalesce({}, '{NONE}') when ", masked_message("last_error")));
    query.push_bind(message).push(" then true else false end");
}

/// As a pattern of `like` that matches only itself.
fn literally(text: &str) -> String {
    text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_")
}

/// With `ilike` on plain columns, the planner can tell a rare text from a common one, and reads
/// whole tables in parallel for it.
fn push_error_search(query: &mut QueryBuilder<Postgres>, text: &str) {
    let pattern = format!("%{}%", literally(text));
    // Folding only ASCII is faster.
    let collation = if text.is_ascii() { r#"collate "C""# } else { "" };
    // An error is shown as "code: message", so a text with a colon may span both.
    let spanning = text.contains(':').then_some("(last_error_code || ': ' || last_error)");
    query.push(" and (false");
    for column in ["last_error_code", "last_error"].into_iter().chain(spanning) {
        query.push(format_args!(" or {column} {collation} ilike ")).push_bind(&pattern);
    }
    query.push(")");
}
