//! A queue's consumer, run as a task so that the queue runner never waits for the broker.

use std::{sync::Arc, time::Duration};

use postrider_broker::{self as broker, Ticket};
use postrider_telemetry::internal::Outage;
use tokio::{
    sync::{Mutex, mpsc, watch},
    time::Instant,
};

use crate::shared::Shared;

/// Garbage is logged at most this often; the parking queue has the rest.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

/// Dropping it sends the last ack, and returns every later ticket to the queue.
pub(super) struct Consumer {
    /// Closes when the consumer has failed. The prefetch bounds it.
    pub(super) tickets: mpsc::UnboundedReceiver<(u64, Ticket)>,
    acks: watch::Sender<u64>,
}

impl Consumer {
    pub(super) fn ack_through(&self, tag: u64) {
        self.acks.send_replace(tag);
    }
}

/// Opens one queue's consumers.
pub(super) struct Source {
    shared: Arc<Shared>,
    queue: String,
    /// Locked by the consumer that is running, so that a queue never has two.
    outage: Mutex<Outage>,
}

impl Source {
    pub(super) fn new(shared: &Arc<Shared>, queue: &str) -> Arc<Self> {
        let outage = Outage::starting(&shared.health, format!("consumer of queue {queue}"));
        let (shared, queue) = (Arc::clone(shared), queue.to_owned());
        Arc::new(Self { shared, queue, outage: Mutex::new(outage) })
    }

    /// A paused queue is not waiting for the broker, so it must not keep the worker unready.
    pub(super) fn mark_paused(&self) {
        if let Ok(mut outage) = self.outage.try_lock() {
            outage.end();
        }
    }

    pub(super) fn open(self: &Arc<Self>, prefetch: u16) -> Consumer {
        let (sender, tickets) = mpsc::unbounded_channel();
        let (acks, acked) = watch::channel(0);
        let source = Arc::clone(self);
        tokio::spawn(async move {
            let mut outage = source.outage.lock().await;
            if !sender.is_closed()
                && let Err(error) = source.consume(prefetch, &mut outage, sender, acked).await
                && !source.shared.stages.drain.is_cancelled()
            {
                outage.wait_after(error.unreachable_server(), error).await;
            }
        });
        Consumer { tickets, acks }
    }

    async fn consume(
        &self,
        prefetch: u16,
        outage: &mut Outage,
        tickets: mpsc::UnboundedSender<(u64, Ticket)>,
        mut acked: watch::Receiver<u64>,
    ) -> Result<(), broker::Error> {
        let Shared { broker, topology, .. } = &*self.shared;
        let mut consumer = broker::Consumer::open(broker, topology, &self.queue, prefetch).await?;
        outage.end();
        let mut next_warning = Instant::now();
        loop {
            let delivery = tokio::select! {
                biased;
                changed = acked.changed() => {
                    if changed.is_err() {
                        // A connection that is gone has returned the tickets too.
                        let _ = consumer.close().await;
                        return Ok(());
                    }
                    let tag = *acked.borrow_and_update();
                    consumer.ack_through(tag).await?;
                    continue;
                }
                delivery = consumer.next() => delivery?,
            };
            match delivery.ticket() {
                // If the queue runner has let go, the next turn closes the consumer.
                Ok(ticket) => drop(tickets.send((delivery.tag(), ticket))),
                Err(reason) => {
                    if next_warning <= Instant::now() {
                        next_warning = Instant::now() + WARNING_INTERVAL;
                        let queue = &self.queue;
                        tracing::warn!(queue, "moving a message to the parking queue: {reason}");
                    }
                    consumer.park(delivery.tag()).await?;
                }
            }
        }
    }
}
