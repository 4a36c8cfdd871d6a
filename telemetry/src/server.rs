use std::{io, net::SocketAddr};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{health::Health, metrics::metrics};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves `/metrics`, `/healthz` and `/readyz` until it is dropped.
#[derive(Debug)]
pub struct Server(JoinHandle<io::Result<()>>);

impl Server {
    /// Listens on `address`, if there is one.
    pub async fn start(
        address: Option<SocketAddr>,
        health: &Health,
    ) -> Result<Option<Self>, String> {
        let Some(address) = address else { return Ok(None) };
        let refusal = |error| format!("cannot listen on {address}: {error}");
        let listener = TcpListener::bind(address).await.map_err(refusal)?;
        tracing::info!(address = %listener.local_addr().map_err(refusal)?, "serving /metrics, /healthz and /readyz");

        let health = health.clone();
        let readiness = async move || match health.report() {
            problems if problems.is_empty() => (StatusCode::OK, "ready\n".to_owned()),
            problems => (StatusCode::SERVICE_UNAVAILABLE, problems),
        };
        let routes = Router::new()
            .route("/healthz", get(async || "alive\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(async || ([(CONTENT_TYPE, OPEN_METRICS)], metrics())));
        Ok(Some(Self(tokio::spawn(axum::serve(listener, routes).into_future()))))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.abort();
    }
}
