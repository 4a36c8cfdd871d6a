//! Whether work is finishing in time, for each queue and kind.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use postrider_schema::internal::interval;
use serde::{Deserialize, Serialize};
use sqlx::Row;
use utoipa::ToSchema;

use crate::Admin;

/// A backlog this young is only tasks on their way to a worker.
const NO_BACKLOG_SECONDS: f64 = 1.0;

const FIGURES: &str = "select json_strip_nulls(to_json(f))::text from (
    select *, coalesce(unfinished_arrivals, 0) + coalesce(finished_arrivals, 0) as arrivals,
        queue in (select name from postrider._list_queues() where paused_at is not null)
            or kind in (select postrider._paused_kinds()) as is_paused
    from postrider._backlog('infinity', $1, $2) full join postrider._flow($1) using (queue, kind)
        left join postrider._breakers() b (kind, breaker) using (kind)
) f order by queue, kind";

/// In seconds.
#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
pub struct Spread {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

/// What `measure.sql` says of one kind in one queue.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Figures {
    pub(crate) queue: String,
    pub(crate) kind: String,
    is_paused: bool,
    pub(crate) due: u64,
    pub(crate) held: u64,
    breaker: Option<String>,
    pub(crate) running: u64,
    scheduled: u64,
    pub(crate) retrying: u64,
    pub(crate) dead: u64,
    pub(crate) late: u64,
    pub(crate) oldest_age: Option<f64>,
    pub(crate) longest_wait: f64,
    pub(crate) longest_run: f64,
    pub(crate) timeout: f64,
    arrivals: u64,
    completed: u64,
    pub(crate) attempts: u64,
    pub(crate) failures: u64,
    first_start_delay: Option<Spread>,
    claim_delay: Option<Spread>,
    pub(crate) run_time: Option<Spread>,
    end_to_end: Option<Spread>,
}

pub(crate) struct Measurement {
    pub(crate) since: DateTime<Utc>,
    pub(crate) window_seconds: f64,
    pub(crate) figures: Vec<Figures>,
}

#[derive(Serialize, ToSchema)]
pub struct Status {
    pub queue: String,
    pub kind: String,
    pub paused: bool,
    /// closed, open or recovering, if the kind has a breaker.
    pub breaker: Option<String>,
    pub due: u64,
    /// Of the due, those that wait for a limit, a breaker, a paused kind or their ordering key.
    pub held: u64,
    pub running: u64,
    pub scheduled: u64,
    /// Of the scheduled, those that have come due before.
    pub retrying: u64,
    pub dead: u64,
    pub oldest_due_age_seconds: Option<f64>,
    pub window_seconds: f64,
    pub arrivals_per_second: f64,
    pub completions_per_second: f64,
    /// None while it is growing.
    pub drain_seconds: Option<f64>,
    pub growing: bool,
    pub first_start_delay_seconds: Option<Spread>,
    pub claim_delay_seconds: Option<Spread>,
    pub run_seconds: Option<Spread>,
    pub end_to_end_seconds: Option<Spread>,
}

impl Figures {
    /// backlog / (μ − λ)
    fn drain_seconds(&self, window_seconds: f64) -> Option<f64> {
        match self.completed.saturating_sub(self.arrivals) {
            _ if self.longest_wait < NO_BACKLOG_SECONDS => Some(0.0),
            0 => None,
            surplus => Some(self.due as f64 * window_seconds / surplus as f64),
        }
    }

    fn into_status(self, window_seconds: f64) -> Status {
        let drain_seconds = self.drain_seconds(window_seconds);
        Status {
            queue: self.queue,
            kind: self.kind,
            paused: self.is_paused,
            breaker: self.breaker,
            due: self.due,
            held: self.held,
            running: self.running,
            scheduled: self.scheduled,
            retrying: self.retrying,
            dead: self.dead,
            oldest_due_age_seconds: self.oldest_age,
            window_seconds,
            arrivals_per_second: self.arrivals as f64 / window_seconds,
            completions_per_second: self.completed as f64 / window_seconds,
            drain_seconds,
            growing: drain_seconds.is_none(),
            first_start_delay_seconds: self.first_start_delay,
            claim_delay_seconds: self.claim_delay,
            run_seconds: self.run_time,
            end_to_end_seconds: self.end_to_end,
        }
    }
}

/// For kinds that share a queue. None while their backlog is growing.
pub fn drain_seconds(kinds: &[&Status]) -> Option<f64> {
    let due: u64 = kinds.iter().map(|kind| kind.due).sum();
    match kinds
        .iter()
        .map(|kind| kind.completions_per_second - kind.arrivals_per_second)
        .sum::<f64>()
    {
        _ if kinds.iter().all(|kind| kind.drain_seconds == Some(0.0)) => Some(0.0),
        surplus => (surplus > 0.0).then(|| due as f64 / surplus),
    }
}

impl Admin {
    pub async fn status(&mut self, window: Duration) -> Result<Vec<Status>> {
        let Measurement { window_seconds, figures, .. } =
            self.measure(window, Duration::ZERO).await?;
        Ok(figures.into_iter().map(|figures| figures.into_status(window_seconds)).collect())
    }

    pub(crate) async fn measure(
        &mut self,
        window: Duration,
        late_by: Duration,
    ) -> Result<Measurement> {
        let start = sqlx::query("select postrider._window_start($1), now()").bind(interval(window));
        let row = self.session.fetch_one(start).await?;
        let (since, now): (DateTime<Utc>, DateTime<Utc>) = (row.try_get(0)?, row.try_get(1)?);
        let figures = self.fetch(sqlx::query(FIGURES).bind(since).bind(interval(late_by))).await?;
        Ok(Measurement {
            since,
            window_seconds: (now - since).as_seconds_f64().max(0.001),
            figures,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_drains_only_if_completions_outrun_arrivals() {
        let drain = |longest_wait, arrivals, completed| {
            Figures { due: 600, longest_wait, arrivals, completed, ..Figures::default() }
                .drain_seconds(60.0)
        };
        assert_eq!(drain(5.0, 60, 180), Some(300.0));
        assert_eq!([drain(5.0, 60, 60), drain(5.0, 61, 60), drain(5.0, 0, 0)], [None; 3]);
        assert_eq!(drain(0.1, 61, 60), Some(0.0));
    }
}
