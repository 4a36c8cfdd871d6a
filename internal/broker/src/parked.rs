//! A message in the parking queue, and why it is there.

use lapin::{message::Delivery, types::AMQPValue};

use crate::{Received, Ticket, Topology};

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

impl Parked {
    pub(crate) fn of(message: Delivery, topology: &Topology) -> Self {
        let subscription = last_death(&message, "queue").and_then(|queue| {
            Some(queue.strip_prefix(&topology.subscription_queue(""))?.to_owned())
        });
        let reason = match last_death(&message, "reason").as_deref() {
            Some("maxlen") => "its queue was full, by a length limit in a broker policy".to_owned(),
            Some("expired") => {
                "it expired in its queue, by its own TTL or a broker policy's".to_owned()
            }
            Some("delivery_limit") => "it was returned to its queue too often".to_owned(),
            _ => {
                let problem = match subscription {
                    Some(_) => Received::read(&message).err(),
                    None => Ticket::decode(&message.data).err().map(str::to_owned),
                };
                problem.unwrap_or("a relay could make no task of it; its log says why".to_owned())
            }
        };
        Self {
            routing_key: message.routing_key.to_string(),
            subscription,
            reason,
            at: death_field(&message, "time").and_then(AMQPValue::as_timestamp),
            body: message.data,
        }
    }
}

/// A text that the broker has noted of the last time that it dead-lettered a message.
pub(crate) fn last_death(message: &Delivery, field: &str) -> Option<String> {
    death_field(message, field)?.as_long_string().map(ToString::to_string)
}

fn death_field<'a>(message: &'a Delivery, field: &str) -> Option<&'a AMQPValue> {
    let deaths = message.properties.headers().as_ref()?.inner().get("x-death")?.as_array()?;
    deaths.as_slice().first()?.as_field_table()?.inner().get(field)
}
