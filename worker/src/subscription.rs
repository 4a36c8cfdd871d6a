use std::{fmt, time::Duration};

use postrider_producer::{FollowUp, Task};
use postrider_schema::internal::{Millis, SignalSettings, SubscriptionSettings, check_name};
use serde::Deserialize;

/// Makes a task of each event whose topic matches a pattern. A worker declares it with
/// [`WorkerBuilder::subscribe`](crate::WorkerBuilder::subscribe), and relays serve it.
///
/// As with a [`Schedule`](crate::Schedule), a version takes effect only the first time that it is
/// declared.
#[derive(Clone, Debug)]
#[must_use]
pub struct Subscription {
    pub(crate) name: String,
    pub(crate) settings: SubscriptionSettings,
    pub(crate) revision: u32,
}

/// The event that a task was made from.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Origin {
    /// The subscription that took it.
    pub subscription: String,
    /// The message's id, if its publisher gave it one.
    pub id: Option<String>,
    /// Its CloudEvents type or, without one, its routing key.
    pub topic: String,
    /// Its CloudEvents source.
    pub source: Option<String>,
}

/// Apart, so that how it is stored stays private.
#[derive(Deserialize)]
pub(crate) struct StoredOrigin {
    subscription: String,
    id: Option<String>,
    topic: String,
    source: Option<String>,
}

impl StoredOrigin {
    pub(crate) fn read(self) -> Origin {
        Origin {
            subscription: self.subscription,
            id: self.id,
            topic: self.topic,
            source: self.source,
        }
    }
}

impl Subscription {
    /// The tasks are of type `T`, with the event's payload. In `topic`, `*` stands for one word and
    /// `#` for any number, as in `order.*`.
    pub fn new<T: Task>(name: impl Into<String>, topic: impl Into<String>) -> Self {
        let plain = SubscriptionSettings::new(vec![topic.into()], FollowUp::of::<T>().settings());
        let settings =
            SubscriptionSettings { on_dead: T::ON_DEAD.map(FollowUp::settings), ..plain };
        Self { name: name.into(), settings, revision: 0 }
    }

    /// Sends each event as a signal, instead of making a task of it. It goes to the task of type `T`
    /// whose key is in the payload's field `key_field`, such as `order_id` or `order.id`.
    pub fn signal(mut self, name: impl Into<String>, key_field: impl Into<String>) -> Self {
        self.settings.signal = Some(SignalSettings { name: name.into(), key: key_field.into() });
        self
    }

    /// Adds a pattern. Events keep their order across all patterns of one subscription.
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.settings.topics.push(topic.into());
        self
    }

    /// Listens to another exchange than `postrider.events`. It must exist.
    pub fn exchange(mut self, exchange: impl Into<String>) -> Self {
        self.settings.exchange = exchange.into();
        self
    }

    /// Gives its tasks a priority, from 1 (first) to 5 (last), in place of their type's.
    pub fn priority(mut self, priority: u8) -> Self {
        self.settings.task.priority = Some(priority);
        self
    }

    /// Gives its tasks a tenant.
    pub fn tenant(mut self, tenant: impl fmt::Display) -> Self {
        self.settings.task.tenant = Some(tenant.to_string());
        self
    }

    /// Uses another queue than that of the task's type.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.settings.task.queue = queue.into();
        self
    }

    /// How long after its task has succeeded a repeated event is still dropped; 7 days by default.
    /// Keep it above the time for which publishers keep their events.
    pub fn key_ttl(mut self, key_ttl: Duration) -> Self {
        self.settings.key_ttl = Millis(key_ttl);
        self
    }

    /// Makes a version count as new. Raise it to go back to settings that were declared before.
    pub fn revision(mut self, revision: u32) -> Self {
        self.revision = revision;
        self
    }

    pub(crate) fn check(self) -> Result<Self, String> {
        let checked = check_name("its name", &self.name).and(self.settings.check());
        checked.map_err(|problem| format!("subscription {:?}: {problem}", self.name)).map(|()| self)
    }
}
