//! Fires schedules, and follows runs to their end. `fire.sql` is the other half.

use std::time::Duration;

use postrider_schema::internal::{Bisection, MAX_ERROR_BYTES, Session, storable_text};
use postrider_timetable::{Advance, Due};
use sqlx::{Row, types::Json};

use crate::{failure::Failure, upkeep::job::Job};

const MAX_SCHEDULES: i32 = 1000;
/// One statement writes about this many small tasks.
const MAX_WEIGHT: usize = 5000;
/// How soon a new schedule, or the end of a run, is noticed.
const PAUSE: Duration = Duration::from_millis(250);
/// Another relay is firing the schedules that this one has read.
const PAUSE_AFTER_LOSING: Duration = Duration::from_millis(100);

async fn shelve(
    session: &mut Session,
    name: &str,
    revision: i64,
    problem: &str,
) -> Result<(), Failure> {
    tracing::error!(schedule = name, "this relay cannot fire a schedule: {problem}");
    let shelve =
        sqlx::query("select postrider._shelve_schedule($1, $2, $3)").bind(name).bind(revision);
    session.fetch_one(shelve.bind(storable_text(problem, MAX_ERROR_BYTES))).await?;
    Ok(())
}

/// Returns how many schedules it has advanced. One that PostgreSQL refuses is set aside.
async fn fire(session: &mut Session, advances: &[Advance]) -> Result<i32, Failure> {
    let (mut parts, mut advanced) = (Bisection::of(advances), 0);
    while let Some(part) = parts.next_part() {
        match session.fetch_one(sqlx::query("select postrider._fire($1)").bind(Json(part))).await {
            Err(error) if error.is_refusal() => {
                if let Some(bad) = parts.split(part) {
                    shelve(session, &bad.name, bad.revision, &error.to_string()).await?;
                }
            }
            row => advanced += row?.try_get::<i32, _>(0)?,
        }
    }
    Ok(advanced)
}

pub(crate) struct Scheduler;

impl Job for Scheduler {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        // First, so that a run that has just ended does not count as an overlap.
        let tended = match session.fetch_one(sqlx::query("select postrider._tend_runs()")).await {
            Err(error) if error.unreachable_server().is_some() => return Err(error.into()),
            tended => tended,
        };
        let due = sqlx::query("select moment, due, next_in from postrider._due_schedules($1)")
            .bind(MAX_SCHEDULES);
        let (mut advances, mut room, mut pause) = (Vec::new(), MAX_WEIGHT, PAUSE);
        for row in session.fetch_all(due).await? {
            if let Some(seconds) = row.try_get("next_in")? {
                pause = pause.min(Duration::try_from_secs_f64(seconds).unwrap_or_default());
            }
            let Some(Json(due)) = row.try_get::<Option<Json<Due>>, _>("due")?.filter(|_| room > 0)
            else {
                continue;
            };
            match due.advance(row.try_get("moment")?, room) {
                Ok(advance) => {
                    room = room.saturating_sub(advance.step.runs.len() * due.weight);
                    advances.push(advance);
                }
                Err(problem) => shelve(session, &due.name, due.revision, &problem).await?,
            }
        }
        if !advances.is_empty() {
            let advanced = fire(session, &advances).await?;
            pause = if advanced > 0 { Duration::ZERO } else { pause.min(PAUSE_AFTER_LOSING) };
        }
        // Only now, so that trouble with runs keeps no schedule from firing.
        let has_progress: bool = tended?.try_get(0)?;
        Ok(if has_progress { Duration::ZERO } else { pause })
    }
}
