//! Sleeps and signals.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use postrider_producer::internal::Part;
use postrider_schema::internal::check_name;
use serde::de::DeserializeOwned;
use sqlx::{Row, postgres::PgRow};

use super::{
    crashes::Boundary,
    history::{decode, misuse},
};
use crate::{
    TaskContext, encryption,
    handler::mismatch,
    report::Report,
    task_error::describe,
    transaction::{Statement, TaskTransaction, no_connection},
};

/// A subscription can turn an event into a signal.
const SIGNAL_PARTS: &[Part] = &[Part::Signal, Part::Event];
const WAIT: &str = "select * from postrider._wait($1, $2, $3, $4, $5, $6, $7, $8, $9)";
/// A longer wait is as good as endless, and is cut to this.
const LONGEST: Duration = Duration::from_secs(99 * 365 * 24 * 60 * 60);

struct Wait<'a> {
    name: &'a str,
    number: i32,
    signal: Option<&'a str>,
    length: Duration,
}

impl<S> TaskContext<S> {
    /// Goes on once `duration` has passed since the task first came to this step.
    ///
    /// Until then the attempt ends, and does not count. The task holds no slot and no connection,
    /// and later runs again from the top. Every wait works so.
    pub async fn sleep(&mut self, name: &str, duration: Duration) {
        let slept = self.try_sleep(name, duration).await;
        self.or_halt(slept).await;
    }

    /// Like [`sleep`](Self::sleep), until a time by the database's clock.
    pub async fn sleep_until(&mut self, name: &str, time: impl Into<SystemTime>) {
        let duration = time.into().duration_since(self.attempt.now().into()).unwrap_or_default();
        self.sleep(name, duration).await;
    }

    /// Gives the payload of the task's oldest signal of this name, or `None` after `timeout`. Either
    /// is saved, as a step with the signal's name.
    ///
    /// A signal that was sent earlier has been kept. One whose payload is no `T` is passed over,
    /// and the task's timeline says so.
    pub async fn wait_for<T: DeserializeOwned>(
        &mut self,
        signal: &str,
        timeout: Duration,
    ) -> Option<T> {
        self.wait_as(signal, signal, timeout).await
    }

    /// Like [`wait_for`](Self::wait_for), with a name of its own for the step. So a workflow can
    /// wait for one signal more than once.
    pub async fn wait_as<T: DeserializeOwned>(
        &mut self,
        name: &str,
        signal: &str,
        timeout: Duration,
    ) -> Option<T> {
        let payload = self.try_wait::<T>(name, signal, timeout).await;
        let payload = self.or_halt(payload).await?;
        let what = format!("the signal of step {name:?}");
        Some(self.or_halt(decode(&what, Some(&payload), SIGNAL_PARTS, Some(self.kind()))).await)
    }

    async fn try_sleep(&mut self, name: &str, length: Duration) -> Result<(), Report> {
        let history = self.history_for(name).await?;
        if history.reach(name, "sleep")?.is_some_and(|saved| saved.has_succeeded()) {
            return Ok(());
        }
        let wait = Wait { name, number: history.next_number(), signal: None, length };
        let row = self.write_alone(self.statement_for(&wait, &[])).await?;
        self.conclude(name, &row)
    }

    async fn try_wait<T: DeserializeOwned>(
        &mut self,
        name: &str,
        signal: &str,
        length: Duration,
    ) -> Result<Option<String>, Report> {
        check_name("a signal's name", signal).map_err(misuse)?;
        let history = self.history_for(name).await?;
        if let Some(saved) = history.reach(name, "signal")?.filter(|saved| saved.state != "waiting")
        {
            return Ok(saved.result.clone());
        }
        let wait = Wait { name, number: history.next_number(), signal: Some(signal), length };
        let mut unfit: Vec<i64> = Vec::new();
        loop {
            // The signal is taken for good only once its payload is known to fit.
            let open = TaskTransaction::begin(&self.facilities.pool, &self.attempt, None).await;
            let mut open = open.map_err(|error| no_connection(describe(&error)))?;
            let Some(row) = open.fetch_all(self.statement_for(&wait, &unfit)).await?.pop() else {
                return Err(open.roll_back(Report::fenced()).await);
            };
            let payload: Option<String> = row.try_get("result")?;
            let misfit = match payload
                .as_deref()
                .map(|json| self.misfit_of::<T>(signal, json))
                .transpose()
            {
                Ok(misfit) => misfit.flatten(),
                Err(report) => return Err(open.roll_back(report).await),
            };
            if let Some(misfit) = misfit {
                self.log(format!("a signal {signal} does not fit the handler: {misfit}"));
                unfit.push(row.try_get("place")?);
                open.roll_back(Report::fenced()).await;
                continue;
            }
            self.history().await?.spend(name, payload.as_deref().unwrap_or_default())?;
            open.commit().await?;
            return self.conclude(name, &row).map(|()| payload);
        }
    }

    /// Why a signal's payload is no `T`, if it is none.
    fn misfit_of<T: DeserializeOwned>(
        &self,
        signal: &str,
        json: &str,
    ) -> Result<Option<String>, Report> {
        let plain = encryption::open(
            &format!("the signal {signal}"),
            json,
            SIGNAL_PARTS,
            Some(self.kind()),
        )?;
        Ok(serde_json::from_str::<T>(&plain).err().map(|error| mismatch(&error)))
    }

    fn statement_for(&self, wait: &Wait<'_>, unfit: &[i64]) -> Statement {
        let now = self.attempt.now();
        let end: DateTime<Utc> = now + wait.length.min(LONGEST);
        let statement = self.fenced(WAIT).bind(self.attempt.stored_trace());
        statement
            .bind(wait.name)
            .bind(wait.number)
            .bind(wait.signal)
            .bind(now)
            .bind(end)
            .bind(unfit)
    }

    fn conclude(&self, name: &str, row: &PgRow) -> Result<(), Report> {
        let state: &str = row.try_get("state")?;
        tracing::info_span!("step", step = name, state, otel.name = format!("wait {name}"));
        if state == "waiting" {
            return Err(Report::suspended());
        }
        self.attempt.renew_budget(row.try_get("last_attempt")?);
        self.pass(name, Boundary::AfterCommit)
    }
}
