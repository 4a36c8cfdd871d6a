//! What operators ask of the broker.

use std::time::Duration;

use futures_util::StreamExt;
use lapin::{
    BasicProperties, Channel, Confirmation, Queue,
    message::Delivery,
    options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use tokio::time::timeout;

use crate::{
    Broker, Error, Route, Topology,
    confirms::PERSISTENT,
    error::in_time,
    parked::{Parked, last_death},
    received::FIRST_ROUTING_KEY,
};

/// RabbitMQ says at once that it blocks a publisher, and may then never confirm.
const PROBE_PATIENCE: Duration = Duration::from_millis(500);
const PREFETCH: u16 = 10;

/// A channel on which nothing is consumed for good.
#[derive(Debug)]
pub struct Inspector {
    broker: Broker,
    topology: Topology,
    channel: Channel,
}

impl Inspector {
    /// Connects, and declares the parking queue if no relay or worker has yet.
    pub async fn open(broker: Broker, topology: Topology) -> Result<Self, Error> {
        let channel = broker.channel().await?;
        topology.declare_shared(&channel).await?;
        in_time(channel.confirm_select(Default::default())).await?;
        Ok(Self { broker, topology, channel })
    }

    /// How many messages are parked.
    pub async fn parked_count(&self) -> Result<u32, Error> {
        let (name, passive) =
            (self.topology.parking().into(), QueueDeclareOptions::default().passive());
        Ok(in_time(self.channel.queue_declare(name, passive, FieldTable::default()))
            .await?
            .message_count())
    }

    /// The oldest parked messages, which stay in their queue.
    pub async fn parked(self, limit: usize) -> Result<Vec<Parked>, Error> {
        let mut parked = Vec::new();
        while parked.len() < limit {
            let Some(message) = self.next_parked().await? else { break };
            parked.push(Parked::of(message, &self.topology));
        }
        self.close().await;
        Ok(parked)
    }

    /// Sends parked messages back to their queues, or only a subscription's, and returns how many.
    /// One whose queue is gone or full stays parked.
    pub async fn retry_parked(&self, subscription: Option<&str>) -> Result<u32, Error> {
        let wanted = subscription.map(|name| self.topology.subscription_queue(name));
        let mut sent = 0;
        // Those that are parked again meanwhile come after these.
        for _ in 0..self.parked_count().await? {
            let Some(message) = self.next_parked().await? else { break };
            if let Some(queue) = last_death(&message, "queue")
                && wanted.as_ref().is_none_or(|wanted| *wanted == queue)
            {
                sent += u32::from(self.forward(message, &queue).await?);
            }
        }
        Ok(sent)
    }

    /// Whether a work queue exists.
    pub async fn has_work_queue(&self, queue: &str) -> Result<bool, Error> {
        Ok(self.find(&self.topology.work_queue(queue)).await?.is_some())
    }

    /// Deletes a work queue, with its tickets.
    pub async fn delete_work_queue(&self, queue: &str) -> Result<(), Error> {
        self.delete(self.topology.work_queue(queue)).await
    }

    /// Moves the messages of a subscription's queue under an earlier namespace to its present one,
    /// and deletes that queue. Returns how many it moved, or nothing if there is no such queue.
    pub async fn take_over(
        &self,
        earlier: &Topology,
        subscription: &str,
    ) -> Result<Option<u32>, Error> {
        let (old, new) = (
            earlier.subscription_queue(subscription),
            self.topology.subscription_queue(subscription),
        );
        let Some(found) = self.find(&old).await? else { return Ok(None) };
        if found.consumer_count() > 0 {
            return Err(Error::Refused(format!("a relay still serves {old}")));
        }
        in_time(self.channel.basic_qos(PREFETCH, Default::default())).await?;
        let consume = self.channel.basic_consume(
            old.as_str().into(),
            "".into(),
            Default::default(),
            FieldTable::default(),
        );
        let mut messages = in_time(consume).await?;
        // Later messages have reached the new queue too.
        for _ in 0..found.message_count() {
            let message = in_time(async { messages.next().await.transpose() })
                .await?
                .ok_or(Error::Cancelled)?;
            if !self.forward(message, &new).await? {
                return Err(Error::Refused(format!("{new} takes no more messages")));
            }
        }
        self.delete(old).await?;
        Ok(Some(found.message_count()))
    }

    /// On a channel of its own, since a missing queue closes that.
    async fn find(&self, queue: &str) -> Result<Option<Queue>, Error> {
        let (probe, passive) =
            (self.broker.channel().await?, QueueDeclareOptions::default().passive());
        match in_time(probe.queue_declare(queue.into(), passive, FieldTable::default())).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    async fn delete(&self, queue: String) -> Result<(), Error> {
        in_time(self.channel.queue_delete(queue.into(), Default::default())).await.map(drop)
    }

    /// It goes back to its queue unless it is acked.
    async fn next_parked(&self) -> Result<Option<Delivery>, Error> {
        let next = self
            .channel
            .basic_get(self.topology.parking().into(), BasicGetOptions { no_ack: false });
        Ok(in_time(next).await?.map(|message| message.delivery))
    }

    /// Acks a message once another queue has a copy. Returns whether that queue took it.
    async fn forward(&self, message: Delivery, queue: &str) -> Result<bool, Error> {
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let copy = self.channel.basic_publish(
            "".into(),
            queue.into(),
            options,
            &message.data,
            properties_of_copy(&message),
        );
        let is_taken =
            matches!(in_time(async { copy.await?.await }).await?, Confirmation::Ack(None));
        if is_taken {
            in_time(message.ack(Default::default())).await?;
        }
        Ok(is_taken)
    }

    /// Deletes all parked messages, and returns how many there were.
    pub async fn purge_parked(&self) -> Result<u32, Error> {
        in_time(self.channel.queue_purge(self.topology.parking().into(), Default::default())).await
    }

    /// Whether a memory or disk alarm blocks publishers. RabbitMQ tells only those that publish,
    /// so this sends an empty message to no queue.
    pub async fn has_alarm(self) -> Result<bool, Error> {
        let exchange = self.topology.exchange(Route::Direct).into();
        let probe = self.channel.basic_publish(
            exchange,
            "".into(),
            Default::default(),
            &[],
            BasicProperties::default(),
        );
        let _ = timeout(PROBE_PATIENCE, async { probe.await?.await }).await;
        let is_blocked = self.broker.is_blocked().await;
        // A blocked connection would never see the goodbye.
        if !is_blocked {
            self.close().await;
        }
        Ok(is_blocked)
    }

    /// Returns what has been looked at, and says goodbye.
    pub async fn close(self) {
        self.broker.close().await;
    }
}

/// What a subscriber reads, without the broker's own notes on the message's past.
fn properties_of_copy(message: &Delivery) -> BasicProperties {
    let old = &message.properties;
    let mut headers = FieldTable::default();
    headers.insert(
        FIRST_ROUTING_KEY.into(),
        AMQPValue::LongString(message.routing_key.as_str().into()),
    );
    for (name, value) in old.headers().iter().flat_map(FieldTable::inner) {
        if !name.as_str().starts_with("x-") {
            headers.insert(name.clone(), value.clone());
        }
    }
    let mut copy = BasicProperties::default().with_headers(headers).with_delivery_mode(PERSISTENT);
    if let Some(id) = old.message_id() {
        copy = copy.with_message_id(id.clone());
    }
    if let Some(id) = old.correlation_id() {
        copy = copy.with_correlation_id(id.clone());
    }
    if let Some(content_type) = old.content_type() {
        copy = copy.with_content_type(content_type.clone());
    }
    copy
}
