//! Postrider's RabbitMQ layer: connections, topology, tickets, events, confirms and delay queues.
//!
//! It serves Postrider's own crates, and is free to change in any release.
#![doc(hidden)]

mod confirms;
mod connection;
mod consumer;
mod delay;
mod endpoint;
mod error;
mod event;
mod event_publisher;
mod frames;
mod inflow;
mod inspector;
mod parked;
mod publisher;
mod received;
mod subscription;
mod ticket;
mod topology;

pub use confirms::Fate;
pub use connection::Broker;
pub use consumer::{Consumer, Delivery, MAX_PREFETCH};
pub use delay::{Plan, Route, plan};
pub use endpoint::Endpoints;
pub use error::Error;
pub use event::Event;
pub use event_publisher::EventPublisher;
pub use inspector::Inspector;
pub use parked::Parked;
pub use publisher::{Outgoing, Publisher};
pub use received::Received;
pub use subscription::SubscriptionQueue;
pub use ticket::{Entry, MAX_BUNDLE, Ticket};
pub use topology::Topology;
