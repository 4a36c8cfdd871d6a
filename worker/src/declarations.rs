//! The schedules, subscriptions and kinds that a worker stores as it starts.

use std::{collections::BTreeMap, time::Duration};

use postrider_broker::{Broker, SubscriptionQueue, Topology};
use postrider_producer::{Encrypt, FollowUp, Task};
use postrider_schema::{Error, internal::Session};
use serde_json::{Value, json};
use sqlx::{PgPool, Row, types::Json};

use crate::{Schedule, Subscription, schedule::CheckedSchedule};

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Declarations {
    schedules: BTreeMap<String, CheckedSchedule>,
    subscriptions: BTreeMap<String, Subscription>,
    /// The defaults of each kind that has a handler.
    kinds: BTreeMap<String, Value>,
    pub(crate) stores_kinds: bool,
}

impl Declarations {
    pub(crate) fn add_schedule(&mut self, schedule: Schedule) -> Result<(), String> {
        let schedule = schedule.check()?;
        let twin = self.schedules.insert(schedule.name.clone(), schedule);
        twin.map_or(Ok(()), |twin| Err(format!("schedule {:?} is declared twice", twin.name)))
    }

    pub(crate) fn add_subscription(&mut self, subscription: Subscription) -> Result<(), String> {
        let twin = self.subscriptions.insert(subscription.name.clone(), subscription.check()?);
        twin.map_or(Ok(()), |twin| Err(format!("subscription {:?} is declared twice", twin.name)))
    }

    pub(crate) fn add_type<T: Task>(&mut self) {
        let mut defaults = json!(FollowUp::of::<T>().settings());
        if let Some(follow_up) = T::ON_DEAD {
            defaults["on_dead"] = json!(follow_up.settings());
        }
        if T::ENCRYPT != Encrypt::Nothing {
            defaults["encrypt"] = json!(T::ENCRYPT);
        }
        self.kinds.insert(T::KIND.to_owned(), defaults);
    }

    /// Of a kind that has no type, only the queue is known.
    pub(crate) fn add_kind(&mut self, kind: &str, queue: &str) {
        self.kinds.entry(kind.to_owned()).or_insert_with(|| json!({ "queue": queue }));
    }

    pub(crate) fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        self.subscriptions.values()
    }

    /// The part of [`Self::store`] that needs no broker.
    pub(crate) async fn store_definitions(&self, session: &mut Session) -> Result<(), Error> {
        for (kind, defaults) in self.kinds.iter().filter(|_| self.stores_kinds) {
            let declare = sqlx::query("select postrider._declare_kind($1, $2)");
            session.fetch_one(declare.bind(kind).bind(defaults)).await?;
        }
        for schedule in self.schedules.values() {
            store_schedule(session, schedule).await?;
        }
        for Subscription { name, settings, revision } in self.subscriptions() {
            let declare =
                sqlx::query("select postrider._declare_subscription($1, $2, $3)").bind(name);
            let row =
                session.fetch_one(declare.bind(Json(settings)).bind(i64::from(*revision))).await?;
            log_change("subscription", name, row.try_get(0)?);
        }
        Ok(())
    }

    /// It is safe to repeat.
    pub(crate) async fn store(
        &self,
        pool: &PgPool,
        broker: &Broker,
        topology: &Topology,
    ) -> Result<(), Error> {
        let mut session = Session::new(pool, DEADLINE);
        self.store_definitions(&mut session).await?;
        for name in self.subscriptions.keys() {
            // Here too, so that no event is missed once the worker says that it has started.
            let queue = session
                .fetch_one(
                    sqlx::query("select * from postrider._subscription_queues($1)").bind(name),
                )
                .await?;
            if let Err(error) =
                queue.try_get::<Json<SubscriptionQueue>, _>(0)?.apply(broker, topology).await
            {
                tracing::warn!(name, "cannot bind the subscription ({error}); relays keep trying");
            }
        }
        Ok(())
    }
}

async fn store_schedule(session: &mut Session, schedule: &CheckedSchedule) -> Result<(), Error> {
    let CheckedSchedule { name, definition, payload, revision, timetable } = schedule;
    let now = session.fetch_one(sqlx::query("select clock_timestamp()")).await?.try_get(0)?;
    let (first, window_start) = timetable.first_window(now);
    let declare =
        sqlx::query("select postrider._declare_schedule($1, $2, $3::jsonb, $4, $5, $6)").bind(name);
    let declare = declare.bind(Json(definition)).bind(payload).bind(first);
    let declare = declare.bind(window_start).bind(i64::from(*revision));
    log_change("schedule", name, session.fetch_one(declare).await?.try_get(0)?);
    if first.is_none() {
        tracing::warn!(name, "this schedule will never fire again");
    }
    Ok(())
}

fn log_change(what: &str, name: &str, change: Option<&str>) {
    match change {
        Some("overridden") => {
            tracing::warn!(
                name,
                "a later release or an operator has changed this {what}; raise its revision to change it back"
            );
        }
        Some(change @ ("added" | "changed")) => tracing::info!(name, "{what} {change}"),
        _ => {}
    }
}
