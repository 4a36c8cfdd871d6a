//! A queue's one statement: report, claim and hand back in a single commit. `sync.sql` is the
//! other half.

use std::{sync::Arc, time::Duration};

use postrider_schema::{
    Error,
    internal::{Bisection, interval},
};
use postrider_telemetry::internal::Outage;
use sqlx::{
    Postgres, Row,
    postgres::{PgArguments, PgRow},
    query::Query,
    types::Json,
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    machine::messages::{Answer, Claim, Granted, ReadySetMode, Request, Room, Status},
    usage::UsageReport,
};
use crate::{
    attempt::{Claimed, attempt_columns},
    ended::EndedAttempt,
    report::{Outcome, Report},
    shared::Shared,
};

const SYNC: &str = concat!(
    "select attempt_id, status, pause, estimate,  ",
    attempt_columns!(),
    " from postrider._sync(
        lease_id => $1, queue_name => $2,
        succeeded_tasks => $3, succeeded_attempts => $4, other_reports => $5,
        task_ids => $6, dispatches => $7, attempt_ids => $8, admitted => $9,
        handed_back_ids => $10, handed_back_dispatches => $11, hand_back_delay => $12,
        markers => $13, spare_ids => $14,
        free_slots => $15, ahead => $16, max_waiting_bytes => $17, batch_kinds => $18,
        usage => $19, slow_seconds => $20, kept_slots => $21)"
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
    ReadySets(ReadySetMode, Option<Duration>),
    NextNeedsSlot,
}

impl Syncer {
    pub(super) fn new(shared: &Arc<Shared>, queue: &str) -> Self {
        let outage = Outage::new(&shared.health, format!("database for queue {queue}"));
        Self { shared: Arc::clone(shared), queue: queue.to_owned(), outage }
    }

    /// Repeats the request until its answer is known, so that a lost reply strands nothing.
    pub(super) async fn sync(
        mut self,
        request: Request,
        ended: Vec<EndedAttempt>,
        usage: UsageReport,
    ) -> Synced {
        let rows = loop {
            let sent =
                match self.fetch(self.statement(&request, &request.claims, &ended, &usage)).await {
                    Err(error) if error.is_refusal() => self.send_in_parts(&request, &ended).await,
                    sent => sent,
                };
            match sent {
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
                    let settings = &self.shared.settings;
                    let granted = Granted {
                        timeout: task.attempt.timeout + settings.timeout_grace,
                        needs_quarantine: task.needs_quarantine(),
                        is_ahead: task.is_ahead,
                        batch_kind: settings.batch_kind(&task.attempt.kind),
                        bytes: task.bytes(),
                    };
                    answer.statuses.insert(task.attempt.id, Status::Claimed(granted));
                    claimed.push(*task);
                }
                AnswerRow::Unclaimed(id, status) => drop(answer.statuses.insert(id, status)),
                AnswerRow::ReadySets(mode, pause) => answer.ready_sets = Some((mode, pause)),
                AnswerRow::NextNeedsSlot => answer.next_needs_slot = true,
            }
        }
        Synced { syncer: self, request, ended, answer, claimed }
    }

    /// Sends the reports and claims of a refused sync apart, so that a bad one holds up no other.
    async fn send_in_parts(
        &self,
        request: &Request,
        ended: &[EndedAttempt],
    ) -> Result<Vec<AnswerRow>, Error> {
        let mut bare = Request { lease_id: request.lease_id, ..Request::default() };
        let mut rows = Vec::new();
        let mut reports = Bisection::of(ended);
        while let Some(part) = reports.next_part() {
            match self.send(&bare, &[], part).await {
                Err(error) if error.is_refusal() => {
                    if let Some(bad) = reports.split(part) {
                        rows.push(self.bury(&bare, bad, &error).await?);
                    }
                }
                sent => rows.extend(sent?),
            }
        }
        // Positions shift in the parts, so only those claims go that have a slot.
        let (with_slot, others) =
            request.claims.split_at(request.room.slots.min(request.claims.len()));
        rows.extend(
            others.iter().map(|claim| AnswerRow::Unclaimed(claim.attempt_id, Status::NeedsSlot)),
        );
        bare.room = Room { slots: with_slot.len(), ..Room::default() };
        let mut claims = Bisection::of(with_slot);
        while let Some(part) = claims.next_part() {
            match self.send(&bare, part, &[]).await {
                Err(error) if error.is_refusal() => {
                    if let Some(bad) = claims.split(part) {
                        tracing::warn!(task_id = %bad.candidate.entry.0, "cannot claim a task: {error}");
                        rows.push(AnswerRow::Unclaimed(bad.attempt_id, Status::Busy));
                    }
                }
                sent => rows.extend(sent?),
            }
        }
        bare.handed_back.clone_from(&request.handed_back);
        bare.hand_back_delay = request.hand_back_delay;
        bare.markers.clone_from(&request.markers);
        rows.extend(self.send(&bare, &[], &[]).await?);
        Ok(rows)
    }

    /// Dead-letters a task whose report PostgreSQL refuses.
    async fn bury(
        &self,
        bare: &Request,
        bad: &EndedAttempt,
        cause: &Error,
    ) -> Result<AnswerRow, Error> {
        let problem = format!("the attempt's outcome cannot be recorded: {cause}");
        tracing::error!(task_id = %bad.attempt.task_id, "{problem}");
        let report = Report::because(Outcome::Dead, "unrecordable", problem)
            .cleaned(&*self.shared.settings.redactor);
        let dead = [EndedAttempt { attempt: Arc::clone(&bad.attempt), report }];
        match self.send(bare, &[], &dead).await {
            Err(error) if !error.is_refusal() => Err(error),
            // If even that is refused, the rescuer ends the attempt after its timeout.
            _ => Ok(AnswerRow::Unclaimed(bad.attempt.id, Status::Lost)),
        }
    }

    async fn send(
        &self,
        request: &Request,
        claims: &[Claim],
        ended: &[EndedAttempt],
    ) -> Result<Vec<AnswerRow>, Error> {
        self.fetch(self.statement(request, claims, ended, &UsageReport::default())).await
    }

    async fn fetch(
        &self,
        statement: Query<'static, Postgres, PgArguments>,
    ) -> Result<Vec<AnswerRow>, Error> {
        let mut borrowed = self.shared.sessions.borrow().await;
        let rows = borrowed.session.fetch_with(statement, |row| self.read(&row)).await?;
        self.shared.sessions.give_back(borrowed);
        Ok(rows)
    }

    fn statement(
        &self,
        request: &Request,
        claims: &[Claim],
        ended: &[EndedAttempt],
        usage: &UsageReport,
    ) -> Query<'static, Postgres, PgArguments> {
        let handed_back = &request.handed_back;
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
            .bind(column(claims, |claim| claim.admission.is_some()))
            .bind(column(handed_back, |entry| entry.0))
            .bind(column(handed_back, |entry| entry.1))
            .bind(interval(request.hand_back_delay))
            .bind(&request.markers)
            .bind(&request.spare_ids)
            .bind(request.room.slots as i32)
            .bind(request.room.ahead as i32)
            .bind(request.room.max_bytes as i32)
            .bind(column(&self.shared.settings.batch_kinds, |(kind, _)| kind.as_str()))
            .bind((!usage.measured.is_empty()).then_some(Json(&usage.measured)))
            .bind(usage.slow_seconds)
            .bind(usage.kept_slots as i32)
    }

    fn read(&self, row: &PgRow) -> Result<AnswerRow, sqlx::Error> {
        let status: &str = row.try_get("status")?;
        let Some(attempt_id) = row.try_get("attempt_id")? else {
            let mode = match status {
                "needs_slot" => return Ok(AnswerRow::NextNeedsSlot),
                "contested" => ReadySetMode::Contested,
                "handed_back" => ReadySetMode::HandedBack,
                "ready_set" => ReadySetMode::Limited,
                _ => ReadySetMode::Unused,
            };
            let pause = row.try_get::<Option<f64>, _>("pause")?;
            let pause =
                pause.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default());
            return Ok(AnswerRow::ReadySets(mode, pause));
        };
        let status = match status {
            "claimed" => {
                let mut claimed = Claimed::read(row, attempt_id, &self.queue, Instant::now())?;
                claimed.estimate = row.try_get("estimate")?;
                return Ok(AnswerRow::Claimed(Box::new(claimed)));
            }
            "needs_slot" => Status::NeedsSlot,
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
