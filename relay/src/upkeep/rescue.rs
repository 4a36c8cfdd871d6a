use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use postrider_schema::internal::{Session, interval};
use sqlx::Row;

use crate::{
    failure::Failure,
    metrics::{METRICS, count_lost_attempt},
    upkeep::job::Job,
};

const LONGEST_TICK: Duration = Duration::from_secs(1);
/// A longer silence than one tick and this counts as an outage of the database.
const SLACK: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_PAGES: Duration = Duration::from_millis(20);

/// Ends the attempts of workers that have gone silent.
pub(crate) struct Rescuer {
    sweep: Duration,
    /// The stretch, by the database's clock, in which it has answered without a break.
    contact: Option<(DateTime<Utc>, DateTime<Utc>)>,
}

impl Rescuer {
    pub(crate) fn new(sweep: Duration) -> Self {
        Self { sweep, contact: None }
    }

    /// Checks a page of claims, and returns whether there are more.
    async fn scan(session: &mut Session, since: DateTime<Utc>) -> Result<bool, Failure> {
        let rescue =
            sqlx::query("select queues, kinds, unfinished from postrider._rescue($1)").bind(since);
        let row = session.fetch_one(rescue).await?;

        if let (Some(queues), Some(kinds)) = (
            row.try_get::<Option<Vec<String>>, _>("queues")?,
            row.try_get::<Option<Vec<String>>, _>("kinds")?,
        ) {
            queues.iter().zip(&kinds).for_each(|(queue, kind)| count_lost_attempt(queue, kind));
            tracing::warn!(attempts = queues.len(), "ended lost attempts; their tasks move on");
        }
        Ok(row.try_get("unfinished")?)
    }
}

impl Job for Rescuer {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let tick = self.sweep.min(LONGEST_TICK);
        // Any failure leaves this empty, so that workers get a whole lease to come back in.
        let (since, last_seen) = self.contact.take().unzip();
        let revoke = sqlx::query(
            "select since, last_seen, revoked from postrider._revoke_leases($1, $2, $3)",
        );
        let row = session
            .fetch_one(revoke.bind(since).bind(last_seen).bind(interval(tick + SLACK)))
            .await?;
        let (since, mut last_seen): (DateTime<Utc>, DateTime<Utc>) =
            (row.try_get("since")?, row.try_get("last_seen")?);

        for worker in row.try_get::<Vec<String>, _>("revoked")? {
            METRICS.leases_reclaimed.inc();
            tracing::warn!(worker, "revoked the lease of a silent worker");
        }
        let started = Instant::now();
        let has_more = Self::scan(session, since).await?;
        // Time spent in a scan is no break in contact.
        last_seen += started.elapsed();
        self.contact = Some((since, last_seen));
        Ok(if has_more { PAUSE_BETWEEN_PAGES } else { tick })
    }
}
