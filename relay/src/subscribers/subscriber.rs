//! Turns one subscription's messages into tasks, and acks them after the commit.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use postrider_broker::{
    Broker, Consumer, Delivery, Endpoints, Received, SubscriptionQueue, Topology,
};
use postrider_schema::internal::{Bisection, MAX_ERROR_BYTES, Session, interval, storable_text};
use postrider_telemetry::internal::{Health, Outage};
use sqlx::{Row, types::Json};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout_at},
};

use crate::{failure::Failure, metrics::count_received};

/// Twice a batch, so that the next arrives while one is written.
const PREFETCH: u16 = 400;
const BATCH_MESSAGES: usize = 200;
const BATCH_BYTES: usize = 4 << 20;
const PAUSE_WHILE_FULL: Duration = Duration::from_millis(250);
const SHORTEST_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What all subscribers use.
pub(super) struct Shared {
    pub(super) endpoints: Endpoints,
    /// For declaring queues, since a consumer's connection is not read while it has enough.
    pub(super) broker: Broker,
    pub(super) topology: Topology,
    pub(super) session: Mutex<Session>,
    pub(super) sweep: Duration,
    pub(super) health: Health,
}

pub(super) struct Subscriber {
    shared: Arc<Shared>,
    queue: SubscriptionQueue,
    /// Its own, which bounds the bytes that it fetches ahead.
    broker: Broker,
    /// A relay is ready without it. Operators see the subscription's problem instead.
    outage: Outage,
    has_warned_of_keys: bool,
}

#[derive(Default)]
struct Batch {
    /// Each with its tag, as below.
    events: Vec<(u64, Received)>,
    bytes: usize,
    unreadable: Vec<(u64, String)>,
}

impl Batch {
    /// Takes what has arrived, and waits for no more.
    fn gather(first: &Delivery, consumer: &mut Consumer) -> Result<Self, Failure> {
        let mut batch = Self::default();
        batch.add(first);
        while batch.has_room()
            && let Some(next) = consumer.next().now_or_never()
        {
            batch.add(&next?);
        }
        Ok(batch)
    }

    fn add(&mut self, delivery: &Delivery) {
        match delivery.event() {
            Ok(event) => {
                self.bytes += event.payload.len();
                self.events.push((delivery.tag(), event));
            }
            Err(reason) => self.unreadable.push((delivery.tag(), reason)),
        }
    }

    fn has_room(&self) -> bool {
        self.events.len() + self.unreadable.len() < BATCH_MESSAGES && self.bytes < BATCH_BYTES
    }
}

impl Subscriber {
    pub(super) fn new(shared: Arc<Shared>, queue: SubscriptionQueue) -> Self {
        let part = format!("subscription {}", queue.name);
        let (broker, outage) = (
            Broker::new(&shared.endpoints, format!("postrider {part}")),
            Outage::new(&shared.health, part),
        );
        count_received(&queue.name, [0; 4]);
        Self { shared, queue, broker, outage, has_warned_of_keys: false }
    }

    /// Ends once the subscription has changed, or its queue has been deleted for good.
    pub(super) async fn run(mut self) {
        let mut problem = None;
        while let Err(error) = self.serve(problem.as_deref()).await {
            problem = Some(storable_text(&error.to_string(), MAX_ERROR_BYTES));
            self.broker.disconnect().await;
            error.wait_out(&mut self.outage).await;
        }
        self.broker.close().await;
    }

    /// A failure drops the consumer, so that another relay takes over.
    async fn serve(&mut self, last_problem: Option<&str>) -> Result<(), Failure> {
        // First, so that it neither revives a removed queue nor takes messages that it cannot
        // store.
        if !self.report(None, last_problem).await? {
            return Ok(());
        }
        // Storing may fail again, so the problem stands until the next check.
        if !self.check(last_problem).await? {
            return Ok(());
        }
        let mut consumer =
            self.queue.consume(&self.broker, &self.shared.topology, PREFETCH).await?;
        // One that waits for room in the tasks' queue.
        let mut unstored = None;
        loop {
            let next_check = Instant::now() + self.shared.sweep.max(SHORTEST_CHECK_INTERVAL);
            while Instant::now() < next_check {
                let mut batch = match unstored.take() {
                    Some(batch) => batch,
                    None => match timeout_at(next_check, consumer.next()).await {
                        Ok(first) => Batch::gather(&first?, &mut consumer)?,
                        Err(_) => break,
                    },
                };
                if self.store(&mut batch).await? {
                    self.acknowledge(&consumer, &batch).await?;
                } else {
                    unstored = Some(batch);
                    sleep(PAUSE_WHILE_FULL).await;
                }
            }
            if !self.check(None).await? {
                return Ok(());
            }
            self.outage.end();
        }
    }

    /// Declares the queue again and again, since deleting an exchange drops its bindings without a
    /// word. Returns whether to go on.
    async fn check(&self, problem: Option<&str>) -> Result<bool, Failure> {
        let waiting = self.queue.apply(&self.shared.broker, &self.shared.topology).await?;
        Ok(!self.queue.is_removed && self.report(Some(waiting), problem).await?)
    }

    /// Returns whether the subscription is still as it was read.
    async fn report(&self, waiting: Option<u32>, problem: Option<&str>) -> Result<bool, Failure> {
        let check = sqlx::query("select postrider._check_subscription($1, $2, $3, $4)")
            .bind(&self.queue.name);
        let check = check.bind(self.queue.revision).bind(waiting.map(i64::from)).bind(problem);
        Ok(self.shared.session.lock().await.fetch_one(check).await?.try_get(0)?)
    }

    async fn acknowledge(&self, consumer: &Consumer, batch: &Batch) -> Result<(), Failure> {
        if let Some((_, reason)) = batch.unreadable.first() {
            tracing::warn!(
                subscription = self.queue.name,
                messages = batch.unreadable.len(),
                "parked messages: {reason}"
            );
        }
        for (tag, _) in &batch.unreadable {
            consumer.park(*tag).await?;
        }
        if let Some((tag, _)) = batch.events.last() {
            consumer.ack_through(*tag).await?;
        }
        Ok(())
    }

    /// Returns false if the tasks' queue is at its cap. Events that PostgreSQL refuses join the
    /// unreadable ones.
    async fn store(&mut self, batch: &mut Batch) -> Result<bool, Failure> {
        let (mut uncounted, mut refused) = (batch.unreadable.len(), Vec::new());
        let mut parts = Bisection::of(&batch.events);
        while let Some(part) = parts.next_part() {
            match self.receive(part, uncounted).await {
                Ok(true) => uncounted = 0,
                Err(Failure::Database(error)) if error.is_refusal() => {
                    if let Some((tag, _)) = parts.split(part) {
                        refused.push((*tag, error.to_string()));
                        uncounted += 1;
                    }
                    // The subscription is at fault then, and its events are safer in their queue.
                    if refused.len() == batch.events.len().max(2) {
                        return Err(error.into());
                    }
                }
                other => return other,
            }
        }
        if uncounted > 0 && !self.receive(&[], uncounted).await? {
            return Ok(false);
        }
        batch.events.retain(|(tag, _)| refused.iter().all(|(bad, _)| bad != tag));
        batch.unreadable.extend(refused);
        Ok(true)
    }

    /// One statement of [`store`](Self::store), which also counts `parked` messages.
    async fn receive(
        &mut self,
        events: &[(u64, Received)],
        parked: usize,
    ) -> Result<bool, Failure> {
        let name = &self.queue.name;
        let events: Vec<_> = events.iter().map(|(_, event)| event).collect();
        let receive = sqlx::query("select * from postrider._receive($1, $2, $3, $4, $5)")
            .bind(name)
            .bind(Json(&events));
        let receive =
            receive.bind(events.iter().map(|event| event.payload.as_str()).collect::<Vec<_>>());
        let retention = events.iter().filter_map(|event| event.retention).max();
        let receive = receive.bind(parked as i32).bind(retention.map(interval));
        let row = self.shared.session.lock().await.fetch_one(receive).await?;
        match row.try_get("verdict")? {
            "full" => return Ok(false),
            "removed" => {
                return Err(Failure::Other("the subscription has been removed".to_owned()));
            }
            _ => {}
        }

        let duplicates = row.try_get::<i32, _>("repeats")? as usize;
        let without_id = events.iter().filter(|event| event.id.is_none()).count();
        let accepted = events.len().saturating_sub(duplicates + without_id);
        count_received(name, [accepted, duplicates, without_id, parked]);
        if row.try_get::<Option<bool>, _>("keeps_keys_briefly")? == Some(true)
            && !self.has_warned_of_keys
        {
            tracing::warn!(
                subscription = name,
                ?retention,
                "a publisher keeps events for longer than key_ttl, so a republished one may run twice"
            );
            self.has_warned_of_keys = true;
        }
        Ok(true)
    }
}
