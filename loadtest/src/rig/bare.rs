//! The servers without Postrider, as yardsticks.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{
    StreamExt,
    future::{join_all, try_join_all},
};
use lapin::{
    BasicProperties, Channel, Consumer, PublisherConfirm,
    options::{BasicAckOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use postrider_testbed::{Bed, RawBroker};
use sqlx::PgPool;

use crate::{
    rig::pace::open_loop,
    workloads::probe::{BUSINESS_WRITE, unix_micros},
};

const BATCH: u64 = 1000;
const PREFETCH: u16 = 2000;
/// As long as a ticket.
const MESSAGE: [u8; 82] = [b'x'; 82];

/// A quorum queue, with a publisher and a consumer on connections of their own.
pub(crate) struct BareQueue {
    name: String,
    publisher: Channel,
    consumer: Consumer,
    _connections: [RawBroker; 2],
}

async fn publish(channel: &Channel, queue: &str, body: &[u8]) -> Result<PublisherConfirm> {
    let persistent = BasicProperties::default().with_delivery_mode(2);
    Ok(channel.basic_publish("".into(), queue.into(), Default::default(), body, persistent).await?)
}

impl BareQueue {
    pub(crate) async fn open(bed: &Bed) -> Result<Self> {
        let connections = [bed.broker().await?, bed.broker().await?];
        // The bed deletes a queue of this name.
        let name = connections[0].full_name("spy");
        let (publisher, consuming) =
            (connections[0].channel().await?, connections[1].channel().await?);
        let mut quorum = FieldTable::default();
        quorum.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        publisher
            .queue_declare(name.as_str().into(), QueueDeclareOptions::durable(), quorum)
            .await?;
        publisher.confirm_select(Default::default()).await?;
        consuming.basic_qos(PREFETCH, Default::default()).await?;
        let consumer = consuming.basic_consume(
            name.as_str().into(),
            "".into(),
            Default::default(),
            Default::default(),
        );
        Ok(Self { consumer: consumer.await?, name, publisher, _connections: connections })
    }

    /// Publishes in confirmed batches, while it consumes and acks in batches.
    pub(crate) async fn pass_through(&mut self, messages: u64) -> Result<()> {
        let publish_all = async {
            for first in (0..messages).step_by(BATCH as usize) {
                let batch = (first..messages.min(first + BATCH))
                    .map(|_| publish(&self.publisher, &self.name, &MESSAGE));
                let confirms = join_all(try_join_all(batch).await?).await;
                ensure!(
                    confirms
                        .iter()
                        .all(|confirm| confirm.as_ref().is_ok_and(|confirm| confirm.is_ack())),
                    "a nack"
                );
            }
            Ok(())
        };
        let consume_all = async {
            for count in 1..=messages {
                let delivery = self.consumer.next().await.context("the consumer ended")??;
                if count % (BATCH / 2) == 0 || count == messages {
                    delivery.ack(BasicAckOptions { multiple: true }).await?;
                }
            }
            Ok(())
        };
        tokio::try_join!(publish_all, consume_all).map(drop)
    }

    /// Milliseconds for a commit, a confirmed delivery and another commit.
    pub(crate) async fn floor(
        &mut self,
        pool: &PgPool,
        per_second: f64,
        length: Duration,
    ) -> Result<Vec<f64>> {
        let send = |planned: i64| {
            let (pool, channel, queue) = (pool.clone(), self.publisher.clone(), self.name.clone());
            async move {
                sqlx::query(BUSINESS_WRITE).bind(planned).execute(&pool).await?;
                publish(&channel, &queue, planned.to_string().as_bytes()).await?.await?;
                Ok(())
            }
        };
        let receive = async {
            let (mut millis, mut connection) = (Vec::new(), pool.acquire().await?);
            for _ in 0..(length.as_secs_f64() * per_second) as usize {
                let delivery = self.consumer.next().await.context("the consumer ended")??;
                let planned: i64 = str::from_utf8(&delivery.data)?.parse()?;
                sqlx::query(BUSINESS_WRITE).bind(planned).execute(&mut *connection).await?;
                millis.push((unix_micros() - planned) as f64 / 1000.0);
                delivery.ack(Default::default()).await?;
            }
            Ok(millis)
        };
        Ok(tokio::try_join!(open_loop(per_second, length, send), receive)?.1)
    }
}

/// Runs one-row transactions, this many at once, each with `extra` before its commit.
pub(crate) async fn transactions(
    pool: &PgPool,
    concurrency: u64,
    total: u64,
    extra: Option<postrider_producer::NewTask>,
) -> Result<()> {
    let caller = |first: u64| {
        let (pool, extra) = (pool.clone(), extra.clone());
        tokio::spawn(async move {
            for number in (first..total).step_by(concurrency as usize) {
                let mut tx = pool.begin().await?;
                sqlx::query(BUSINESS_WRITE).bind(number as i64).execute(&mut *tx).await?;
                if let Some(task) = extra.clone() {
                    task.enqueue(&mut tx).await?;
                }
                tx.commit().await?;
            }
            Ok(())
        })
    };
    try_join_all((0..concurrency).map(caller)).await?.into_iter().collect()
}

/// Opens a pool's connections, so that no timed run pays for that.
pub(crate) async fn warm(pool: PgPool) -> Result<PgPool> {
    try_join_all((0..pool.options().get_max_connections()).map(|_| pool.acquire())).await?;
    Ok(pool)
}
