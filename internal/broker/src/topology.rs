//! Exchanges and queues. RabbitMQ never changes a queue's arguments, so neither may a release.

use std::time::Duration;

use lapin::{
    Channel, ExchangeKind,
    options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use postrider_schema::internal::defaults;

use crate::{Broker, Error, Route, delay::TTLS, error::in_time};

/// A full worker hands tickets back, and each return counts as a delivery.
const DELIVERY_LIMIT: i64 = 10_000;
const PARKED_MESSAGES: i64 = 10_000;
const PARKED_BYTES: i64 = 64 << 20;

/// The broker names of one database.
#[derive(Clone, Debug)]
pub struct Topology {
    prefix: String,
}

impl Topology {
    /// The names that start with `postrider.<namespace>.`.
    pub fn new(namespace: &str) -> Self {
        Self { prefix: format!("postrider.{namespace}") }
    }

    pub(crate) fn exchange(&self, route: Route) -> String {
        match route {
            Route::Direct => format!("{}.work", self.prefix),
            Route::Delayed(ttl) => format!("{}.delay.{}", self.prefix, ttl.as_millis()),
        }
    }

    pub(crate) fn work_queue(&self, queue: &str) -> String {
        format!("{}.queue.{queue}", self.prefix)
    }

    pub(crate) fn parking(&self) -> String {
        format!("{}.parking", self.prefix)
    }

    pub(crate) fn subscription_queue(&self, name: &str) -> String {
        format!("{}.subscription.{name}", self.prefix)
    }

    /// An exchange that nothing uses. If it is gone, the broker has lost its data.
    pub(crate) fn sentinel(&self) -> String {
        format!("{}.witness", self.prefix)
    }

    /// Connects and declares what all work queues share, which tests the login and its rights.
    pub async fn declare(&self, broker: &Broker) -> Result<(), Error> {
        self.declare_shared(&broker.channel().await?).await
    }

    pub(crate) async fn declare_shared(&self, channel: &Channel) -> Result<(), Error> {
        declare_exchange(channel, &self.exchange(Route::Direct), ExchangeKind::Direct).await?;
        let caps = [
            ("x-max-length", PARKED_MESSAGES.into()),
            ("x-max-length-bytes", PARKED_BYTES.into()),
            // Listing a message delivers it.
            ("x-delivery-limit", DELIVERY_LIMIT.into()),
        ];
        declare_funnel(channel, &self.parking(), caps).await
    }

    pub(crate) async fn declare_delay_queues(&self, channel: &Channel) -> Result<(), Error> {
        for ttl in TTLS {
            // A message keeps its routing key when it expires, and that names its work queue.
            let arguments = [
                ("x-message-ttl", millis(ttl)),
                ("x-dead-letter-exchange", text(self.exchange(Route::Direct))),
            ];
            declare_funnel(channel, &self.exchange(Route::Delayed(ttl)), arguments).await?;
        }
        Ok(())
    }

    /// Declares a work queue, and returns how many messages wait in it.
    pub(crate) async fn declare_work_queue(
        &self,
        channel: &Channel,
        queue: &str,
    ) -> Result<u32, Error> {
        let arguments = [
            ("x-delivery-limit", DELIVERY_LIMIT.into()),
            ("x-dead-letter-exchange", text(self.parking())),
        ];
        declare_bound_queue(
            channel,
            &self.work_queue(queue),
            arguments,
            &self.exchange(Route::Direct),
            queue,
        )
        .await
    }

    /// The same for a subscription, but without its bindings.
    pub(crate) async fn declare_subscription_queue(
        &self,
        channel: &Channel,
        name: &str,
    ) -> Result<u32, Error> {
        self.declare_shared(channel).await?;
        let arguments = [
            ("x-delivery-limit", DELIVERY_LIMIT.into()),
            ("x-dead-letter-exchange", text(self.parking())),
            ("x-single-active-consumer", true.into()),
        ];
        declare_queue(channel, &self.subscription_queue(name), arguments).await
    }

    pub(crate) async fn declare_sentinel(&self, channel: &Channel) -> Result<(), Error> {
        declare_exchange(channel, &self.sentinel(), ExchangeKind::Direct).await
    }
}

/// Declares the shared exchange, unless it exists: its owner may have given it arguments.
/// Any other is its owner's to declare, and is only looked for.
pub(crate) async fn prepare_event_exchange(
    broker: &Broker,
    channel: &Channel,
    name: &str,
) -> Result<(), Error> {
    match name {
        defaults::EXCHANGE => match expect_exchange(&broker.channel().await?, name).await {
            Err(error) if error.is_not_found() => {
                declare_exchange(channel, name, ExchangeKind::Topic).await
            }
            found => found,
        },
        "" => Ok(()),
        _ => expect_exchange(channel, name).await,
    }
}

/// Closes the channel if there is no such exchange.
pub(crate) async fn expect_exchange(channel: &Channel, name: &str) -> Result<(), Error> {
    let passive = ExchangeDeclareOptions { passive: true, ..ExchangeDeclareOptions::default() };
    in_time(channel.exchange_declare(
        name.into(),
        ExchangeKind::Topic,
        passive,
        FieldTable::default(),
    ))
    .await
}

type Arguments<const N: usize> = [(&'static str, AMQPValue); N];

fn text(value: String) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

fn millis(duration: Duration) -> AMQPValue {
    AMQPValue::LongLongInt(duration.as_millis() as i64)
}

/// An exchange that sends everything to a queue of the same name.
async fn declare_funnel<const N: usize>(
    channel: &Channel,
    name: &str,
    arguments: Arguments<N>,
) -> Result<(), Error> {
    declare_exchange(channel, name, ExchangeKind::Fanout).await?;
    declare_bound_queue(channel, name, arguments, name, "").await.map(drop)
}

async fn declare_exchange(channel: &Channel, name: &str, kind: ExchangeKind) -> Result<(), Error> {
    let durable = ExchangeDeclareOptions { durable: true, ..ExchangeDeclareOptions::default() };
    in_time(channel.exchange_declare(name.into(), kind, durable, FieldTable::default())).await
}

async fn declare_queue<const N: usize>(
    channel: &Channel,
    name: &str,
    arguments: Arguments<N>,
) -> Result<u32, Error> {
    let mut table = FieldTable::default();
    table.insert("x-queue-type".into(), text("quorum".to_owned()));
    for (argument, value) in arguments {
        table.insert(argument.into(), value);
    }
    Ok(in_time(channel.queue_declare(name.into(), QueueDeclareOptions::durable(), table))
        .await?
        .message_count())
}

async fn declare_bound_queue<const N: usize>(
    channel: &Channel,
    name: &str,
    arguments: Arguments<N>,
    exchange: &str,
    key: &str,
) -> Result<u32, Error> {
    let waiting = declare_queue(channel, name, arguments).await?;
    let options = QueueBindOptions::default();
    in_time(channel.queue_bind(
        name.into(),
        exchange.into(),
        key.into(),
        options,
        FieldTable::default(),
    ))
    .await?;
    Ok(waiting)
}
