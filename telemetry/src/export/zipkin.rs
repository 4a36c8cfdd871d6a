//! Zipkin's JSON format, for Jaeger versions without OTLP. OpenTelemetry's own Zipkin exporter
//! sends no service name, so Jaeger would show every process as one.

use std::{
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use opentelemetry::{
    Key, SpanId,
    trace::{SpanKind, Status},
};
use opentelemetry_sdk::{
    Resource,
    error::{OTelSdkError, OTelSdkResult},
    trace::{SpanData, SpanExporter},
};
use reqwest::{Url, blocking::Client};
use serde_json::{Map, Value, json};

use crate::setup::{Error, variable};

#[derive(Debug)]
pub(super) struct Exporter {
    endpoint: Url,
    service: String,
    /// Made on the exporter's thread: a blocking client must not be made inside a runtime.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Exporter {
    pub(super) fn from_env() -> Result<Self, Error> {
        let endpoint = variable("OTEL_EXPORTER_ZIPKIN_ENDPOINT");
        let endpoint =
            Url::parse(endpoint.as_deref().unwrap_or("http://localhost:9411/api/v2/spans"))
                .map_err(|error| {
                    Error(format!("OTEL_EXPORTER_ZIPKIN_ENDPOINT is no URL: {error}"))
                })?;
        Ok(Self { endpoint, service: String::new(), client: OnceLock::new() })
    }

    fn encode(&self, span: SpanData) -> Value {
        let mut tags: Map<_, _> = span
            .attributes
            .iter()
            .map(|pair| (pair.key.to_string(), pair.value.to_string().into()))
            .collect();
        if let Status::Error { description } = &span.status {
            tags.insert("error".to_owned(), description.as_ref().into());
        }
        let annotations = span.events.iter().map(|event| {
            let fields = event.attributes.iter().map(|pair| (pair.key.to_string(), pair.value.to_string().into()));
            let fields: Map<_, _> = fields.chain([("event".to_owned(), event.name.as_ref().into())]).collect();
            json!({ "timestamp": micros(SystemTime::UNIX_EPOCH, event.timestamp), "value": Value::from(fields).to_string() })
        });
        json!({
            "traceId": span.span_context.trace_id().to_string(),
            "id": span.span_context.span_id().to_string(),
            "parentId": (span.parent_span_id != SpanId::INVALID).then(|| span.parent_span_id.to_string()),
            "name": span.name,
            "kind": match span.span_kind {
                SpanKind::Client => Some("CLIENT"),
                SpanKind::Server => Some("SERVER"),
                SpanKind::Producer => Some("PRODUCER"),
                SpanKind::Consumer => Some("CONSUMER"),
                SpanKind::Internal => None,
            },
            "timestamp": micros(SystemTime::UNIX_EPOCH, span.start_time),
            "duration": micros(span.start_time, span.end_time).max(1),
            "localEndpoint": { "serviceName": self.service },
            "annotations": annotations.collect::<Vec<_>>(),
            "tags": tags,
        })
    }
}

fn micros(from: SystemTime, to: SystemTime) -> u64 {
    to.duration_since(from).unwrap_or_default().as_micros() as u64
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let failure = |error: &reqwest::Error| OTelSdkError::InternalFailure(error.to_string());
        let client =
            self.client.get_or_init(|| Client::builder().timeout(Duration::from_secs(10)).build());
        let spans: Value = batch.into_iter().map(|span| self.encode(span)).collect();
        let request = client.as_ref().map_err(failure)?.post(self.endpoint.clone());
        let response =
            request.header("content-type", "application/json").body(spans.to_string()).send();
        response
            .and_then(|response| response.error_for_status())
            .map(drop)
            .map_err(|error| failure(&error))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.service = resource
            .get(&Key::from_static_str("service.name"))
            .map(|name| name.to_string())
            .unwrap_or_default();
    }
}
