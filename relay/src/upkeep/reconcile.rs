//! Re-sends tasks whose tickets the broker has lost. `reconcile.sql` holds the reasoning.

use std::time::Duration;

use chrono::{DateTime, Utc};
use postrider_broker::{Broker, Outgoing, Publisher, Route, Ticket, Topology};
use postrider_schema::internal::Session;
use sqlx::Row;

use crate::{failure::Failure, metrics::METRICS, upkeep::job::Job};

const PAUSE_BETWEEN_PAGES: Duration = Duration::from_millis(20);

pub(crate) struct Reconciler {
    publisher: Publisher,
    sweep: Duration,
}

impl Reconciler {
    pub(crate) fn new(broker: Broker, topology: Topology, sweep: Duration) -> Self {
        Self { publisher: Publisher::new(broker, topology), sweep }
    }

    /// Returns whether the queue's ledger has more to work through.
    async fn reconcile(
        &mut self,
        session: &mut Session,
        queue: &str,
        is_consumed: bool,
    ) -> Result<bool, Failure> {
        let page = sqlx::query("select resent, in_doubt, unfinished from postrider._reconcile($1)")
            .bind(queue);
        let row = session.fetch_one(page).await?;
        let (resent, in_doubt): (i32, bool) = (row.try_get("resent")?, row.try_get("in_doubt")?);
        if resent > 0 {
            METRICS.tickets_resent.inc_by(resent as u64);
            tracing::warn!(queue, tasks = resent, "re-sending tasks whose tickets are gone");
        }
        // With no worker to read them, markers would only pile up.
        if in_doubt && is_consumed {
            self.send_marker(session, queue).await?;
        }
        Ok(row.try_get("unfinished")?)
    }

    async fn send_marker(&mut self, session: &mut Session, queue: &str) -> Result<(), Failure> {
        self.publisher.open().await?;
        let is_empty = self.publisher.declare_queue(queue).await? == 0;
        let next = sqlx::query("select postrider._next_marker($1, $2)").bind(queue).bind(is_empty);
        let Some(stamp) = session.fetch_one(next).await?.try_get::<Option<DateTime<Utc>>, _>(0)?
        else {
            return Ok(());
        };
        let marker = Outgoing {
            queue,
            route: Route::Direct,
            ticket: Ticket::marker(stamp.timestamp_micros()),
        };
        match self.publisher.publish(&[marker]).await.pop().flatten() {
            Some(reason) => {
                Err(Failure::Other(format!("a marker for queue {queue} failed: {reason}")))
            }
            None => Ok(()),
        }
    }
}

impl Job for Reconciler {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let queues = sqlx::query("select queue, is_consumed from postrider._queues_to_reconcile()");
        let mut pause = Ok(self.sweep);
        for row in session.fetch_all(queues).await? {
            // One broken queue must not keep the others from their turn.
            match self.reconcile(session, row.try_get("queue")?, row.try_get("is_consumed")?).await
            {
                Ok(true) => pause = pause.and(Ok(PAUSE_BETWEEN_PAGES)),
                Ok(false) => {}
                Err(error) => pause = Err(error),
            }
        }
        pause
    }
}
