//! One namespace's exchanges and queues, seen with a plain AMQP client.

use anyhow::Result;
use lapin::{
    BasicProperties, Channel, Connection, ConnectionProperties, Queue,
    message::Delivery,
    options::{BasicGetOptions, QueueDeclareOptions},
    types::FieldTable,
};

const SHARED_QUEUES: [&str; 5] =
    ["delay.100", "delay.1000", "delay.10000", "delay.60000", "parking"];

/// Names are given without `postrider.<namespace>.`, such as `queue.default` or `delay.1000`.
#[derive(Debug)]
pub struct RawBroker {
    connection: Connection,
    prefix: String,
}

impl RawBroker {
    pub(crate) async fn connect(amqp_url: &str, namespace: &str) -> Result<Self> {
        let last_node = amqp_url.rsplit(',').next().unwrap_or_default();
        let connection = Connection::connect(last_node, ConnectionProperties::default()).await?;
        Ok(Self { connection, prefix: format!("postrider.{namespace}") })
    }

    /// The name that the broker knows.
    pub fn full_name(&self, name: &str) -> String {
        format!("{}.{name}", self.prefix)
    }

    /// A new channel, since a refusal closes one.
    pub async fn channel(&self) -> Result<Channel> {
        Ok(self.connection.create_channel().await?)
    }

    async fn inspect(&self, queue: &str) -> Result<Queue> {
        let passive = QueueDeclareOptions::default().passive();
        Ok(self
            .channel()
            .await?
            .queue_declare(self.full_name(queue).into(), passive, FieldTable::default())
            .await?)
    }

    /// How many messages wait in a queue, without those that consumers hold.
    pub async fn waiting(&self, queue: &str) -> Result<u32> {
        Ok(self.inspect(queue).await?.message_count())
    }

    /// How many consumers a queue has.
    pub async fn consumers(&self, queue: &str) -> Result<u32> {
        Ok(self.inspect(queue).await?.consumer_count())
    }

    /// Puts any bytes on a work queue.
    pub async fn publish(&self, work_queue: &str, body: &[u8]) -> Result<()> {
        let channel = self.channel().await?;
        channel.confirm_select(Default::default()).await?;
        let (exchange, properties) = (self.full_name("work").into(), BasicProperties::default());
        channel
            .basic_publish(exchange, work_queue.into(), Default::default(), body, properties)
            .await?
            .await?;
        Ok(())
    }

    /// Makes the queue of [`Self::spy_on`] get the events of a topic too.
    pub async fn spy_on_events(&self, topic: &str) -> Result<()> {
        let (channel, spy) = (self.channel().await?, self.full_name("spy"));
        let (options, arguments) = Default::default();
        Ok(channel
            .queue_bind(spy.into(), "postrider.events".into(), topic.into(), options, arguments)
            .await?)
    }

    /// Makes the queue `spy` get a copy of each message that arrives in a work queue.
    pub async fn spy_on(&self, work_queue: &str) -> Result<()> {
        let (channel, spy) = (self.channel().await?, self.full_name("spy"));
        channel
            .queue_declare(
                spy.as_str().into(),
                QueueDeclareOptions::durable(),
                FieldTable::default(),
            )
            .await?;
        let exchange = self.full_name("work").into();
        Ok(channel
            .queue_bind(
                spy.into(),
                exchange,
                work_queue.into(),
                Default::default(),
                Default::default(),
            )
            .await?)
    }

    /// Removes and returns what waits in a queue.
    pub async fn take_all(&self, queue: &str) -> Result<Vec<Delivery>> {
        let (channel, mut messages) = (self.channel().await?, Vec::new());
        while let Some(got) = channel
            .basic_get(self.full_name(queue).into(), BasicGetOptions { no_ack: true })
            .await?
        {
            messages.push(got.delivery);
        }
        Ok(messages)
    }

    /// Drops what waits in a queue, and returns how many messages that was.
    pub async fn purge(&self, queue: &str) -> Result<u32> {
        Ok(self
            .channel()
            .await?
            .queue_purge(self.full_name(queue).into(), Default::default())
            .await?)
    }

    /// Deletes a queue with its messages.
    pub async fn delete_queue(&self, queue: &str) -> Result<()> {
        self.channel()
            .await?
            .queue_delete(self.full_name(queue).into(), Default::default())
            .await?;
        Ok(())
    }

    /// Deletes an exchange with its bindings.
    pub async fn delete_exchange(&self, exchange: &str) -> Result<()> {
        Ok(self
            .channel()
            .await?
            .exchange_delete(self.full_name(exchange).into(), Default::default())
            .await?)
    }

    pub(crate) async fn delete_all(&self, queues: &[String]) -> Result<()> {
        for name in SHARED_QUEUES.into_iter().chain(["work", "spy", "witness"]) {
            self.delete_queue(name).await?;
            self.delete_exchange(name).await?;
        }
        for name in queues {
            self.delete_queue(name).await?;
        }
        Ok(())
    }
}
