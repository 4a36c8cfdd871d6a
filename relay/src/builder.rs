use std::{fmt, net::SocketAddr, time::Duration};

use postrider_broker::Endpoints;
use postrider_schema::internal::{MAX_DURATION, defaults};
use sqlx::{PgPool, postgres::PgConnectOptions};

use crate::{Error, Relay, settings::Settings};

/// A relay's settings.
#[must_use]
pub struct RelayBuilder {
    amqp_url: String,
    settings: Settings,
}

impl Relay {
    /// The relay opens up to nine connections with the options of `pool`, and takes none from it.
    /// `amqp_url` may list the nodes of a cluster, with commas between.
    pub fn builder(pool: PgPool, amqp_url: impl Into<String>) -> RelayBuilder {
        RelayBuilder::new(pool, amqp_url.into())
    }
}

impl RelayBuilder {
    fn new(pool: PgPool, amqp_url: String) -> Self {
        let (retention, sweep) = (Duration::from_secs(7 * 86_400), Duration::from_secs(5));
        Self {
            amqp_url,
            settings: Settings {
                pool,
                direct: None,
                listen: None,
                retention,
                event_retention: defaults::EVENT_RETENTION,
                republish_after_loss: None,
                sweep,
            },
        }
    }

    /// Serves `/metrics`, `/healthz` and `/readyz` at this address.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.settings.listen = Some(address);
        self
    }

    /// Hears of new tasks on a connection that bypasses PgBouncer. Without one, a relay behind
    /// PgBouncer's transaction mode finds them by polling, within about 100 ms.
    pub fn direct_connection(mut self, options: PgConnectOptions) -> Self {
        self.settings.direct = Some(Box::new(move || options.clone()));
        self
    }

    /// Like [`direct_connection`](Self::direct_connection), with a pool's options as they change.
    #[doc(hidden)]
    pub fn direct_pool(mut self, pool: PgPool) -> Self {
        self.settings.direct =
            Some(Box::new(move || PgConnectOptions::clone(&pool.connect_options())));
        self
    }

    /// How long finished tasks are kept; 7 days by default. Dead tasks are never pruned.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = retention;
        self
    }

    /// How long published events are kept, to be sent again; 24 h by default.
    pub fn event_retention(mut self, retention: Duration) -> Self {
        self.settings.event_retention = retention;
        self
    }

    /// When RabbitMQ has lost its data, gives subscribers 30 s to declare their queues, and then
    /// sends the events of this last period again, before any new one. By default that is left to
    /// an operator.
    pub fn republish_after_loss(mut self, period: Duration) -> Self {
        self.settings.republish_after_loss = Some(period);
        self
    }

    /// How often to look for lost tickets, stuck attempts and old history; 5 s by default.
    pub fn sweep_interval(mut self, interval: Duration) -> Self {
        self.settings.sweep = interval;
        self
    }

    /// Checks the settings. It connects to nothing yet.
    pub fn build(self) -> Result<Relay, Error> {
        if !(Duration::from_millis(50)..=Duration::from_secs(3600)).contains(&self.settings.sweep) {
            return Err(Error::Invalid(
                "the sweep interval must be between 50 ms and 1 h".to_owned(),
            ));
        }
        if self.settings.retention.max(self.settings.event_retention) > MAX_DURATION {
            return Err(Error::Invalid("the retention must be at most 100 years".to_owned()));
        }
        let endpoints =
            Endpoints::parse(&self.amqp_url).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Relay { endpoints, settings: self.settings })
    }
}

// By hand, to keep passwords out of logs.
impl fmt::Debug for RelayBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("RelayBuilder")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
