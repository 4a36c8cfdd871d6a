//! Exports spans from a bounded queue on a thread of its own, so a slow collector slows nothing.

#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "zipkin")]
mod zipkin;

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use opentelemetry::{Key, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets};

use crate::setup::{BoxedLayer, Error, TelemetryBuilder, variable};

const HTTP: &str = "http/protobuf";
const FLUSH_DEADLINE: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Export(SdkTracerProvider);

impl Export {
    /// Also returns a warning if the variables ask for what is not built in. They are often set for
    /// a whole cluster, so that must not stop the process.
    pub(crate) fn start(
        settings: &TelemetryBuilder,
    ) -> Result<(Option<Self>, Option<String>), Error> {
        let wanted = chosen_exporter(settings);
        if wanted == "none" {
            return Ok((None, None));
        }
        // Fails only if the application has chosen a provider, which then serves us too.
        #[allow(deprecated, reason = "ring builds without cmake, and sqlx and lapin use it too")]
        let _ = rustls::crypto::ring::default_provider().install_default();

        let mut provider = SdkTracerProvider::builder().with_resource(resource(&settings.service));
        let (mut exports, mut warning) = (false, None);
        for name in wanted.split(',').map(str::trim) {
            provider = match (name, otlp_protocol().as_str()) {
                #[cfg(feature = "grpc")]
                ("otlp", "grpc") => {
                    provider.with_batch_exporter(Reporting::new(grpc::Exporter::new(settings)?))
                }
                #[cfg(feature = "otlp")]
                ("otlp", protocol) => {
                    if protocol != HTTP {
                        warning = Some(format!(
                            "this program cannot send OTLP as {protocol:?}, so it uses {HTTP}"
                        ));
                    }
                    provider.with_batch_exporter(Reporting::new(otlp(settings)?))
                }
                #[cfg(feature = "zipkin")]
                ("zipkin", _) => {
                    provider.with_batch_exporter(Reporting::new(zipkin::Exporter::from_env()?))
                }
                _ => {
                    warning = Some(format!(
                        "this program has no {name:?} exporter; check OTEL_TRACES_EXPORTER"
                    ));
                    continue;
                }
            };
            exports = true;
        }
        Ok((exports.then(|| Self(provider.build())), warning))
    }

    pub(crate) fn layer(&self) -> BoxedLayer {
        let wanted = Targets::new()
            .with_default(LevelFilter::INFO)
            .with_target("lapin", LevelFilter::OFF)
            .with_target("h2", LevelFilter::OFF);
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("postrider"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(wanted)
            .boxed()
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // The exporter has reported any failure.
        let _ = self.0.shutdown_with_timeout(FLUSH_DEADLINE);
    }
}

fn chosen_exporter(settings: &TelemetryBuilder) -> String {
    let has_endpoint =
        variable("OTEL_EXPORTER_OTLP_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"));
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        "none".to_owned()
    } else if settings.otlp_endpoint.is_some() {
        "otlp".to_owned()
    } else {
        let implied = if has_endpoint.is_some() { "otlp" } else { "none" };
        variable("OTEL_TRACES_EXPORTER")
            .map_or(implied.to_owned(), |name| name.to_ascii_lowercase())
    }
}

fn otlp_protocol() -> String {
    let protocol =
        variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    protocol.map_or(HTTP.to_owned(), |protocol| protocol.to_ascii_lowercase())
}

fn resource(service: &str) -> Resource {
    let detected = Resource::builder().build();
    match detected.get(&Key::from_static_str("service.name")) {
        Some(name) if !name.as_str().starts_with("unknown_service") => detected,
        _ => Resource::builder().with_service_name(service.to_owned()).build(),
    }
}

#[cfg(feature = "otlp")]
fn otlp(settings: &TelemetryBuilder) -> Result<opentelemetry_otlp::SpanExporter, Error> {
    use opentelemetry_otlp::{Protocol, WithExportConfig};

    let mut exporter =
        opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(Protocol::HttpBinary);
    if let Some(endpoint) = &settings.otlp_endpoint {
        exporter =
            exporter.with_endpoint(format!("{}/v1/traces", endpoint.trim().trim_end_matches('/')));
    }
    exporter.build().map_err(|error| {
        Error(format!("cannot export traces ({error}); check the OTEL_* variables"))
    })
}

/// Warns of lost spans, at a bounded rate.
#[derive(Debug)]
struct Reporting<E> {
    exporter: E,
    warned_at: Mutex<Option<Instant>>,
}

impl<E> Reporting<E> {
    fn new(exporter: E) -> Self {
        Self { exporter, warned_at: Mutex::new(None) }
    }
}

impl<E: SpanExporter> SpanExporter for Reporting<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        let mut warned_at = self.warned_at.lock().unwrap_or_else(PoisonError::into_inner);
        if result.is_err() && warned_at.is_none_or(|moment| moment.elapsed() > WARNING_INTERVAL) {
            *warned_at = Some(Instant::now());
            // The error's text has the endpoint, which may hold credentials.
            tracing::warn!(
                "the trace collector is down or refuses spans, which are dropped; check the OTEL_* variables"
            );
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
