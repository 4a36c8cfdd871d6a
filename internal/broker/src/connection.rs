use std::{fmt, io, sync::Arc};

use lapin::{Channel, Connection, ConnectionProperties};
use tokio::{sync::Mutex, time::timeout};

use crate::{
    Endpoints, Error,
    endpoint::Endpoint,
    error::{DEADLINE, in_time},
    inflow::{self, Backlog},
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
    backlog: Arc<Backlog>,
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
                None => self.connect(&mut state).await?,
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

    async fn connect(&self, state: &mut State) -> Result<Connection, Error> {
        let mut failure = Error::Timeout(DEADLINE);
        for (index, endpoint) in self.endpoints.starting_at(state.next_node) {
            state.next_node = index + 1;
            state.backlog = Arc::default();
            match self.connect_to(endpoint, &state.backlog).await {
                Ok(connection) => return Ok(connection),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn connect_to(
        &self,
        endpoint: &Endpoint,
        backlog: &Arc<Backlog>,
    ) -> Result<Connection, Error> {
        let properties =
            ConnectionProperties::default().with_connection_name(self.name.as_str().into());
        let opening =
            inflow::connect(endpoint.uri.clone(), properties, endpoint.tls()?, Arc::clone(backlog));
        let opened = timeout(endpoint.connect_deadline(), opening)
            .await
            .unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()));
        opened.map_err(|cause| Error::Connect { address: endpoint.address(), cause })
    }

    /// That of the current connection.
    pub(crate) async fn backlog(&self) -> Arc<Backlog> {
        Arc::clone(&self.state.lock().await.backlog)
    }

    /// Gives the connection up without waiting for the broker. The next use opens another.
    pub async fn disconnect(&self) {
        let mut state = self.state.lock().await;
        state.backlog.lift_limit();
        state.connection = None;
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
