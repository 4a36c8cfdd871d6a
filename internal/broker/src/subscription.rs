use lapin::{
    options::{QueueBindOptions, QueueDeleteOptions},
    types::FieldTable,
};
use serde::Deserialize;

use crate::{Broker, Consumer, Error, Topology, error::in_time, topology::prepare_event_exchange};

const PREFETCH_BYTES: usize = 4 << 20;

/// An exchange and a topic pattern, both checked.
type Binding = (String, String);

/// What the broker must have for a subscription, as `_subscription_queues` says it.
#[derive(Clone, Debug, Deserialize)]
pub struct SubscriptionQueue {
    /// The subscription's name.
    pub name: String,
    /// Rises with each change.
    pub revision: i64,
    /// Whether the queue must go.
    pub is_removed: bool,
    bindings: Vec<Binding>,
    retired: Vec<Binding>,
}

impl SubscriptionQueue {
    /// Declares or deletes the queue, and returns how many messages it has or had.
    pub async fn apply(&self, broker: &Broker, topology: &Topology) -> Result<u32, Error> {
        let (channel, queue) =
            (broker.channel().await?, || topology.subscription_queue(&self.name).into());
        if self.is_removed {
            return in_time(channel.queue_delete(queue(), QueueDeleteOptions::default())).await;
        }
        for (exchange, _) in &self.bindings {
            prepare_event_exchange(broker, &channel, exchange).await?;
        }
        let waiting = topology.declare_subscription_queue(&channel, &self.name).await?;
        for (exchange, topic) in self.bindings.iter().cloned() {
            let options = QueueBindOptions::default();
            in_time(channel.queue_bind(
                queue(),
                exchange.into(),
                topic.into(),
                options,
                FieldTable::default(),
            ))
            .await?;
        }
        for (exchange, topic) in self.retired.iter().cloned() {
            in_time(channel.queue_unbind(
                queue(),
                exchange.into(),
                topic.into(),
                FieldTable::default(),
            ))
            .await?;
        }
        Ok(waiting)
    }

    /// Of all its consumers, the queue serves one at a time, which keeps its messages in order.
    /// `broker` must serve nothing else.
    pub async fn consume(
        &self,
        broker: &Broker,
        topology: &Topology,
        prefetch: u16,
    ) -> Result<Consumer, Error> {
        let (channel, backlog) = (broker.channel().await?, broker.backlog().await);
        backlog.limit_to(PREFETCH_BYTES);
        Consumer::start(channel, topology.subscription_queue(&self.name), prefetch, Some(backlog))
            .await
    }
}
