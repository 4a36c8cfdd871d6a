use std::time::Duration;

use postrider_broker::{Broker, Inspector, Topology};
use postrider_schema::internal::Session;

use super::job::Job;
use crate::{failure::Failure, metrics::METRICS};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// Counts parked messages. The broker parks some by itself, which nothing else would notice.
pub(crate) struct ParkingWatcher {
    broker: Broker,
    topology: Topology,
    interval: Duration,
    inspector: Option<Inspector>,
}

impl ParkingWatcher {
    pub(crate) fn new(broker: Broker, topology: Topology, interval: Duration) -> Self {
        Self { broker, topology, interval, inspector: None }
    }
}

impl Job for ParkingWatcher {
    async fn round(&mut self, _: &mut Session) -> Result<Duration, Failure> {
        let inspector = match self.inspector.take() {
            Some(open) => open,
            None => Inspector::open(self.broker.clone(), self.topology.clone()).await?,
        };
        METRICS.parked_messages.set(inspector.parked_count().await?.into());
        self.inspector = Some(inspector);
        Ok(self.interval.max(SHORTEST_PAUSE))
    }
}
