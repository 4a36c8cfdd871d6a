//! Joins spans to the W3C trace context that is stored with a task.

use opentelemetry::{
    Context, SpanId, TraceFlags, TraceId,
    trace::{SpanContext, Status, TraceContextExt},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Makes a span that has not been entered the child of a stored context.
pub fn continue_trace(span: &Span, traceparent: &str, tracestate: Option<&str>) {
    if let Some(parent) = parse(traceparent, tracestate) {
        // Fails only where nothing exports spans.
        let _ = span.set_parent(Context::new().with_remote_span_context(parent));
    }
}

/// Links a span to a stored context, and names that trace in `attribute` for formats without links.
pub fn link_trace(span: &Span, traceparent: &str, attribute: &'static str) {
    if let Some(linked) = parse(traceparent, None) {
        span.set_attribute(attribute, linked.trace_id().to_string());
        span.add_link(linked);
    }
}

/// Links a span to one of many stored contexts.
pub fn link_span(span: &Span, traceparent: &str) {
    if let Some(linked) = parse(traceparent, None) {
        span.add_link(linked);
    }
}

/// Adds an attribute that traces show and logs do not.
pub fn set_attribute(span: &Span, name: &'static str, value: impl ToString) {
    span.set_attribute(name, value.to_string());
}

/// Gives a span the error status.
pub fn mark_failed(span: &Span, class: &str, description: &str) {
    set_attribute(span, "error.type", class);
    span.set_status(Status::error(description.to_owned()));
}

/// A span's `traceparent`, and whether it is sampled. None where nothing exports spans.
pub fn traceparent_of(span: &Span) -> Option<(String, bool)> {
    let context = span.context();
    let span = context.span();
    let ids = span.span_context();
    let flags = u8::from(ids.is_sampled());
    ids.is_valid()
        .then(|| (format!("00-{}-{}-{flags:02x}", ids.trace_id(), ids.span_id()), ids.is_sampled()))
}

fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<SpanContext> {
    let mut parts = traceparent.strip_prefix("00-")?.split('-');
    let trace = TraceId::from_hex(parts.next()?).ok()?;
    let span = SpanId::from_hex(parts.next()?).ok()?;
    let flags = TraceFlags::new(u8::from_str_radix(parts.next()?, 16).ok()?) & TraceFlags::SAMPLED;
    let state = tracestate.and_then(|state| state.parse().ok()).unwrap_or_default();
    Some(SpanContext::new(trace, span, flags, true, state)).filter(SpanContext::is_valid)
}
