//! Publishes a batch, and finds out what became of each message.

use std::{borrow::Cow, collections::HashSet};

use futures_util::future::join_all;
use lapin::{
    BasicProperties, Channel, Confirmation, options::BasicPublishOptions, types::ShortString,
};
use tokio::time::{Instant, timeout_at};

use crate::error::DEADLINE;

pub(crate) const PERSISTENT: u8 = 2;

/// What became of a published message.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Fate {
    /// A queue has it on disk.
    Confirmed,
    /// No queue is bound to its routing key.
    Unrouted,
    /// It may not have arrived, for this reason.
    Failed(Cow<'static, str>),
}

pub(crate) struct Message<'a> {
    pub(crate) id: ShortString,
    pub(crate) exchange: ShortString,
    pub(crate) routing_key: ShortString,
    pub(crate) body: Cow<'a, [u8]>,
    pub(crate) properties: BasicProperties,
}

/// Sends all messages before it waits for any confirm. The fates are in the same order.
///
/// After a failure the channel must be dropped, or late returns would be taken for those of the
/// next batch.
pub(crate) async fn publish_all(channel: &Channel, messages: Vec<Message<'_>>) -> Vec<Fate> {
    let deadline = Instant::now() + DEADLINE;
    let unconfirmed = "RabbitMQ did not confirm it; look for an alarm or a queue with no leader";
    let mut fates = vec![Fate::Failed(unconfirmed.into()); messages.len()];
    let ids: Vec<_> = messages.iter().map(|message| message.id.clone()).collect();

    let sends = messages.into_iter().map(
        |Message { id, exchange, routing_key, body, properties }| async move {
            let properties = properties
                .with_delivery_mode(PERSISTENT)
                .with_content_type("application/json".into());
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            channel
                .basic_publish(
                    exchange,
                    routing_key,
                    options,
                    &body,
                    properties.with_message_id(id),
                )
                .await
        },
    );
    let confirms = timeout_at(deadline, join_all(sends)).await.unwrap_or_default();

    // A return may come with another message's confirm, so only its id says whose it is.
    let mut returned = HashSet::new();
    for (fate, confirm) in fates.iter_mut().zip(confirms) {
        let confirmation = match timeout_at(deadline, async { confirm?.await }).await {
            Ok(Ok(confirmation)) => confirmation,
            Ok(Err(error)) => {
                *fate = Fate::Failed(format!("RabbitMQ: {error}").into());
                continue;
            }
            Err(_) => continue,
        };
        *fate = match confirmation {
            Confirmation::Ack(_) => Fate::Confirmed,
            _ => Fate::Failed("RabbitMQ refused it; look for a length limit in a policy".into()),
        };
        returned.extend(
            confirmation
                .take_message()
                .and_then(|message| message.delivery.properties.message_id().clone()),
        );
    }
    for (fate, id) in fates.iter_mut().zip(&ids) {
        if returned.contains(id) {
            *fate = Fate::Unrouted;
        }
    }
    fates
}
