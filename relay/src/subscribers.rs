//! Keeps one subscriber running for each subscription.

mod subscriber;

use std::{collections::HashMap, sync::Arc, time::Duration};

use postrider_broker::{Broker, Endpoints, SubscriptionQueue, Topology};
use postrider_schema::internal::Session;
use postrider_telemetry::internal::Health;
use sqlx::{Row, types::Json};
use tokio::{
    sync::Mutex,
    task::{AbortHandle, JoinSet},
};

use self::subscriber::{Shared, Subscriber};
use crate::{failure::Failure, upkeep::job::Job};

const PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct Subscribers {
    shared: Arc<Shared>,
    /// Dropping it stops them.
    subscribers: JoinSet<()>,
    by_name_and_revision: HashMap<(String, i64), AbortHandle>,
}

impl Subscribers {
    pub(crate) fn new(
        endpoints: Endpoints,
        topology: Topology,
        session: Session,
        sweep: Duration,
        health: &Health,
    ) -> Self {
        let shared = Arc::new(Shared {
            broker: Broker::new(&endpoints, "postrider subscriptions"),
            endpoints,
            topology,
            session: Mutex::new(session),
            sweep,
            health: health.optional(),
        });
        Self { shared, subscribers: JoinSet::new(), by_name_and_revision: HashMap::new() }
    }
}

impl Job for Subscribers {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let rows = session
            .fetch_all(sqlx::query("select * from postrider._subscription_queues(null)"))
            .await?;
        let queues = rows
            .iter()
            .map(|row| row.try_get(0))
            .collect::<Result<Vec<Json<SubscriptionQueue>>, _>>()?;
        let mut outdated = std::mem::take(&mut self.by_name_and_revision);
        for Json(queue) in queues {
            let key = (queue.name.clone(), queue.revision);
            let running = outdated.remove(&key);
            let running = running.unwrap_or_else(|| {
                self.subscribers.spawn(Subscriber::new(Arc::clone(&self.shared), queue).run())
            });
            self.by_name_and_revision.insert(key, running);
        }
        outdated.values().for_each(AbortHandle::abort);
        while self.subscribers.try_join_next().is_some() {}
        Ok(PAUSE)
    }
}
