use std::{
    env,
    io::{self, IsTerminal},
    str::FromStr,
    sync::LazyLock,
};

use tracing_subscriber::{
    EnvFilter, Layer, Registry, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::spool::{DROPPED_LINES, STDERR, STDOUT};

/// Postrider reports a failing server itself, at a bounded rate. lapin would log every try, and
/// PostgreSQL's notices are routine.
const QUIET_LIBRARIES: &str = "lapin=off,amq_protocol_tcp=off,sqlx::postgres::notice=warn";

pub(crate) type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// Sets up logs and trace export from the environment. Keep the result until the program ends.
///
/// | variable | meaning |
/// | --- | --- |
/// | `RUST_LOG` | which logs to write; `info` by default. It does not affect traces. |
/// | `POSTRIDER_LOG_FORMAT` | `text` (the default) or `json` |
/// | `OTEL_EXPORTER_OTLP_ENDPOINT` | turns on OTLP |
/// | `OTEL_EXPORTER_OTLP_PROTOCOL` | `http/protobuf` (the default), or `grpc` (with that feature) |
/// | `OTEL_TRACES_EXPORTER` | `otlp`, `zipkin` (with that feature) or `none` |
///
/// `OTEL_SERVICE_NAME` overrides `service`, and the other `OTEL_*` variables have their usual
/// meaning.
pub fn init(service: &str) -> Result<Telemetry, Error> {
    Telemetry::builder(service).init()
}

/// Why logs or traces could not be set up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// How log lines are written.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum LogFormat {
    /// For people.
    Text,
    /// One JSON object a line.
    Json,
}

impl FromStr for LogFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(Error(format!("the log format must be text or json, not {text:?}"))),
        }
    }
}

/// Sends the last spans and log lines when it is dropped, waiting a second at most for each.
#[derive(Debug)]
#[must_use = "traces stop when this is dropped"]
pub struct Telemetry {
    #[cfg(feature = "export")]
    export: Option<crate::export::Export>,
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        #[cfg(feature = "export")]
        drop(self.export.take());
        STDOUT.flush();
        STDERR.flush();
    }
}

impl Telemetry {
    /// [`init`] with settings that take the place of variables.
    pub fn builder(service: impl Into<String>) -> TelemetryBuilder {
        TelemetryBuilder {
            service: service.into(),
            format: None,
            filter: None,
            otlp_endpoint: None,
        }
    }
}

/// Settings for logs and traces.
#[derive(Clone)]
#[must_use]
pub struct TelemetryBuilder {
    pub(crate) service: String,
    pub(crate) otlp_endpoint: Option<String>,
    format: Option<LogFormat>,
    filter: Option<String>,
}

impl TelemetryBuilder {
    /// In place of `POSTRIDER_LOG_FORMAT`.
    pub fn log_format(mut self, format: LogFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// In place of `RUST_LOG`.
    pub fn log_filter(mut self, filter: impl Into<String>) -> Self {
        self.filter = Some(filter.into());
        self
    }

    /// In place of `OTEL_EXPORTER_OTLP_ENDPOINT`, such as `http://localhost:4318`.
    pub fn otlp_endpoint(mut self, url: impl Into<String>) -> Self {
        self.otlp_endpoint = Some(url.into());
        self
    }

    /// Installs the global `tracing` subscriber.
    pub fn init(self) -> Result<Telemetry, Error> {
        let layers = std::iter::once(self.log_layer()?);
        #[cfg(feature = "export")]
        let (export, warning) = crate::export::Export::start(&self)?;
        #[cfg(feature = "export")]
        let layers = layers.chain(export.as_ref().map(crate::export::Export::layer));

        let installed = tracing_subscriber::registry().with(layers.collect::<Vec<_>>()).try_init();
        installed.map_err(|error| Error(format!("cannot set up logs: {error}")))?;
        #[cfg(feature = "export")]
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
        }
        Ok(Telemetry {
            #[cfg(feature = "export")]
            export,
        })
    }

    fn log_layer(&self) -> Result<BoxedLayer, Error> {
        let wanted = self
            .filter
            .clone()
            .or_else(|| variable("RUST_LOG"))
            .unwrap_or_else(|| "info".to_owned());
        let filter =
            EnvFilter::try_new(format!("{QUIET_LIBRARIES},{wanted}")).map_err(|error| {
                Error(format!("cannot read the log filter {wanted:?} ({error}); check RUST_LOG"))
            })?;
        let format = match self.format {
            Some(format) => format,
            None => {
                variable("POSTRIDER_LOG_FORMAT").map_or(Ok(LogFormat::Text), |text| text.parse())?
            }
        };
        LazyLock::force(&DROPPED_LINES);
        let layer = fmt::layer().with_writer(|| &STDERR).log_internal_errors(false);
        Ok(match format {
            LogFormat::Json => {
                // With all spans, so that a handler's own does not hide the task's fields.
                layer.json().flatten_event(true).with_span_list(true).with_filter(filter).boxed()
            }
            LogFormat::Text => {
                let coloured = io::stderr().is_terminal() && variable("NO_COLOR").is_none();
                layer.with_ansi(coloured).with_target(false).with_filter(filter).boxed()
            }
        })
    }
}

// By hand, since the endpoint may hold credentials.
impl std::fmt::Debug for TelemetryBuilder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("TelemetryBuilder")
            .field("service", &self.service)
            .finish_non_exhaustive()
    }
}

/// An empty variable counts as unset, as OpenTelemetry specifies.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
