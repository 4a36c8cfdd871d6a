//! The test's clock, which runs ahead of the database's by a skew.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use postrider_schema::internal::checked_interval;
use postrider_timetable::Due;
use sqlx::{Row, types::Json};

use super::{
    Ran, TestWorker,
    worker::{MAX_CALLS, database},
};
use crate::Error;

impl TestWorker {
    /// The time by the test's clock.
    pub async fn now(&self) -> Result<SystemTime, Error> {
        Ok(self.moment().await?.into())
    }

    /// Moves the clock forward. On the way it ends each sleep and timeout, and fires the worker's
    /// schedules, in order, and drains after each. Returns all attempts that it ran.
    pub async fn advance(&self, duration: Duration) -> Result<Vec<Ran>, Error> {
        checked_interval("the duration", duration).map_err(Error::Invalid)?;
        let mut attempts = self.drain().await?;
        self.settings.declarations.store_definitions(&mut *self.session.lock().await).await?;
        let target = self.moment().await? + duration;
        for _ in 0..MAX_CALLS {
            let now = self.moment().await?;
            self.fire_schedules(now).await?;
            attempts.extend(self.drain().await?);
            if now >= target {
                return Ok(attempts);
            }
            let next = self.next_stop(now).await?.map_or(target, |next| next.min(target));
            let ahead = (next - self.moment().await?).to_std().unwrap_or_default();
            *self.skew.lock().await += ahead;
        }
        Err(Error::Invalid(format!("the clock has stopped {MAX_CALLS} times in one advance")))
    }

    async fn moment(&self) -> Result<DateTime<Utc>, Error> {
        let now =
            self.session.lock().await.fetch_one(sqlx::query("select clock_timestamp()")).await?;
        Ok(now.try_get::<DateTime<Utc>, _>(0).map_err(database)? + *self.skew.lock().await)
    }

    async fn next_stop(&self, after: DateTime<Utc>) -> Result<Option<DateTime<Utc>>, Error> {
        let queues: Vec<_> = self.settings.queues.keys().collect();
        let kinds: Vec<_> = self.settings.handlers.keys().collect();
        let next =
            sqlx::query("select postrider._next_in_test($1, $2, $3)").bind(queues).bind(kinds);
        self.session.lock().await.fetch_one(next.bind(after)).await?.try_get(0).map_err(database)
    }

    async fn fire_schedules(&self, now: DateTime<Utc>) -> Result<(), Error> {
        let mut advances = Vec::new();
        for row in
            self.ask(sqlx::query("select * from postrider._due_in_test($1)").bind(now)).await?
        {
            let Json(due) = row.try_get::<Json<Due>, _>(0).map_err(database)?;
            advances.push(due.advance(now, usize::MAX).map_err(Error::Invalid)?);
        }
        self.ask(sqlx::query("select postrider._fire($1)").bind(Json(advances))).await.map(drop)
    }
}
