//! OTLP over gRPC.

use opentelemetry_otlp::{
    WithExportConfig, WithTonicConfig, tonic_types::transport::ClientTlsConfig,
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SpanData, SpanExporter},
};
use tokio::runtime::{self, Runtime};

use crate::{Error, TelemetryBuilder, setup::variable};

/// tonic needs Tokio, and the thread that exports has no runtime. So this brings its own.
#[derive(Debug)]
pub(super) struct Exporter {
    exporter: opentelemetry_otlp::SpanExporter,
    runtime: Runtime,
}

impl Exporter {
    pub(super) fn new(settings: &TelemetryBuilder) -> Result<Self, Error> {
        let failure = |error: &dyn std::fmt::Display| {
            Error(format!("cannot export traces ({error}); check the OTEL_* variables"))
        };
        let endpoint = settings
            .otlp_endpoint
            .clone()
            .or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
            .or(variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
        let mut builder = opentelemetry_otlp::SpanExporter::builder().with_tonic();
        if let Some(endpoint) = endpoint {
            if endpoint.trim().to_ascii_lowercase().starts_with("https:") {
                builder = builder.with_tls_config(ClientTlsConfig::new().with_native_roots());
            }
            builder = builder.with_endpoint(endpoint.trim());
        }

        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| failure(&error))?;
        let built = {
            let _context = runtime.enter();
            builder.build()
        };
        match built {
            Ok(exporter) => Ok(Self { exporter, runtime }),
            Err(error) => {
                // Dropping it inside another runtime would panic.
                runtime.shutdown_background();
                Err(failure(&error))
            }
        }
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.runtime.block_on(self.exporter.export(batch))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
