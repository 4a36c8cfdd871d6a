//! A task as people write it: in a file, or in a request.

use std::collections::BTreeMap;

use postrider_schema::internal::{check_metadata, to_checked_json};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::{Value, value::RawValue};
use utoipa::ToSchema;

use crate::values;

/// The arguments of the SQL function `postrider.enqueue`.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with at least a kind")]
pub struct TaskInput {
    pub(crate) kind: String,
    // As text from here on, so that a payload of null stays apart from none.
    #[schema(value_type = Option<Value>)]
    #[serde(default, deserialize_with = "payload")]
    payload: Option<String>,
    pub(crate) queue: Option<String>,
    #[serde(default, deserialize_with = "time")]
    scheduled_at: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    key: Option<String>,
    max_attempts: Option<i32>,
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
    on_dead: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    ordering_key: Option<String>,
    #[serde(default, deserialize_with = "metadata")]
    metadata: Option<BTreeMap<String, String>>,
}

fn payload<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    to_checked_json("payload", &Box::<RawValue>::deserialize(input)?)
        .map(Some)
        .map_err(D::Error::custom)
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
