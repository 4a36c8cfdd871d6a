use std::collections::{BTreeMap, HashMap};

use futures_util::future::join_all;
use lapin::{Channel, options::ConfirmSelectOptions};
use tokio::time::timeout;

use crate::{
    Broker, Error, Event, Fate, Topology,
    confirms::publish_all,
    error::{DEADLINE, in_time},
    topology::{expect_exchange, prepare_event_exchange},
};

const REMEMBERED_CHANNELS: usize = 100;

/// Publishes events with confirms. Each exchange has a channel, since one that is missing or
/// forbidden closes it.
#[derive(Debug)]
pub struct EventPublisher {
    broker: Broker,
    topology: Topology,
    /// Open as long as the connection is on which the sentinel was seen.
    checked: Option<Channel>,
    channels: HashMap<String, Channel>,
}

impl EventPublisher {
    /// Connects on first use.
    pub fn new(broker: Broker, topology: Topology) -> Self {
        Self { broker, topology, checked: None, channels: HashMap::new() }
    }

    fn is_checked(&self) -> bool {
        self.checked.as_ref().is_some_and(|channel| channel.status().connected())
    }

    /// Connects, and looks for an exchange that only a broker without its data lacks. Nothing can
    /// be published until that is there.
    pub async fn finds_sentinel(&mut self) -> Result<bool, Error> {
        if !self.is_checked() {
            let channel = self.broker.channel().await?;
            match expect_exchange(&channel, &self.topology.sentinel()).await {
                Err(error) if error.is_not_found() => return Ok(false),
                found => found?,
            }
            self.checked = Some(channel);
        }
        Ok(true)
    }

    /// Call it once the loss has been recorded.
    pub async fn declare_sentinel(&mut self) -> Result<(), Error> {
        let channel = self.broker.channel().await?;
        self.topology.declare_sentinel(&channel).await?;
        self.checked = Some(channel);
        Ok(())
    }

    /// The fates are in the order of the events.
    pub async fn publish(&mut self, events: &[&Event<'_>]) -> Vec<Fate> {
        let mut indexes = BTreeMap::<_, Vec<_>>::new();
        (0..events.len())
            .for_each(|index| indexes.entry(events[index].exchange).or_default().push(index));
        let groups = indexes.iter().map(|(exchange, indexes)| {
            self.publish_to(exchange, indexes.iter().map(|&index| events[index]))
        });
        let outcomes = join_all(groups).await;

        if self.channels.len() > REMEMBERED_CHANNELS {
            self.channels.clear();
        }
        let mut fates = vec![Fate::Confirmed; events.len()];
        for ((exchange, indexes), outcome) in indexes.into_iter().zip(outcomes) {
            self.channels.remove(exchange);
            let (channel, group) = outcome
                .unwrap_or_else(|reason| (None, vec![Fate::Failed(reason.into()); indexes.len()]));
            self.channels.extend(channel.map(|channel| (exchange.to_owned(), channel)));
            indexes.into_iter().zip(group).for_each(|(index, fate)| fates[index] = fate);
        }
        fates
    }

    /// Gives the channel back if it can be used again.
    async fn publish_to<'a>(
        &self,
        exchange: &str,
        events: impl Iterator<Item = &'a Event<'a>> + Clone,
    ) -> Result<(Option<Channel>, Vec<Fate>), String> {
        let messages = events
            .clone()
            .map(Event::message)
            .collect::<Result<_, _>>()
            .map_err(|error| error.to_string())?;
        let channel = timeout(DEADLINE, self.channel_for(exchange))
            .await
            .unwrap_or(Err(Error::Timeout(DEADLINE)));
        let channel = channel.map_err(|error| error.to_string())?;
        if !self.is_checked() {
            return Err("the connection to RabbitMQ was lost".to_owned());
        }
        let mut fates = publish_all(&channel, messages).await;
        let has_failure = fates.iter().any(|fate| matches!(fate, Fate::Failed(_)));
        for (fate, _) in fates.iter_mut().zip(events).filter(|(_, event)| event.requires_route) {
            match fate {
                Fate::Unrouted => {
                    *fate = Fate::Failed("no queue is bound to its routing key".into())
                }
                // Its return may have gone missing with another's confirm.
                Fate::Confirmed if has_failure => {
                    *fate = Fate::Failed("another event of its batch failed".into())
                }
                _ => {}
            }
        }
        Ok(((!has_failure).then_some(channel), fates))
    }

    async fn channel_for(&self, exchange: &str) -> Result<Channel, Error> {
        if let Some(channel) =
            self.channels.get(exchange).filter(|channel| channel.status().connected())
        {
            return Ok(channel.clone());
        }
        let channel = self.broker.channel().await?;
        prepare_event_exchange(&self.broker, &channel, exchange).await?;
        in_time(channel.confirm_select(ConfirmSelectOptions::default())).await?;
        Ok(channel)
    }
}
