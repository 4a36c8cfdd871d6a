//! A queue's one statement: report, claim and hand back in a single commit. `sync.sql` is the
//! other half.

use std::{sync::Arc, time::Duration};

use postrider_schema::{Error, internal::interval};
use postrider_telemetry::internal::Outage;
use sqlx::{
    Postgres, Row,
    postgres::{PgArguments, PgRow},
    query::Query,
    types::Json,
};
use tokio::time::Instant;
use uuid::Uuid;

use super::machine::messages::{Answer, ReadySetStatus, Request, Status};
use crate::{
    attempt::{Claimed, attempt_columns},
    ended::EndedAttempt,
    shared::Shared,
};

const SYNC: &str = concat!(
    "select attempt_id, status, pause, ",
    attempt_columns!(),
    " from postrider._sync(
        lease_id => $1, queue_name => $2,
        succeeded_tasks => $3, succeeded_attempts => $4, other_reports => $5,
        task_ids => $6, dispatches => $7, attempt_ids => $8, admitted => $9,
        returned_ids => $10, returned_dispatches => $11, return_delay => $12,
        markers => $13, spare_ids => $14)"
);

/// Sends one queue's syncs.
pub(super) struct Syncer {
    shared: Arc<Shared>,
    queue: String,
    outage: Outage,
}

/// A sync that PostgreSQL has answered. It gives back all that it took.
pub(super) struct Synced {
    pub(super) syncer: Syncer,
    pub(super) request: Request,
    pub(super) ended: Vec<EndedAttempt>,
    pub(super) answer: Answer,
    pub(super) claimed: Vec<Claimed>,
}

enum AnswerRow {
    Claimed(Box<Claimed>),
    Unclaimed(Uuid, Status),
    ReadySets(ReadySetStatus),
}

impl Syncer {
    pub(super) fn new(shared: &Arc<Shared>, queue: &str) -> Self {
        let outage = Outage::new(&shared.health, format!("database for queue {queue}"));
        Self { shared: Arc::clone(shared), queue: queue.to_owned(), outage }
    }

    /// Repeats the request until its answer is known, so that a lost reply strands nothing.
    pub(super) async fn sync(mut self, request: Request, ended: Vec<EndedAttempt>) -> Synced {
        let rows = loop {
            match self.send(&request, &ended).await {
                Ok(rows) => break rows,
                Err(error) => {
                    self.shared.sessions.close_idle();
                    self.outage.wait_after(error.unreachable_server(), error).await;
                }
            }
        };
        self.outage.end();
        let (mut answer, mut claimed) = (Answer::default(), Vec::new());
        for row in rows {
            match row {
                AnswerRow::Claimed(task) => {
                    let status = Status::Claimed {
                        timeout: task.attempt.timeout + self.shared.settings.timeout_grace,
                        needs_quarantine: task.needs_quarantine(),
                    };
                    answer.statuses.insert(task.attempt.id, status);
                    claimed.push(*task);
                }
                AnswerRow::Unclaimed(id, status) => drop(answer.statuses.insert(id, status)),
                AnswerRow::ReadySets(status) => answer.ready_sets = Some(status),
            }
        }
        Synced { syncer: self, request, ended, answer, claimed }
    }

    async fn send(
        &self,
        request: &Request,
        ended: &[EndedAttempt],
    ) -> Result<Vec<AnswerRow>, Error> {
        let mut borrowed = self.shared.sessions.borrow().await;
        let statement = self.statement(request, ended);
        let rows = borrowed.session.fetch_with(statement, |row| self.read(&row)).await?;
        self.shared.sessions.give_back(borrowed);
        Ok(rows)
    }

    fn statement(
        &self,
        request: &Request,
        ended: &[EndedAttempt],
    ) -> Query<'static, Postgres, PgArguments> {
        let Request { claims, returned, .. } = request;
        let (successes, others): (Vec<_>, Vec<_>) =
            ended.iter().partition(|ended| ended.is_bare_success());
        sqlx::query(SYNC)
            .bind(request.lease_id)
            .bind(&self.queue)
            .bind(column(&successes, |ended| ended.attempt.task_id))
            .bind(column(&successes, |ended| ended.attempt.id))
            .bind((!others.is_empty()).then(|| Json(column(&others, |ended| ended.to_record()))))
            .bind(column(claims, |claim| claim.candidate.entry.0))
            .bind(column(claims, |claim| claim.candidate.entry.1))
            .bind(column(claims, |claim| claim.attempt_id))
            .bind(column(claims, |claim| claim.permit.is_some()))
            .bind(column(returned, |entry| entry.0))
            .bind(column(returned, |entry| entry.1))
            .bind(interval(request.return_delay))
            .bind(&request.markers)
            .bind(&request.spare_ids)
    }

    fn read(&self, row: &PgRow) -> Result<AnswerRow, sqlx::Error> {
        let status: &str = row.try_get("status")?;
        let Some(attempt_id) = row.try_get("attempt_id")? else {
            return Ok(AnswerRow::ReadySets(match (status, row.try_get("pause")?) {
                ("handed_back", _) => ReadySetStatus::HandedBack,
                (_, Some(pause)) => {
                    ReadySetStatus::Waiting(Duration::try_from_secs_f64(pause).unwrap_or_default())
                }
                ("ready_set", None) => ReadySetStatus::Emptied,
                _ => ReadySetStatus::Unused,
            }));
        };
        let status = match status {
            "claimed" => {
                let claimed = Claimed::read(row, attempt_id, &self.queue, Instant::now())?;
                return Ok(AnswerRow::Claimed(Box::new(claimed)));
            }
            "quarantine" => Status::NeedsQuarantine,
            "paused" => Status::Paused,
            "lost" | "revoked" => Status::Lost,
            "cancelled" => Status::Cancelled,
            _ => Status::Busy,
        };
        Ok(AnswerRow::Unclaimed(attempt_id, status))
    }
}

fn column<'a, Item, Value>(items: &'a [Item], value: impl FnMut(&'a Item) -> Value) -> Vec<Value> {
    items.iter().map(value).collect()
}
