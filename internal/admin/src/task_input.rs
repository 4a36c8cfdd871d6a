//! A task as people write it: in a file, or in a request.

use std::collections::BTreeMap;

use postrider_producer::Encrypt;
use postrider_schema::internal::{check_metadata, to_checked_json};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::{Map, Value, json, value::RawValue};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::values;

/// The arguments of the SQL function `postrider.enqueue`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with at least a kind")]
pub struct TaskInput {
    pub(crate) kind: String,
    // A payload of null stays apart from none.
    #[schema(value_type = Option<Value>)]
    #[serde(default, deserialize_with = "payload")]
    payload: Option<Box<RawValue>>,
    pub(crate) queue: Option<String>,
    #[serde(default, deserialize_with = "time")]
    scheduled_at: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    key: Option<String>,
    #[serde(default, deserialize_with = "crate::fields::whole_number")]
    max_attempts: Option<u32>,
    #[serde(default, deserialize_with = "time")]
    expires_at: Option<String>,
    #[serde(default, deserialize_with = "duration")]
    timeout: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    correlation_id: Option<String>,
    traceparent: Option<String>,
    #[serde(default, deserialize_with = "duration")]
    backoff_base: Option<String>,
    #[serde(default, deserialize_with = "duration")]
    backoff_cap: Option<String>,
    jitter: Option<f64>,
    #[serde(default, deserialize_with = "duration")]
    key_ttl: Option<String>,
    replace: Option<bool>,
    #[serde(default, deserialize_with = "duration")]
    debounce: Option<String>,
    #[serde(default, deserialize_with = "duration")]
    debounce_max: Option<String>,
    on_dead: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    ordering_key: Option<String>,
    #[serde(default, deserialize_with = "metadata")]
    metadata: Option<BTreeMap<String, String>>,
    #[serde(default, deserialize_with = "text_or_number")]
    tenant: Option<String>,
    #[serde(default, deserialize_with = "crate::fields::priority")]
    priority: Option<u8>,
    /// data (or true), or data_and_errors.
    #[serde(default, deserialize_with = "crate::fields::encrypt")]
    #[schema(value_type = Option<String>, example = "data")]
    encrypt: Option<Encrypt>,
}

/// The SQL type `_task_record`. The payload is apart, so that its numbers are not rounded.
#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: &'a Option<Box<RawValue>>,
}

impl TaskInput {
    /// What PostgreSQL takes, which gives an absent field its default.
    pub fn to_record(&self, id: Uuid) -> serde_json::Result<String> {
        let on_dead = self.on_dead.as_ref().map(|kind| json!({ "kind": kind }));
        let fields = [
            ("id", json!(id)),
            ("kind", json!(self.kind)),
            ("queue", json!(self.queue)),
            ("scheduled_at", json!(self.scheduled_at)),
            ("expires_at", json!(self.expires_at)),
            ("key", json!(self.key)),
            ("key_ttl", json!(self.key_ttl)),
            ("replaces", json!(self.replace)),
            ("debounce", json!(self.debounce)),
            ("debounce_max", json!(self.debounce_max)),
            ("ordering_key", json!(self.ordering_key)),
            ("max_attempts", json!(self.max_attempts)),
            ("backoff_base", json!(self.backoff_base)),
            ("backoff_cap", json!(self.backoff_cap)),
            ("jitter", json!(self.jitter)),
            ("timeout", json!(self.timeout)),
            ("on_dead", json!(on_dead)),
            ("correlation_id", json!(self.correlation_id)),
            ("metadata", json!(self.metadata)),
            ("tenant", json!(self.tenant)),
            ("priority", json!(self.priority)),
            ("encrypt", json!(self.encrypt)),
            ("traceparent", json!(self.traceparent.as_deref().and_then(valid_traceparent))),
            ("joins_trace", json!(true)),
            // Asks for the defaults of its kind.
            ("unset", json!([])),
        ];
        let given = fields.into_iter().filter(|(_, value)| !value.is_null());
        let fields = given.map(|(name, value)| (name.to_owned(), value)).collect();
        serde_json::to_string(&Record { fields, payload: &self.payload })
    }
}

/// As `_valid_traceparent`: a malformed header is ignored.
fn valid_traceparent(header: &str) -> Option<String> {
    let header = header.trim().to_ascii_lowercase();
    let is_valid = header.starts_with("00-")
        && header.split('-').map(str::len).eq([2, 32, 16, 2])
        && header.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    is_valid.then_some(header)
}

fn payload<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Box<RawValue>>, D::Error> {
    let json = to_checked_json("payload", &Box::<RawValue>::deserialize(input)?)
        .map_err(D::Error::custom)?;
    RawValue::from_string(json).map(Some).map_err(D::Error::custom)
}

fn metadata<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<BTreeMap<String, String>>, D::Error> {
    let Ok(metadata) = serde_json::from_value::<Option<_>>(Value::deserialize(input)?) else {
        return Err(D::Error::custom("metadata must be an object of strings"));
    };
    if let Some(metadata) = &metadata {
        check_metadata(metadata).map_err(D::Error::custom)?;
    }
    Ok(metadata)
}

fn text_or_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let raw = Box::<RawValue>::deserialize(input)?;
    match serde_json::from_str(raw.get()).map_err(D::Error::custom)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Number(_) => Ok(Some(raw.get().to_owned())),
        _ => Err(D::Error::custom("expected text or a number")),
    }
}

fn time<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let time = text_or_number(input)?
        .map(|text| values::time(&text))
        .transpose()
        .map_err(D::Error::custom)?;
    Ok(time.map(|time| time.to_rfc3339()))
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let duration = text_or_number(input)?
        .map(|text| values::duration(&text))
        .transpose()
        .map_err(D::Error::custom)?;
    Ok(duration.map(|duration| format!("{} us", duration.as_micros())))
}
