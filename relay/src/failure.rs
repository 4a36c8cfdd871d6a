use postrider_telemetry::internal::Outage;

/// Why one round of a relay's work failed. The relay tries again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Database(#[from] postrider_schema::Error),
    #[error(transparent)]
    Broker(#[from] postrider_broker::Error),
    #[error("{0}")]
    Other(String),
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.into())
    }
}

impl Failure {
    /// Records the failure, and waits until it is time to try again.
    pub(crate) async fn wait_out(self, outage: &mut Outage) {
        let server = match &self {
            Self::Database(error) => error.unreachable_server(),
            Self::Broker(error) => error.unreachable_server(),
            Self::Other(_) => None,
        };
        outage.wait_after(server, self).await;
    }
}
