use std::{collections::HashMap, time::Duration};

use chrono::Utc;
use postrider_schema::{
    Error,
    internal::{Session, interval, namespace_of},
};
use postrider_telemetry::internal::{Health, Outage, host_name};
use serde::Deserialize;
use sqlx::{Row, types::Json};
use tokio::{sync::watch, time::sleep};
use uuid::Uuid;

use crate::{settings::Settings, vitals::Vitals};

const RENEWALS_PER_LEASE: u32 = 5;
/// A renewal also brings the operators' orders, which must not wait long.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What the last renewal said.
#[derive(Default)]
pub(crate) struct Renewal {
    /// Changes when a lease is revoked.
    pub(crate) lease_id: Uuid,
    pub(crate) orders: Orders,
}

/// What operators want of this worker.
#[derive(Default, Deserialize)]
pub(crate) struct Orders {
    is_drained: bool,
    is_blocked: bool,
    pub(crate) cancelled_attempts: Vec<Uuid>,
    queues: HashMap<String, QueueOrders>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct QueueOrders {
    pub(crate) is_paused: bool,
    pub(crate) concurrency: Option<usize>,
    #[serde(rename = "has_line")]
    pub(crate) has_ready_sets: bool,
}

impl Orders {
    fn is_idle(&self) -> bool {
        self.is_drained || self.is_blocked
    }

    pub(crate) fn for_queue(&self, name: &str) -> QueueOrders {
        let orders = self.queues.get(name).copied().unwrap_or_default();
        QueueOrders { is_paused: orders.is_paused || self.is_idle(), ..orders }
    }
}

/// The worker's sign of life. Every attempt is claimed under one, and is lost with it.
pub(crate) struct Lease {
    session: Session,
    namespace: String,
    renewal: watch::Sender<Renewal>,
    pub(crate) vitals: Vitals,
}

impl Lease {
    /// Checks the schema. The lease is not held until [`take`](Self::take).
    pub(crate) async fn connect(settings: &Settings) -> Result<Self, Error> {
        // Short enough to try a new connection before the lease runs out.
        let deadline = (settings.lease / 3).clamp(Duration::from_secs(1), Duration::from_secs(10));
        let mut session = Session::new(&settings.pool, deadline);
        let namespace = namespace_of(&mut session).await?;
        Ok(Self {
            session,
            namespace,
            renewal: watch::Sender::default(),
            vitals: Vitals::new(settings.queues.values()),
        })
    }

    /// Also hears the orders, so that they hold from the first task on.
    pub(crate) async fn take(&mut self, settings: &Settings, health: &Health) -> Result<(), Error> {
        if self.id().is_nil() {
            self.take_anew(settings).await?;
        }
        self.renew(settings, health).await
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Renewal> {
        self.renewal.subscribe()
    }

    fn id(&self) -> Uuid {
        self.renewal.borrow().lease_id
    }

    /// Returns only if the namespace has changed.
    pub(crate) async fn keep(&mut self, settings: &Settings, health: &Health) -> crate::Error {
        let mut outage = Outage::new(health, "lease");
        let pause = (settings.lease / RENEWALS_PER_LEASE).min(LONGEST_PAUSE);
        loop {
            match self.renew(settings, health).await {
                Ok(()) => {
                    outage.end();
                    sleep(pause).await;
                }
                Err(error) if error.is_namespace_change() => return error.into(),
                // The pause is cut short, so that a database that is back hears from us in time.
                Err(error) => {
                    let _ = tokio::time::timeout(
                        settings.lease / RENEWALS_PER_LEASE,
                        outage.wait_after(error.unreachable_server(), error),
                    )
                    .await;
                }
            }
        }
    }

    async fn renew(&mut self, settings: &Settings, health: &Health) -> Result<(), Error> {
        let renew = sqlx::query("select postrider._renew_lease($1, $2, $3, $4, $5, $6)");
        let renew =
            renew.bind(&self.namespace).bind(self.id()).bind(Utc::now()).bind(health.failure());
        let row = self
            .session
            .fetch_one(renew.bind(self.vitals.slots()).bind(self.vitals.read()))
            .await?;
        let Some(Json(orders)) = row.try_get::<Option<Json<Orders>>, _>(0)? else {
            self.take_anew(settings).await?;
            tracing::warn!(
                "this worker was silent for too long and lost its tasks; it goes on with a new lease"
            );
            return Ok(());
        };
        match (self.renewal.borrow().orders.is_idle(), orders.is_idle()) {
            (false, true) => {
                tracing::warn!(
                    "an operator has drained this worker or blocked its host; it starts no task"
                )
            }
            (true, false) => tracing::info!("an operator has let this worker start tasks again"),
            _ => {}
        }
        self.renewal.send_modify(|renewal| renewal.orders = orders);
        Ok(())
    }

    async fn take_anew(&mut self, settings: &Settings) -> Result<(), Error> {
        let id = Uuid::now_v7();
        let take =
            sqlx::query("select postrider._take_lease($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")
                .bind(&self.namespace)
                .bind(id)
                .bind(&settings.name)
                .bind(settings.queues.keys().cloned().collect::<Vec<_>>())
                .bind(self.vitals.slots())
                .bind(settings.handlers.keys().cloned().collect::<Vec<_>>())
                .bind(interval(settings.lease))
                .bind(host_name())
                .bind(env!("CARGO_PKG_VERSION"))
                .bind(self.renewal.borrow().orders.is_drained);
        self.session.fetch_one(take).await?;
        self.renewal.send_modify(|renewal| renewal.lease_id = id);
        Ok(())
    }

    /// If this fails, the lease runs out by itself.
    pub(crate) async fn end(&mut self) {
        let end = sqlx::query("select postrider._end_lease($1)").bind(self.id());
        let _ = self.session.fetch_one(end).await;
    }
}
