//! An event as a message: the binary mode of CloudEvents' AMQP binding. docs/event-format.md
//! specifies it.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use lapin::{
    BasicProperties,
    message::Delivery,
    types::{AMQPValue, FieldTable, ShortString, ShortStringError},
};
use postrider_schema::internal::{
    MAX_ERROR_BYTES, MAX_JSON_BYTES, MAX_KEY_BYTES, storable_text, to_checked_json,
};
use serde::Serialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::confirms::Message;

const RETENTION: &str = "postrider-retention";
/// Room for the indentation of a payload at its limit.
const MAX_BODY_BYTES: usize = 2 * MAX_JSON_BYTES;

/// An event on its way to an exchange.
#[derive(Debug)]
#[allow(missing_docs, reason = "the fields are the arguments of `postrider.publish`")]
pub struct Event<'a> {
    pub id: Uuid,
    pub created_at: DateTime<Utc>,
    pub topic: &'a str,
    pub exchange: &'a str,
    pub routing_key: &'a str,
    pub source: &'a str,
    pub ordering_key: Option<&'a str>,
    pub correlation_id: Option<&'a str>,
    pub traceparent: Option<&'a str>,
    pub tracestate: Option<&'a str>,
    pub requires_route: bool,
    /// How long the publisher may send it again.
    pub retention: Duration,
    pub payload: &'a str,
}

impl<'a> Event<'a> {
    pub(crate) fn message(&self) -> Result<Message<'a>, ShortStringError> {
        let (id, time) =
            (self.id.to_string(), self.created_at.to_rfc3339_opts(SecondsFormat::Micros, true));
        let mut headers = FieldTable::default();
        for (name, value) in [
            ("cloudEvents_specversion", Some("1.0")),
            ("cloudEvents_id", Some(&*id)),
            ("cloudEvents_source", Some(self.source)),
            ("cloudEvents_type", Some(self.topic)),
            ("cloudEvents_time", Some(&*time)),
            ("cloudEvents_partitionkey", self.ordering_key),
            ("cloudEvents_correlationid", self.correlation_id),
            ("traceparent", self.traceparent),
            ("tracestate", self.tracestate),
        ] {
            if let Some(value) = value {
                headers.insert(name.into(), AMQPValue::LongString(value.into()));
            }
        }
        headers.insert(RETENTION.into(), AMQPValue::LongLongInt(self.retention.as_secs() as i64));
        Ok(Message {
            id: id.into(),
            exchange: ShortString::try_new(self.exchange)?,
            routing_key: ShortString::try_new(self.routing_key)?,
            body: self.payload.as_bytes().into(),
            properties: BasicProperties::default().with_headers(headers),
        })
    }
}

/// A message from any publisher, as far as a task needs it. All of its text can be stored.
#[derive(Debug, Serialize)]
pub struct Received {
    /// Without one, a repeat cannot be told from a new message.
    pub id: Option<String>,
    topic: String,
    source: Option<String>,
    ordering_key: Option<String>,
    correlation_id: Option<String>,
    traceparent: Option<String>,
    tracestate: Option<String>,
    /// How long its publisher may send it again, if it says so.
    #[serde(skip)]
    pub retention: Option<Duration>,
    /// Checked JSON.
    #[serde(skip)]
    pub payload: String,
}

impl Received {
    pub(crate) fn read(message: &Delivery) -> Result<Self, String> {
        let properties = &message.properties;
        let header = |name: &str| properties.headers().as_ref()?.inner().get(name);
        let text = |name: &str| header(name)?.as_long_string().map(ToString::to_string);
        // The binding allows either separator.
        let attribute = |name: &str| {
            text(&format!("cloudEvents_{name}")).or_else(|| text(&format!("cloudEvents:{name}")))
        };
        let short = |text: &Option<ShortString>| {
            text.as_ref().map(ToString::to_string).filter(|text| !text.is_empty())
        };
        let cut = |text: Option<String>, bytes| {
            text.filter(|text| !text.is_empty()).map(|text| storable_text(&text, bytes))
        };
        let seconds = header(RETENTION).and_then(AMQPValue::as_long_long_int);
        Ok(Self {
            payload: payload_of(&message.data)?,
            id: cut(short(properties.message_id()).or_else(|| attribute("id")), MAX_ERROR_BYTES),
            topic: storable_text(
                &attribute("type").unwrap_or_else(|| message.routing_key.to_string()),
                MAX_KEY_BYTES,
            ),
            source: cut(attribute("source"), MAX_KEY_BYTES),
            ordering_key: cut(attribute("partitionkey"), MAX_ERROR_BYTES),
            correlation_id: cut(
                attribute("correlationid").or_else(|| short(properties.correlation_id())),
                MAX_KEY_BYTES,
            ),
            traceparent: cut(
                text("traceparent").or_else(|| attribute("traceparent")),
                MAX_KEY_BYTES,
            ),
            tracestate: cut(
                text("tracestate").filter(|state| state.len() <= MAX_KEY_BYTES),
                MAX_KEY_BYTES,
            ),
            retention: seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs),
        })
    }
}

/// The reason for a refusal never quotes the message.
pub(crate) fn payload_of(body: &[u8]) -> Result<String, String> {
    if body.len() > MAX_BODY_BYTES {
        return Err("the payload is larger than the limit of 1 MiB".to_owned());
    }
    let json = serde_json::from_slice::<&RawValue>(
        body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body),
    );
    to_checked_json("payload", &json.map_err(|error| format!("it is not JSON ({error})"))?)
}
