//! The producer's spans, and the W3C trace context that is stored with a task or an event.

use opentelemetry::{Context, trace::TraceContextExt};
use postrider_schema::internal::TaskSettings;
use serde::Serialize;
use tracing::{Span, field};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use uuid::Uuid;

const MAX_TRACESTATE_BYTES: usize = 512;

#[derive(Default, Serialize)]
pub(crate) struct TraceContext {
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tracestate: Option<String>,
}

impl TraceContext {
    /// The context of `span` or, where a filter has turned that off, of its caller.
    pub(crate) fn of(span: &Span) -> Self {
        let candidates = [span.context(), Span::current().context(), Context::current()];
        let Some(context) =
            candidates.iter().find(|context| context.span().span_context().is_valid())
        else {
            return Self::default();
        };
        let span = context.span();
        let ids = span.span_context();
        Self {
            traceparent: Some(format!(
                "00-{}-{}-{:02x}",
                ids.trace_id(),
                ids.span_id(),
                u8::from(ids.is_sampled())
            )),
            tracestate: Some(ids.trace_state().header()).filter(|state| {
                (1..=MAX_TRACESTATE_BYTES).contains(&state.len()) && !state.contains('\0')
            }),
        }
    }
}

pub(crate) fn span_for_one(settings: &TaskSettings, key: Option<&str>) -> Span {
    tracing::info_span!(
        "enqueue",
        otel.name = format!("enqueue {}", settings.kind),
        otel.kind = "producer",
        messaging.system = "postrider",
        messaging.operation.name = "enqueue",
        "messaging.operation.type" = "create",
        messaging.destination.name = settings.queue,
        messaging.message.id = field::Empty,
        task_id = field::Empty,
        kind = settings.kind,
        key,
        duplicate = field::Empty,
    )
}

pub(crate) fn record_result(span: &Span, id: Uuid, is_duplicate: bool) {
    span.record("messaging.message.id", field::display(id));
    span.record("task_id", field::display(id));
    span.record("duplicate", is_duplicate);
}

pub(crate) fn span_for_many(count: usize) -> Span {
    tracing::info_span!(
        "enqueue",
        otel.kind = "producer",
        messaging.system = "postrider",
        messaging.operation.name = "enqueue",
        "messaging.operation.type" = "create",
        messaging.batch.message_count = count as i64,
    )
}

pub(crate) fn span_for_event(id: Uuid, topic: &str) -> Span {
    tracing::info_span!(
        "publish",
        otel.name = format!("publish {topic}"),
        otel.kind = "producer",
        messaging.system = "postrider",
        messaging.operation.name = "publish",
        "messaging.operation.type" = "create",
        messaging.destination.name = topic,
        messaging.message.id = %id,
    )
}
