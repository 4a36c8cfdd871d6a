//! What all requests share.

use std::sync::Arc;

use axum::http::StatusCode;
use postrider_broker::Endpoints;
use postrider_producer::Client;
use tokio::sync::Semaphore;

use crate::{
    database::Connections,
    failure::Failure,
    options::Options,
    snapshot::{Snapshot, Snapshots},
};

const MOST_WAITS: usize = 256;

#[derive(Clone)]
pub(crate) struct Console {
    pub(crate) options: Arc<Options>,
    pub(crate) connections: Connections,
    pub(crate) client: Client,
    /// Requests that wait for a task must leave connections for all others.
    pub(crate) waits: Arc<Semaphore>,
    snapshots: Snapshots,
}

impl Console {
    pub(crate) fn new(options: Options) -> Self {
        let options = Arc::new(options);
        let connections = Connections::new(Arc::clone(&options));
        Self {
            client: Client::new(options.pool.clone()),
            waits: Arc::new(Semaphore::new(MOST_WAITS)),
            options,
            connections,
            snapshots: Snapshots::default(),
        }
    }

    pub(crate) fn broker(&self) -> Result<&Endpoints, Failure> {
        let refusal = || {
            Failure::new(StatusCode::CONFLICT, "conflict", "that needs a console that has AMQP_URL")
        };
        self.options.broker.as_ref().ok_or_else(refusal)
    }

    /// None while the first is being taken.
    pub(crate) async fn snapshot(&self) -> Result<Option<Arc<Snapshot>>, Failure> {
        self.snapshots.latest(&self.options, &self.connections).await
    }
}
