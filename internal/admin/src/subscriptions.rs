use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use clap::Args;
use postrider_broker::{Broker, Endpoints, SubscriptionQueue, Topology};
use postrider_schema::internal::{Millis, SignalSettings, SubscriptionSettings, TaskSettings};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{Row, types::Json};
use utoipa::ToSchema;

use crate::{
    Admin, Missing, Usage,
    audit::Signature,
    format::count,
    input::{field, length, task_settings, tidy},
    values,
};

const LIST: &str = "select to_json(s)::text from (
    select one.*, coalesce(unmatched, 0) as unmatched
    from postrider._subscriptions() one left join postrider._unmatched_signals() using (name)
    order by name) s";

/// A subscription as people write it.
#[derive(Args, Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SubscriptionInput {
    /// The subscription's name
    pub name: String,
    /// A topic, in which * stands for one word and # for any number; repeat for several
    #[arg(long = "topic", value_name = "PATTERN", required = true)]
    pub topics: Vec<String>,
    /// The exchange, which must exist [default: postrider.events]
    #[arg(long)]
    pub exchange: Option<String>,
    /// The kind of its tasks, whose payload is the event's
    #[arg(long)]
    pub kind: String,
    /// Their queue [default: default]
    #[arg(long)]
    pub queue: Option<String>,
    /// Their tenant
    #[arg(long, value_parser = values::tenant)]
    pub tenant: Option<String>,
    /// Their priority, from 1 (first) to 5 (last) [default: 3]
    #[arg(long, value_name = "N", value_parser = values::priority)]
    #[serde(deserialize_with = "crate::fields::priority")]
    pub priority: Option<u8>,
    /// Attempts after which a task is dead [default: 25]
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "crate::fields::whole_number")]
    pub max_attempts: Option<u32>,
    /// How long one attempt may run [default: 5m]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<String>,
    /// How long after a task's success a repeat of its event is dropped [default: 7d]
    #[arg(long, value_name = "DURATION")]
    pub key_ttl: Option<String>,
    /// Send each event as this signal to a task of the kind, instead of making a task
    #[arg(long, value_name = "NAME", requires = "signal_key")]
    pub signal: Option<String>,
    /// The field of the payload that has that task's key, such as order.id
    #[arg(long, value_name = "FIELD", requires = "signal")]
    pub signal_key: Option<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Traffic {
    /// Messages in its queue, as a relay last saw them.
    pub waiting: Option<u64>,
    /// Messages that became tasks.
    pub received: u64,
    pub duplicates: u64,
    /// Of the received, those without an id.
    #[serde(alias = "without_id")]
    pub not_deduplicated: u64,
    pub parked: u64,
    /// Of the received, the signals that found no task to take them.
    #[serde(default)]
    pub unmatched: u64,
    pub received_at: Option<DateTime<Utc>>,
    pub publisher_retention_seconds: Option<f64>,
    /// Why relays cannot take its messages.
    pub problem: Option<String>,
}

#[derive(Deserialize)]
struct Stored {
    name: String,
    definition: SubscriptionSettings,
    #[serde(flatten)]
    traffic: Traffic,
}

#[derive(Serialize, ToSchema)]
pub struct Subscription {
    #[serde(flatten)]
    pub settings: SubscriptionInput,
    #[serde(flatten)]
    pub traffic: Traffic,
    #[serde(skip)]
    pub key_ttl_seconds: f64,
}

impl SubscriptionInput {
    fn check(&self) -> Result<(String, SubscriptionSettings), String> {
        let task = task_settings(&self.kind, &self.queue, self.max_attempts, &self.timeout)?;
        let task = TaskSettings { tenant: self.tenant.clone(), priority: self.priority, ..task };
        let plain = SubscriptionSettings::new(tidy(&self.topics), task);
        let signal = match (&self.signal, &self.signal_key) {
            (Some(name), Some(key)) => {
                Some(SignalSettings { name: name.trim().to_owned(), key: key.trim().to_owned() })
            }
            (None, None) => None,
            _ => return Err("signal and signal_key go together".to_owned()),
        };
        let settings = SubscriptionSettings {
            signal,
            exchange: self
                .exchange
                .as_deref()
                .map_or(plain.exchange, |name| name.trim().to_owned()),
            key_ttl: field("key_ttl", &self.key_ttl, values::duration)?
                .map_or(plain.key_ttl, Millis),
            ..plain
        };
        settings.check()?;
        Ok((values::name(&self.name)?, settings))
    }
}

impl From<Stored> for Subscription {
    fn from(Stored { name, definition, traffic }: Stored) -> Self {
        let SubscriptionSettings { exchange, topics, task, key_ttl, signal, .. } = definition;
        let (signal, signal_key) = signal.map(|signal| (signal.name, signal.key)).unzip();
        let settings = SubscriptionInput {
            name,
            topics,
            exchange: Some(exchange),
            kind: task.kind,
            queue: Some(task.queue),
            tenant: task.tenant,
            priority: task.priority,
            max_attempts: Some(task.max_attempts),
            timeout: length(task.timeout),
            key_ttl: length(key_ttl),
            signal,
            signal_key,
        };
        Self { settings, traffic, key_ttl_seconds: key_ttl.0.as_secs_f64() }
    }
}

fn no_such_subscription(name: &str) -> Missing {
    Missing(format!("there is no subscription named {name}; see `postrider subscriptions list`"))
}

impl Admin {
    pub async fn subscriptions(&mut self) -> Result<Vec<Subscription>> {
        let stored: Vec<Stored> = self.fetch(sqlx::query(LIST)).await?;
        Ok(stored.into_iter().map(Subscription::from).collect())
    }

    /// Adds or overwrites one. Also returns whether its queue is bound already, rather than left to
    /// relays.
    pub async fn put_subscription(
        &mut self,
        input: &SubscriptionInput,
        broker: Option<&Endpoints>,
        signature: &Signature,
    ) -> Result<(Subscription, bool)> {
        let (name, settings) = input.check().map_err(Usage)?;
        let detail =
            json!({ "subscription": name, "topics": settings.topics, "kind": settings.task.kind });
        self.begin_action(signature, "subscriptions add", detail).await?;
        self.expect_version(signature, "subscription", &name).await?;
        let put = sqlx::query("select postrider._put_subscription($1, $2)")
            .bind(&name)
            .bind(Json(&settings));
        self.session.fetch_one(put).await?;
        let is_bound = self.commit_with_broker(&name, broker).await?.is_some();
        let added = self.subscriptions().await?.into_iter().find(|one| one.settings.name == name);
        Ok((added.ok_or_else(|| no_such_subscription(&name))?, is_bound))
    }

    /// Returns how many messages its queue still had, unless deleting that is left to relays.
    pub async fn remove_subscription(
        &mut self,
        name: &str,
        broker: Option<&Endpoints>,
        signature: &Signature,
    ) -> Result<Option<u32>> {
        self.begin_action(signature, "subscriptions remove", json!({ "subscription": name }))
            .await?;
        let remove = sqlx::query("select postrider._remove_subscription($1)").bind(name);
        ensure!(
            self.session.fetch_one(remove).await?.try_get::<bool, _>(0)?,
            no_such_subscription(name)
        );
        self.commit_with_broker(name, broker).await
    }

    /// Moves what waits in the subscriptions' queues of an earlier namespace, and deletes those.
    /// Returns how many messages each had.
    pub async fn retire_namespace(
        &mut self,
        earlier: &str,
        broker: &Endpoints,
    ) -> Result<Vec<u32>> {
        ensure!(
            earlier != self.namespace,
            Usage(format!("{earlier} is this database's namespace"))
        );
        let (inspector, mut moved) = (self.inspector(broker).await?, Vec::new());
        for Subscription { settings, .. } in self.subscriptions().await? {
            // The new queue must be bound before the old one goes.
            self.apply_to_broker(&settings.name, Some(broker)).await?.transpose()?;
            moved.extend(inspector.take_over(&Topology::new(earlier), &settings.name).await?);
        }
        inspector.close().await;
        Ok(moved)
    }

    /// Says what removing it would lose, unless its queue is known to be empty. Only without a broker
    /// does it go by what a relay last saw.
    pub async fn loss_of_removing(
        &mut self,
        name: &str,
        broker: Option<&Endpoints>,
    ) -> Result<Option<String>> {
        let subscription =
            self.subscriptions().await?.into_iter().find(|one| one.settings.name == name);
        let last_seen = subscription.ok_or_else(|| no_such_subscription(name))?.traffic.waiting;
        let now = self.apply_to_broker(name, broker).await?;
        Ok(match now.map_or(last_seen, |counted| counted.ok().map(u64::from)) {
            Some(0) => None,
            Some(waiting) => {
                Some(format!("{} in its queue would be lost", count(waiting, "event")))
            }
            None => Some(
                "the events in its queue cannot be counted now, and any there would be lost"
                    .to_owned(),
            ),
        })
    }

    /// If the broker refuses, nothing is committed. If it cannot be reached, relays catch up later.
    async fn commit_with_broker(
        &mut self,
        name: &str,
        broker: Option<&Endpoints>,
    ) -> Result<Option<u32>> {
        match self.apply_to_broker(name, broker).await? {
            Some(Err(error)) if error.is_not_found() || error.is_misconfiguration() => {
                self.session.abandon();
                Err(error.into())
            }
            applied => {
                self.session.commit().await?;
                Ok(applied.and_then(Result::ok))
            }
        }
    }

    async fn apply_to_broker(
        &mut self,
        name: &str,
        broker: Option<&Endpoints>,
    ) -> Result<Option<Result<u32, postrider_broker::Error>>> {
        let Some(broker) = broker.map(|endpoints| Broker::new(endpoints, "postrider command"))
        else {
            return Ok(None);
        };
        let queue =
            sqlx::query("select q::text from postrider._subscription_queues($1) q").bind(name);
        let queue: SubscriptionQueue = self.fetch_one(queue).await?;
        let applied = queue.apply(&broker, &Topology::new(&self.namespace)).await;
        broker.close().await;
        Ok(Some(applied))
    }
}
