use std::{borrow::Cow, collections::HashSet};

use lapin::{BasicProperties, Channel, options::ConfirmSelectOptions};

use crate::{
    Broker, Error, Fate, Route, Ticket, Topology,
    confirms::{Message, publish_all},
    error::in_time,
};

/// Past this the memory of declared queues starts afresh, which costs only declarations.
const REMEMBERED_QUEUES: usize = 10_000;

/// A ticket on its way to a work queue.
#[derive(Debug)]
pub struct Outgoing<'a> {
    /// A checked queue name.
    pub queue: &'a str,
    /// How it gets there.
    pub route: Route,
    /// The message.
    pub ticket: Ticket,
}

/// Publishes tickets with confirms, and declares again whatever it finds missing.
#[derive(Debug)]
pub struct Publisher {
    broker: Broker,
    topology: Topology,
    channel: Option<Channel>,
    declared: HashSet<String>,
}

impl Publisher {
    /// Connects on first use.
    pub fn new(broker: Broker, topology: Topology) -> Self {
        Self { broker, topology, channel: None, declared: HashSet::new() }
    }

    /// Makes sure that there is an open channel, and that exchanges and delay queues exist.
    pub async fn open(&mut self) -> Result<(), Error> {
        if !self.channel.as_ref().is_some_and(|channel| channel.status().connected()) {
            self.reset();
            let channel = self.broker.channel().await?;
            self.topology.declare_shared(&channel).await?;
            self.topology.declare_delay_queues(&channel).await?;
            in_time(channel.confirm_select(ConfirmSelectOptions::default())).await?;
            self.channel = Some(channel);
        }
        Ok(())
    }

    fn reset(&mut self) {
        self.channel = None;
        self.declared.clear();
    }

    /// Declares a work queue, unless that has been done on this channel.
    pub async fn ensure_queue(&mut self, queue: &str) -> Result<(), Error> {
        if !self.declared.contains(queue) {
            self.declare_queue(queue).await?;
        }
        Ok(())
    }

    /// Declares a work queue, and returns how many messages wait in it.
    pub async fn declare_queue(&mut self, queue: &str) -> Result<u32, Error> {
        // A refusal closes its channel, which must not be the one that other queues need.
        let channel = self.broker.channel().await?;
        let waiting = self.topology.declare_work_queue(&channel, queue).await?;
        if self.declared.len() >= REMEMBERED_QUEUES {
            self.declared.clear();
        }
        self.declared.insert(queue.to_owned());
        Ok(waiting)
    }

    /// For each ticket, in order, why it may not have arrived.
    pub async fn publish(&mut self, tickets: &[Outgoing<'_>]) -> Vec<Option<Cow<'static, str>>> {
        let Some(channel) = &self.channel else {
            return vec![Some("the channel has closed".into()); tickets.len()];
        };
        let message = |(index, outgoing): (usize, &Outgoing<'_>)| Message {
            id: index.to_string().into(),
            exchange: self.topology.exchange(outgoing.route).into(),
            routing_key: outgoing.queue.into(),
            body: outgoing.ticket.encode().into(),
            properties: BasicProperties::default(),
        };
        let fates = publish_all(channel, tickets.iter().enumerate().map(message).collect()).await;
        if fates.iter().any(|fate| *fate != Fate::Confirmed) {
            self.reset();
        }
        let failure = |fate| match fate {
            Fate::Confirmed => None,
            Fate::Unrouted => Some("its queue or binding was missing".into()),
            Fate::Failed(reason) => Some(reason),
        };
        fates.into_iter().map(failure).collect()
    }
}
