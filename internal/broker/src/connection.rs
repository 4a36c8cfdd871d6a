use std::{fmt, io, sync::Arc};

use lapin::{Channel, Connection, ConnectionProperties};
use tokio::{sync::Mutex, time::timeout};

use crate::{
    Endpoints, Error,
    endpoint::Endpoint,
    error::{DEADLINE, in_time},
};

/// One connection, opened on first use and again after it fails, to whichever node answers.
#[derive(Clone)]
pub struct Broker {
    endpoints: Endpoints,
    name: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    next_node: usize,
}

impl Broker {
    /// `name` shows in RabbitMQ's list of connections.
    pub fn new(endpoints: &Endpoints, name: impl Into<String>) -> Self {
        Self { endpoints: endpoints.clone(), name: name.into(), state: Arc::default() }
    }

    pub(crate) async fn channel(&self) -> Result<Channel, Error> {
        let mut state = self.state.lock().await;
        let connection =
            match state.connection.take().filter(|connection| connection.status().connected()) {
                Some(connection) => connection,
                None => self.connect(&mut state.next_node).await?,
            };
        // A blocked connection is kept: the broker would block the next too, and never see it
        // close.
        let channel = if connection.status().blocked() {
            Err(Error::Blocked)
        } else {
            in_time(connection.create_channel()).await
        };
        if channel.is_ok() || connection.status().blocked() {
            state.connection = Some(connection);
        }
        channel
    }

    async fn connect(&self, next_node: &mut usize) -> Result<Connection, Error> {
        let mut failure = Error::Timeout(DEADLINE);
        for (index, endpoint) in self.endpoints.starting_at(*next_node) {
            *next_node = index + 1;
            match self.connect_to(endpoint).await {
                Ok(connection) => return Ok(connection),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn connect_to(&self, endpoint: &Endpoint) -> Result<Connection, Error> {
        let properties =
            ConnectionProperties::default().with_connection_name(self.name.as_str().into());
        let runtime = lapin::runtime::default_runtime()?;
        let opening = Connection::connect_uri_with_config(
            endpoint.uri.clone(),
            properties,
            endpoint.tls()?,
            runtime,
        );
        let opened = timeout(DEADLINE, opening)
            .await
            .unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()));
        opened.map_err(|cause| Error::Connect { address: endpoint.address(), cause })
    }

    pub(crate) async fn is_blocked(&self) -> bool {
        self.state
            .lock()
            .await
            .connection
            .as_ref()
            .is_some_and(|connection| connection.status().blocked())
    }

    /// Says goodbye, so that the broker logs no broken connection.
    pub async fn close(&self) {
        if let Some(connection) = self.state.lock().await.connection.take() {
            // It is gone either way.
            let _ = in_time(connection.close(200, "stopping".into())).await;
        }
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Broker").field("endpoints", &self.endpoints).finish_non_exhaustive()
    }
}
