//! What operators ask of the broker.

use std::time::Duration;

use lapin::{
    BasicProperties, Channel,
    message::Delivery,
    options::{BasicGetOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use tokio::time::timeout;

use crate::{Broker, Error, Route, Ticket, Topology, error::in_time, event::payload_of};

/// RabbitMQ says at once that it blocks a publisher, and may then never confirm.
const PROBE_PATIENCE: Duration = Duration::from_millis(500);

/// A message in the parking queue.
#[derive(Debug)]
pub struct Parked {
    /// The work queue that it was sent to, or its topic.
    pub routing_key: String,
    /// The subscription that it came from, if it is an event.
    pub subscription: Option<String>,
    /// Why it was parked.
    pub reason: String,
    /// When, in seconds since 1970.
    pub at: Option<u64>,
    /// The message.
    pub body: Vec<u8>,
}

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
            let next = self
                .channel
                .basic_get(self.topology.parking().into(), BasicGetOptions { no_ack: false });
            let Some(message) = in_time(next).await? else { break };
            parked.push(Parked::of(message.delivery, &self.topology));
        }
        self.close().await;
        Ok(parked)
    }

    /// Deletes all parked messages, and returns how many there were.
    pub async fn purge_parked(&self) -> Result<u32, Error> {
        in_time(self.channel.queue_purge(self.topology.parking().into(), Default::default())).await
    }

    /// Whether a memory or disk alarm blocks publishers. RabbitMQ tells only those that publish,
    /// so this sends an empty message to no queue.
    pub async fn has_alarm(self) -> Result<bool, Error> {
        in_time(self.channel.confirm_select(Default::default())).await?;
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

impl Parked {
    fn of(message: Delivery, topology: &Topology) -> Self {
        let headers = message.properties.headers().as_ref();
        let deaths = headers.and_then(|headers| headers.inner().get("x-death")?.as_array());
        let last_death = deaths.and_then(|deaths| deaths.as_slice().first()?.as_field_table());
        let queue = last_death
            .and_then(|death| death.inner().get("queue")?.as_long_string())
            .map(ToString::to_string);
        let subscription = queue.and_then(|queue| {
            Some(queue.strip_prefix(&topology.subscription_queue(""))?.to_owned())
        });
        let reason = match subscription {
            Some(_) => payload_of(&message.data).err(),
            None => Ticket::decode(&message.data).err().map(str::to_owned),
        };
        Self {
            routing_key: message.routing_key.to_string(),
            subscription,
            reason: reason.unwrap_or("it was returned to its queue too often".to_owned()),
            at: last_death
                .and_then(|death| death.inner().get("time"))
                .and_then(AMQPValue::as_timestamp),
            body: message.data,
        }
    }
}
