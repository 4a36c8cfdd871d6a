use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use lapin::{
    Channel,
    options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions, BasicRejectOptions},
    types::FieldTable,
};

use crate::{Broker, Error, Received, Ticket, Topology, error::in_time, inflow::Backlog};

/// The most that a quorum queue hands one consumer.
pub const MAX_PREFETCH: u16 = 2000;

/// A message from a queue.
#[derive(Debug)]
pub struct Delivery(lapin::message::Delivery);

impl Delivery {
    /// Rises with each message of a consumer.
    pub fn tag(&self) -> u64 {
        self.0.delivery_tag
    }

    /// The ticket, or why the message is none.
    pub fn ticket(&self) -> Result<Ticket, &'static str> {
        Ticket::decode(&self.0.data)
    }

    /// The event, or why no task can be made of the message.
    pub fn event(&self) -> Result<Received, String> {
        Received::read(&self.0)
    }
}

/// A consumer on a channel of its own. Whatever is not acked when it ends goes back to the queue.
#[derive(Debug)]
pub struct Consumer {
    messages: lapin::Consumer,
    channel: Channel,
    backlog: Option<Arc<Backlog>>,
}

impl Consumer {
    /// Declares a work queue and starts consuming.
    pub async fn open(
        broker: &Broker,
        topology: &Topology,
        queue: &str,
        prefetch: u16,
    ) -> Result<Self, Error> {
        let channel = broker.channel().await?;
        topology.declare_shared(&channel).await?;
        topology.declare_work_queue(&channel, queue).await?;
        Self::start(channel, topology.work_queue(queue), prefetch, None).await
    }

    pub(crate) async fn start(
        channel: Channel,
        queue: String,
        prefetch: u16,
        backlog: Option<Arc<Backlog>>,
    ) -> Result<Self, Error> {
        in_time(channel.basic_qos(prefetch, BasicQosOptions::default())).await?;
        let options = BasicConsumeOptions::default();
        let messages =
            in_time(channel.basic_consume(queue.into(), "".into(), options, FieldTable::default()))
                .await?;
        Ok(Self { messages, channel, backlog })
    }

    /// Waits for a message; heartbeats bound the wait on a dead connection. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Delivery, Error> {
        let message = self.messages.next().await.ok_or(Error::Cancelled)??;
        if let Some(backlog) = &self.backlog {
            backlog.take(message.data.len());
        }
        Ok(Delivery(message))
    }

    /// Acks this message and every earlier one. The tag must not have been acked or parked.
    pub async fn ack_through(&self, tag: u64) -> Result<(), Error> {
        in_time(self.channel.basic_ack(tag, BasicAckOptions { multiple: true })).await
    }

    /// Moves a message to the parking queue.
    pub async fn park(&self, tag: u64) -> Result<(), Error> {
        in_time(self.channel.basic_reject(tag, BasicRejectOptions { requeue: false })).await
    }

    /// Returns what has not been acked to the queue.
    pub async fn close(self) -> Result<(), Error> {
        in_time(self.channel.close(200, "handing back".into())).await
    }
}

impl Drop for Consumer {
    /// Left to itself, lapin cancels first and closes then. In between, a queue with a single
    /// active consumer would hand later messages to the next one, before those that this one still
    /// holds.
    fn drop(&mut self) {
        if let Some(backlog) = &self.backlog {
            backlog.lift_limit();
        }
        // The first poll sends it.
        let _ = self.channel.close(200, "handing back".into()).now_or_never();
    }
}
