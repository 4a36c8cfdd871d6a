//! Logs, traces, metrics and health checks for Postrider processes.
//!
//! One call sends logs to standard error, and traces to wherever the standard `OTEL_*` variables
//! point. An application that sets up `tracing` and `tracing-opentelemetry` itself does not need
//! it.
//!
//! ```
//! # fn main() -> Result<(), postrider_telemetry::Error> {
//! let _telemetry = postrider_telemetry::init("shop")?;
//! # Ok(())
//! # }
//! ```

mod cpu;
#[cfg(feature = "export")]
mod export;
mod health;
mod metrics;
mod name;
mod outage;
mod outage_log;
mod server;
mod setup;
mod signal;
mod spool;
mod trace_context;

pub use metrics::metrics;
pub use setup::{Error, LogFormat, Telemetry, TelemetryBuilder, init};
pub use signal::shutdown_signal;

/// Shared by Postrider's own crates, and free to change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        cpu::cpu_times,
        health::Health,
        metrics::{
            Durations, Labels, attempt_counter, register, register_collector, register_durations,
        },
        name::{host_name, process_name},
        outage::Outage,
        server::Server,
        spool::STDOUT,
        trace_context::{
            continue_trace, link_span, link_trace, mark_failed, set_attribute, traceparent_of,
        },
    };
}
