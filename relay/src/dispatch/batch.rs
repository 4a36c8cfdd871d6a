//! Sorts taken rows into tickets and rows that must wait.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use postrider_broker::{Entry, MAX_BUNDLE, Outgoing, Plan, Route, Ticket, plan};
use postrider_telemetry::internal::continue_trace;
use sqlx::{
    Postgres, Row,
    postgres::{PgArguments, PgRow},
    query::Query,
};
use tracing::Span;
use uuid::Uuid;

pub(super) struct OutboxRow<'r> {
    pub(super) task_id: Uuid,
    pub(super) dispatch: i64,
    pub(super) queue: &'r str,
    deliver_at: DateTime<Utc>,
    traceparent: Option<&'r str>,
    bundle: i32,
    taken_at: DateTime<Utc>,
}

impl<'r> OutboxRow<'r> {
    pub(super) fn read(row: &'r PgRow) -> Result<Self, sqlx::Error> {
        Ok(Self {
            task_id: row.try_get("task_id")?,
            dispatch: row.try_get("dispatch")?,
            queue: row.try_get("queue")?,
            deliver_at: row.try_get("deliver_at")?,
            traceparent: row.try_get("traceparent")?,
            bundle: row.try_get("bundle")?,
            taken_at: row.try_get("taken_at")?,
        })
    }

    /// Zero for a row that leaves before it is due, through a delay queue.
    pub(super) fn seconds_overdue(&self) -> f64 {
        (self.taken_at - self.deliver_at).as_seconds_f64().max(0.0)
    }

    /// The publish step of the producer's trace, if the task continues one.
    pub(super) fn span(&self) -> Option<Span> {
        let traceparent = self.traceparent?;
        let span = tracing::info_span!(
            parent: None,
            "publish",
            otel.name = format!("publish {}", self.queue),
            otel.kind = "producer",
            messaging.system = "rabbitmq",
            messaging.operation.name = "publish",
            "messaging.operation.type" = "send",
            messaging.destination.name = self.queue,
            task_id = %self.task_id,
        );
        continue_trace(&span, traceparent, None);
        Some(span)
    }
}

/// Rows for one queue that travel the same way.
pub(super) struct Group<'r> {
    pub(super) queue: &'r str,
    pub(super) route: Route,
    pub(super) rows: Vec<&'r OutboxRow<'r>>,
}

impl<'r> Group<'r> {
    /// The rows of each ticket.
    pub(super) fn bundles(&self) -> impl Iterator<Item = &[&'r OutboxRow<'r>]> {
        let size = self.rows.first().map_or(1, |row| row.bundle as usize);
        self.rows.chunks(size.clamp(1, MAX_BUNDLE))
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = Outgoing<'r>> {
        let arrival = self
            .rows
            .first()
            .map_or(0, |row| (row.taken_at + self.route.transit()).timestamp_micros());
        self.bundles().map(move |rows| Outgoing {
            queue: self.queue,
            route: self.route,
            ticket: Ticket::new(
                rows.iter().map(|row| Entry(row.task_id, row.dispatch)).collect(),
                arrival,
            ),
        })
    }
}

pub(super) struct Batch<'r> {
    pub(super) groups: Vec<Group<'r>>,
    pub(super) put_back: PutBack<'r>,
}

impl<'r> Batch<'r> {
    pub(super) fn plan(rows: &'r [OutboxRow<'r>]) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        let mut put_back = PutBack::default();
        for row in rows {
            match plan((row.deliver_at - row.taken_at).to_std().unwrap_or_default()) {
                Plan::Send(route) => groups.entry((row.queue, route)).or_default().push(row),
                Plan::WaitUntil(remaining) => put_back.0.push((row, row.deliver_at - remaining)),
            }
        }
        Self {
            groups: groups
                .into_iter()
                .map(|((queue, route), rows)| Group { queue, route, rows })
                .collect(),
            put_back,
        }
    }
}

/// Rows that return to the outbox, each with when a relay should take it again.
#[derive(Default)]
pub(super) struct PutBack<'r>(Vec<(&'r OutboxRow<'r>, DateTime<Utc>)>);

impl<'r> PutBack<'r> {
    pub(super) fn add_after(&mut self, rows: &[&'r OutboxRow<'r>], wait: Duration) {
        self.0.extend(rows.iter().map(|&row| (row, row.taken_at + wait)));
    }

    pub(super) fn statement(&self) -> Option<Query<'static, Postgres, PgArguments>> {
        let rows = || self.0.iter().map(|(row, _)| row);
        (!self.0.is_empty()).then(|| {
            sqlx::query("select postrider._put_back($1, $2, $3, $4, $5)")
                .bind(rows().map(|row| row.task_id).collect::<Vec<_>>())
                .bind(rows().map(|row| row.dispatch).collect::<Vec<_>>())
                .bind(rows().map(|row| row.queue).collect::<Vec<_>>())
                .bind(rows().map(|row| row.deliver_at).collect::<Vec<_>>())
                .bind(self.0.iter().map(|(_, publish_at)| *publish_at).collect::<Vec<_>>())
        })
    }
}
