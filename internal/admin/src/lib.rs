//! What operators ask and do. All SQL of the command line and the console is here.
//!
//! It serves Postrider's own crates, and is free to change in any release.

#![doc(hidden)]
#![allow(missing_docs, reason = "doc comments here become help text and the API's document")]
#![allow(missing_debug_implementations, reason = "payloads must stay out of logs")]

pub mod audit;
pub mod bulk;
pub mod dead;
pub mod doctor;
mod encryption;
pub mod enqueue;
pub mod erasure;
pub mod error_line;
pub mod events;
pub mod export;
pub mod fields;
pub mod filter;
pub mod format;
pub mod grants;
pub mod history;
mod input;
pub mod kind_defaults;
pub mod limits;
pub mod outcome;
pub mod parking;
pub mod queues;
pub mod replay;
pub mod rotation;
pub mod runs;
pub mod schedule_input;
pub mod schedules;
pub mod search;
pub mod selection;
pub mod status;
pub mod subscriptions;
pub mod task_input;
pub mod tasks;
pub mod tenants;
pub mod timeline;
pub mod values;
pub mod workers;
pub mod workflows;

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use postrider_broker::{Broker, Endpoints, Inspector, Topology};
use postrider_schema::internal::{Session, namespace_of};
use serde::de::DeserializeOwned;
use sqlx::{PgPool, Postgres, Row, postgres::PgArguments, query::Query};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
pub const STATEMENT_DEADLINE: Duration = Duration::from_secs(120);

/// A mistake in what was asked for, rather than a failure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// What was asked for does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(pub String);

impl Missing {
    pub(crate) fn schedule(name: &str) -> Self {
        Self(format!("there is no schedule named {name}; see `postrider schedules list`"))
    }
}

/// The thing's present state does not allow what was asked for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(pub String);

/// A database whose schema this release can use.
pub struct Admin {
    session: Session,
    namespace: String,
    /// For the kinds that it has enqueued.
    kinds_encryption: HashMap<String, encryption::KindEncryption>,
}

impl Admin {
    pub async fn connect(pool: PgPool) -> Result<Self> {
        let namespace = namespace_of(&mut Session::new(&pool, CONNECT_DEADLINE)).await?;
        Ok(Self {
            session: Session::new(&pool, STATEMENT_DEADLINE),
            namespace,
            kinds_encryption: HashMap::new(),
        })
    }

    /// One whose statements PostgreSQL ends at `limit`.
    pub async fn connect_within(pool: &PgPool, limit: Duration) -> Result<Self> {
        let mut session = Session::cancelling(pool, limit);
        Ok(Self {
            namespace: namespace_of(&mut session).await?,
            session,
            kinds_encryption: HashMap::new(),
        })
    }

    /// This database's part of the broker.
    pub async fn inspector(
        &self,
        broker: &Endpoints,
    ) -> Result<Inspector, postrider_broker::Error> {
        Inspector::open(Broker::new(broker, "postrider command"), Topology::new(&self.namespace))
            .await
    }

    /// The time by the database's clock.
    pub async fn now(&mut self) -> Result<DateTime<Utc>> {
        Ok(self.session.fetch_one(sqlx::query("select clock_timestamp()")).await?.try_get(0)?)
    }

    async fn fetch_one<T: DeserializeOwned>(
        &mut self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<T> {
        self.fetch(query).await?.pop().context("PostgreSQL gave no answer")
    }

    /// Runs a query whose rows are each one JSON text.
    async fn fetch<T: DeserializeOwned>(
        &mut self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<T>> {
        self.fetch_revealing(query, false).await
    }

    /// With `reveals`, it decrypts what this process has the keys for.
    async fn fetch_revealing<T: DeserializeOwned>(
        &mut self,
        query: Query<'_, Postgres, PgArguments>,
        reveals: bool,
    ) -> Result<Vec<T>> {
        self.session
            .fetch_all(query)
            .await?
            .iter()
            .map(|row| Ok(serde_json::from_str(&encryption::shown(row.try_get(0)?, reveals))?))
            .collect()
    }
}

/// Fails at once, and with the cause, if the server cannot be reached. A pool would keep trying.
pub async fn reach(pool: &PgPool) -> Result<()> {
    Session::new(pool, CONNECT_DEADLINE).begin().await?;
    Ok(())
}

/// Cuts a list that was read with one item too many, and says whether it had that one.
pub fn cut_page<T>(items: &mut Vec<T>, limit: u32) -> bool {
    let has_more = items.len() > limit as usize;
    items.truncate(limit as usize);
    has_more
}
