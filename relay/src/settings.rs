use std::{fmt, net::SocketAddr, time::Duration};

use sqlx::{PgPool, postgres::PgConnectOptions};

pub(crate) struct Settings {
    pub(crate) pool: PgPool,
    /// Asked for each new connection, since credentials may have been renewed.
    pub(crate) direct: Option<Box<dyn Fn() -> PgConnectOptions + Send + Sync>>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) retention: Duration,
    pub(crate) event_retention: Duration,
    pub(crate) republish_after_loss: Option<Duration>,
    pub(crate) sweep: Duration,
}

// By hand, to keep passwords out of logs.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Settings");
        fields
            .field("listen", &self.listen)
            .field("retention", &self.retention)
            .field("sweep", &self.sweep);
        fields.finish_non_exhaustive()
    }
}
