//! A checked task, as the JSON object that PostgreSQL takes. `record.sql` is the other half.

use chrono::{DateTime, Utc};
use postrider_schema::internal::{Micros, TaskSettings};
use serde::Serialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::{
    Error, FollowUp,
    encryption::envelope::seal_payload,
    new_task::{NewTask, Options, When},
    trace::TraceContext,
};

/// The names are those of the SQL type `_task_record`.
#[derive(Serialize)]
pub(crate) struct Record {
    pub(crate) id: Uuid,
    #[serde(flatten)]
    pub(crate) settings: TaskSettings,
    #[serde(flatten)]
    pub(crate) options: Options,
    payload: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduled_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_in: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_dead: Option<TaskSettings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) shard: Option<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unset: Option<Vec<&'static str>>,
    /// Whether the first attempt continues the producer's trace, rather than link to it.
    pub(crate) joins_trace: bool,
}

#[derive(Serialize)]
pub(crate) struct Shard {
    pub(crate) run_id: Uuid,
    pub(crate) number: usize,
    pub(crate) total: usize,
}

#[derive(Serialize)]
struct Traced<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(flatten)]
    context: &'a TraceContext,
}

impl Record {
    pub(crate) fn check(task: NewTask) -> Result<Self, String> {
        task.settings.check()?;
        task.options.check()?;
        if task.options.debounce.is_some() && task.due.is_some() {
            return Err(
                "debounce sets the time, so it cannot go with a delay or scheduled_at".to_owned()
            );
        }
        let (scheduled_at, delay) = split(task.due, "the delay or scheduled time")?;
        let (expires_at, expires_in) = split(task.expiry, "the expiry")?;
        let on_dead = task.on_dead.map(FollowUp::settings);
        if let Some(follow_up) = &on_dead {
            follow_up.check().map_err(|problem| format!("ON_DEAD: {problem}"))?;
        }
        let follow_up =
            on_dead.as_ref().map(|task| &task.kind).or(task.declared_follow_up.as_ref());
        let payload = seal_payload(
            task.payload?,
            task.encrypt,
            &task.settings.kind,
            follow_up.map(String::as_str),
        )?;
        Ok(Self {
            id: Uuid::now_v7(),
            settings: task.settings,
            options: task.options,
            payload: RawValue::from_string(payload).map_err(|error| error.to_string())?,
            scheduled_at,
            delay,
            expires_at,
            expires_in,
            on_dead,
            shard: None,
            unset: task.unset,
            joins_trace: false,
        })
    }

    pub(crate) fn lock_order(&self) -> Option<(&str, &str)> {
        self.options.key.as_deref().map(|key| (self.settings.kind.as_str(), key))
    }

    pub(crate) fn to_json(&self, context: &TraceContext) -> Result<String, Error> {
        serde_json::to_string(&Traced { record: self, context })
            .map_err(|error| Error::Invalid(error.to_string()))
    }
}

/// A moment is either a time, or a duration that PostgreSQL adds to its own clock.
fn split(
    moment: Option<When>,
    what: &str,
) -> Result<(Option<DateTime<Utc>>, Option<Micros>), String> {
    match moment {
        Some(moment) => moment.check(what),
        None => Ok((None, None)),
    }
}
