/// Why a task could not be enqueued, read or changed, or an event published.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input breaks a limit. No SQL was sent, so the transaction is still usable.
    #[error("{0}")]
    Invalid(String),
    /// The queue's backlog is at the cap that an operator has set. Nothing was written, and the
    /// transaction is still usable.
    #[error("queue {queue} is full: its backlog is at its cap")]
    #[non_exhaustive]
    QueueFull {
        /// The queue's name.
        queue: String,
    },
    /// A hook of [`Client::on_enqueue`](crate::Client::on_enqueue) has refused the task. No SQL was sent.
    #[error("the task was refused: {0}")]
    Refused(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// What PostgreSQL gave is not of the type that was asked for.
    #[error("{0}")]
    Undecodable(String),
    /// The database has no Postrider schema, or that of an earlier release.
    #[error("the Postrider schema is missing or too old; run `postrider migrate`")]
    Schema(#[source] sqlx::Error),
    /// A statement failed, which aborts the transaction.
    #[error(transparent)]
    Database(sqlx::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        // An undefined schema, function or type.
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some("3F000" | "42883" | "42704") => Self::Schema(error),
            _ => Self::Database(error),
        }
    }
}
