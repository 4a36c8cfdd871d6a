//! What a kind's tasks get where an enqueue gives nothing.

use anyhow::Result;
use clap::Args;
use postrider_producer::Encrypt;
use postrider_schema::internal::Millis;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{
    Usage, fields,
    input::{field, length},
    values,
};

#[derive(Args, Default, Deserialize, Serialize, ToSchema)]
#[command(next_help_heading = "Defaults, for enqueues from SQL, the command and the API")]
#[serde(default, deny_unknown_fields)]
pub struct KindDefaults {
    /// The queue of its tasks
    #[arg(long)]
    pub queue: Option<String>,
    /// Attempts after which a task is dead
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "fields::whole_number")]
    pub max_attempts: Option<u32>,
    /// How long one attempt may run
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<String>,
    /// The wait after the first failure
    #[arg(long, value_name = "DURATION")]
    pub backoff_base: Option<String>,
    /// The longest wait after a failure
    #[arg(long, value_name = "DURATION")]
    pub backoff_cap: Option<String>,
    /// The share of each wait that is random, from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = values::share)]
    pub jitter: Option<f64>,
    /// From 1 (first) to 5 (last)
    #[arg(long, value_name = "N", value_parser = values::priority)]
    #[serde(deserialize_with = "fields::priority")]
    pub priority: Option<u8>,
    /// The kind to enqueue when a task dies
    #[arg(long, value_name = "KIND")]
    pub on_dead: Option<String>,
    /// Encrypt what these enqueue, or refuse it: data, or data-and-errors [default: data]
    #[arg(long, value_name = "WHAT", value_parser = values::encrypt, num_args = 0..=1, require_equals = true, default_missing_value = "data")]
    #[serde(deserialize_with = "fields::encrypt")]
    #[schema(value_type = Option<String>, example = "data")]
    pub encrypt: Option<Encrypt>,
}

/// The column `_gate.defaults`.
#[derive(Deserialize)]
struct Stored {
    queue: Option<String>,
    max_attempts: Option<u32>,
    timeout: Option<Millis>,
    backoff_base: Option<Millis>,
    backoff_cap: Option<Millis>,
    jitter: Option<f64>,
    priority: Option<u8>,
    on_dead: Option<StoredFollowUp>,
    encrypt: Option<Encrypt>,
}

#[derive(Deserialize)]
struct StoredFollowUp {
    kind: String,
}

impl KindDefaults {
    /// Those that are given, as `_gate.defaults` has them. There is nothing if none is given.
    pub fn to_stored(&self) -> Result<Option<Value>> {
        let duration = |name, text| {
            Ok::<_, Usage>(json!(field(name, text, values::duration).map_err(Usage)?.map(Millis)))
        };
        let name = |name, text| field(name, text, values::name).map_err(Usage);
        let settings = [
            ("queue", json!(name("queue", &self.queue)?)),
            ("max_attempts", json!(self.max_attempts)),
            ("timeout", duration("timeout", &self.timeout)?),
            ("backoff_base", duration("backoff_base", &self.backoff_base)?),
            ("backoff_cap", duration("backoff_cap", &self.backoff_cap)?),
            ("jitter", json!(self.jitter)),
            ("priority", json!(self.priority)),
            ("encrypt", json!(self.encrypt)),
            ("on_dead", json!(name("on_dead", &self.on_dead)?.map(|kind| json!({ "kind": kind })))),
        ];
        let given = settings.into_iter().filter(|(_, value)| !value.is_null());
        let given: Map<_, _> = given.map(|(name, value)| (name.to_owned(), value)).collect();
        Ok((!given.is_empty()).then(|| given.into()))
    }

    pub(crate) fn from_stored<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let stored = Stored::deserialize(input)?;
        Ok(Self {
            queue: stored.queue,
            max_attempts: stored.max_attempts,
            timeout: stored.timeout.and_then(length),
            backoff_base: stored.backoff_base.and_then(length),
            backoff_cap: stored.backoff_cap.and_then(length),
            jitter: stored.jitter,
            priority: stored.priority,
            encrypt: stored.encrypt,
            on_dead: stored.on_dead.map(|follow_up| follow_up.kind),
        })
    }

    /// Such as "queue mail, timeout 30s".
    pub fn describe(&self) -> Option<String> {
        let parts = [
            self.queue.as_ref().map(|queue| format!("queue {queue}")),
            self.max_attempts.map(|most| format!("max attempts {most}")),
            self.timeout.as_ref().map(|timeout| format!("timeout {timeout}")),
            self.backoff_base.as_ref().map(|base| format!("backoff base {base}")),
            self.backoff_cap.as_ref().map(|cap| format!("backoff cap {cap}")),
            self.jitter.map(|jitter| format!("jitter {}", jitter as f32)),
            self.priority.map(|priority| format!("priority {priority}")),
            self.on_dead.as_ref().map(|kind| format!("on dead {kind}")),
            self.encrypt.map(|what| {
                match what {
                    Encrypt::DataAndErrors => "encrypted with its errors",
                    _ => "encrypted",
                }
                .to_owned()
            }),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
