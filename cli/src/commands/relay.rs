use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use clap::Args;
use postrider_admin::{Usage, values};
use postrider_relay::{Relay, shutdown_signal};

use crate::settings::Settings;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, value_name = "ADDR", value_parser = values::address)]
    listen: Option<SocketAddr>,
    /// How long finished tasks are kept; dead ones stay [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    retention: Option<Duration>,
    /// How long published events are kept, to be sent again [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    event_retention: Option<Duration>,
    /// When RabbitMQ has lost its data, send the events of this last period again, before any new
    /// one
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    republish_after_loss: Option<Duration>,
    /// How often to look for lost tickets, stuck attempts and old history [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    sweep_interval: Option<Duration>,
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let _telemetry = settings.telemetry("postrider-relay")?;
        let mut relay = Relay::builder(settings.pool().await?, settings.amqp_url()?);
        if let Some(listen) = self.listen {
            relay = relay.listen(listen);
        }
        if let Some(retention) = self.retention {
            relay = relay.retention(retention);
        }
        if let Some(event_retention) = self.event_retention {
            relay = relay.event_retention(event_retention);
        }
        if let Some(republish_after_loss) = self.republish_after_loss {
            relay = relay.republish_after_loss(republish_after_loss);
        }
        if let Some(sweep_interval) = self.sweep_interval {
            relay = relay.sweep_interval(sweep_interval);
        }
        if let Some(pool) = settings.direct_pool_if_set().await? {
            relay = relay.direct_pool(pool);
        }
        Ok(relay.build().map_err(|error| Usage(error.to_string()))?.run(shutdown_signal()).await?)
    }
}
