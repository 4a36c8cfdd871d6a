use std::{
    collections::BTreeMap,
    future::{pending, poll_fn},
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, AtomicU64, Ordering},
    },
    task::Poll,
    time::Duration,
};

use chrono::{DateTime, Utc};
use postrider_producer::{Encrypt, internal::Envelope};
use postrider_telemetry::internal::{
    continue_trace, link_trace, mark_failed, set_attribute, traceparent_of,
};
use sqlx::{Row, postgres::PgRow, types::Json};
use tokio::time::Instant;
use tracing::{Span, field};
use uuid::Uuid;

use crate::{
    Origin,
    connection_wait::ConnectionWait,
    encryption::WITHHELD,
    report::{Outcome, Redactor, Report},
    shard::RunPosition,
    stop::CancelNotice,
    subscription::StoredOrigin,
};

/// The columns of a claimed `task` that [`Claimed::read`] expects.
macro_rules! attempt_columns {
    () => {
        "(task).id as task_id, (task).kind, (task).payload::text, (task).attempt,
        (task).max_attempts::bigint + (task).forgiven as last_attempt,
        date_part('epoch', (task).timeout) as timeout, (task).key, (task).correlation_id,
        (task).metadata, (task).parent_id, (task).joins_trace, (task).has_steps,
        coalesce((task).first_scheduled_at, (task).scheduled_at) as scheduled_at,
        (task).traceparent, (task).tracestate, (task).attempt_trace, (task).created_at,
        (task).available_at, (task).started_at, (task).losses, (task).is_ahead, (task).tenant,
        (task).priority,
        to_json((task).shard) as shard, to_json((task).origin) as origin"
    };
}
pub(crate) use attempt_columns;

/// One try at a task.
pub(crate) struct Attempt {
    pub(crate) id: Uuid,
    pub(crate) task_id: Uuid,
    pub(crate) kind: String,
    pub(crate) queue: String,
    pub(crate) number: u32,
    /// The number of the attempt after which the task is dead. A replay or a step raises it.
    last_number: AtomicU32,
    pub(crate) has_steps: bool,
    pub(crate) encrypt: Encrypt,
    pub(crate) timeout: Duration,
    pub(crate) key: Option<String>,
    pub(crate) correlation_id: Option<String>,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) tenant: Option<String>,
    pub(crate) priority: u8,
    pub(crate) parent_id: Option<Uuid>,
    pub(crate) scheduled_at: DateTime<Utc>,
    pub(crate) run: Option<Box<RunPosition>>,
    pub(crate) origin: Option<Box<Origin>>,
    /// The start, by the database's clock and by ours.
    pub(crate) started_at: DateTime<Utc>,
    pub(crate) began_at: Instant,
    pub(crate) lines_logged: AtomicU32,
    compute_nanos: AtomicU64,
    pub(crate) connection_wait: ConnectionWait,
    halted: OnceLock<Box<Report>>,
    pub(crate) cancel_notice: OnceLock<Arc<CancelNotice>>,
    pub(crate) traceparent: Option<String>,
    pub(crate) tracestate: Option<String>,
    is_sampled: bool,
}

/// An attempt that a claim has just started.
pub(crate) struct Claimed {
    pub(crate) attempt: Attempt,
    pub(crate) payload: String,
    pub(crate) available_at: DateTime<Utc>,
    /// Whether it was claimed with no slot of its own.
    pub(crate) is_ahead: bool,
    /// The seconds that its tenant was charged, if it came from a ready set.
    pub(crate) estimate: Option<f64>,
    /// How many attempts in a row were lost before this one.
    losses: i32,
    created_at: DateTime<Utc>,
    enqueue: Option<String>,
    tracestate: Option<String>,
    joins_trace: bool,
    previous: Option<String>,
}

impl Claimed {
    pub(crate) fn read(
        row: &PgRow,
        id: Uuid,
        queue: &str,
        began_at: Instant,
    ) -> Result<Self, sqlx::Error> {
        let attempt = Attempt {
            id,
            task_id: row.try_get("task_id")?,
            kind: row.try_get("kind")?,
            queue: queue.to_owned(),
            number: row.try_get::<i32, _>("attempt")? as u32,
            last_number: AtomicU32::new(row.try_get::<i64, _>("last_attempt")? as u32),
            has_steps: row.try_get("has_steps")?,
            encrypt: Encrypt::Nothing,
            halted: OnceLock::new(),
            cancel_notice: OnceLock::new(),
            timeout: Duration::try_from_secs_f64(row.try_get("timeout")?).unwrap_or_default(),
            key: row.try_get("key")?,
            correlation_id: row.try_get("correlation_id")?,
            metadata: row.try_get::<Option<Json<_>>, _>("metadata")?.unwrap_or_default().0,
            tenant: row.try_get("tenant")?,
            priority: row.try_get::<i16, _>("priority")? as u8,
            parent_id: row.try_get("parent_id")?,
            scheduled_at: row.try_get("scheduled_at")?,
            run: row.try_get::<Option<Json<_>>, _>("shard")?.map(|run| run.0),
            origin: row
                .try_get::<Option<Json<StoredOrigin>>, _>("origin")?
                .map(|origin| Box::new(origin.0.read())),
            started_at: row.try_get("started_at")?,
            began_at,
            lines_logged: AtomicU32::new(0),
            compute_nanos: AtomicU64::new(0),
            connection_wait: ConnectionWait::default(),
            traceparent: None,
            tracestate: None,
            is_sampled: false,
        };
        Ok(Self {
            attempt,
            payload: row.try_get("payload")?,
            estimate: None,
            losses: row.try_get("losses")?,
            is_ahead: row.try_get("is_ahead")?,
            created_at: row.try_get("created_at")?,
            available_at: row.try_get("available_at")?,
            joins_trace: row.try_get("joins_trace")?,
            enqueue: row.try_get("traceparent")?,
            tracestate: row.try_get("tracestate")?,
            previous: row.try_get("attempt_trace")?,
        })
    }

    /// About how much memory it holds while it waits.
    pub(crate) fn bytes(&self) -> usize {
        let metadata = self.attempt.metadata.iter().map(|(name, value)| name.len() + value.len());
        self.payload.len() + metadata.sum::<usize>()
    }

    /// The wait for a slot or a batch is no part of the attempt's time.
    pub(crate) fn end_wait(&mut self) {
        if !self.is_ahead {
            return;
        }
        let (attempt, now) = (&mut self.attempt, Instant::now());
        attempt.started_at += now - attempt.began_at;
        attempt.began_at = now;
    }

    /// As `_claim` decides it.
    pub(crate) fn needs_quarantine(&self) -> bool {
        self.losses >= 2
    }

    /// As `_planned_if_first` decides it.
    pub(crate) fn is_first_start(&self) -> bool {
        self.attempt.number == 1
            && self.available_at <= self.created_at.max(self.attempt.scheduled_at)
    }

    /// Starts the attempt's span, and records its context on the attempt.
    pub(crate) fn start_span(&mut self) -> Span {
        let attempt = &mut self.attempt;
        // At the error level, so that even a log of errors alone says which task it is about.
        let span = tracing::error_span!(
            parent: None,
            "task",
            task_id = %attempt.task_id,
            kind = attempt.kind,
            key = attempt.key,
            attempt = i64::from(attempt.number),
            attempt_id = %attempt.id,
            scheduled_at = ?attempt.scheduled_at,
            correlation_id = attempt.correlation_id,
            tenant = attempt.tenant,
            schedule = attempt.run.as_ref().and_then(|run| run.schedule.as_deref()),
            trace_id = field::Empty,
            otel.name = format!("process {}", attempt.kind),
            otel.kind = "consumer",
        );
        match &self.enqueue {
            Some(enqueue) if self.joins_trace => {
                continue_trace(&span, enqueue, self.tracestate.as_deref())
            }
            Some(enqueue) => link_trace(&span, enqueue, "enqueue_trace_id"),
            None => {}
        }
        if self.tracestate.is_some() && (self.joins_trace || traceparent_of(&span).is_none()) {
            attempt.tracestate = self.tracestate.take();
        }
        if let Some(previous) = &self.previous {
            link_trace(&span, previous, "previous_attempt_trace_id");
        }
        match traceparent_of(&span) {
            Some((traceparent, is_sampled)) => {
                if is_sampled {
                    span.record("trace_id", traceparent.get(3..35));
                    attempt.describe_for_traces(&span);
                }
                (attempt.traceparent, attempt.is_sampled) = (Some(traceparent), is_sampled);
            }
            // A handler that exports spans itself can still join the producer's trace.
            None => attempt.traceparent = self.enqueue.take(),
        }
        span
    }
}

impl Attempt {
    pub(crate) fn is_last(&self) -> bool {
        self.number >= self.last_number()
    }

    pub(crate) fn last_number(&self) -> u32 {
        self.last_number.load(Ordering::Relaxed)
    }

    pub(crate) fn renew_budget(&self, last_number: i64) {
        self.last_number.store(last_number as u32, Ordering::Relaxed);
    }

    /// Ends the attempt from within its handler, which is dropped and so cannot catch it.
    pub(crate) async fn halt<T>(&self, report: Report) -> T {
        self.halted.get_or_init(|| Box::new(report));
        pending().await
    }

    /// Runs the handler's call, and heeds [`Self::halt`] and a cancel that it had notice of.
    pub(crate) async fn until_halted(&self, call: impl Future<Output = Report>) -> Report {
        let mut call = pin!(call);
        let report = poll_fn(|context| {
            let returned = call.as_mut().poll(context);
            self.halted.get().map_or(returned, |report| Poll::Ready(Report::clone(report)))
        })
        .await;
        match self.cancel_notice.get() {
            Some(notice) if notice.is_given() => Report::of(Outcome::Cancelled),
            _ => report,
        }
    }

    pub(crate) fn mark_step_failed(&self, span: &Span, report: &Report, redactor: &Redactor) {
        if self.is_sampled
            && matches!(report.outcome, Outcome::Failed(_) | Outcome::Throttled(..) | Outcome::Dead)
        {
            let Report { code, error, .. } = report.clone().cleaned(redactor);
            let error = if self.encrypts_errors() { Some(WITHHELD) } else { error.as_deref() };
            mark_failed(span, code.as_deref().unwrap_or("_OTHER"), error.unwrap_or_default());
        }
    }

    /// The report of an attempt that has reached its timeout.
    pub(crate) fn overdue(&self) -> Report {
        let waited = self.connection_wait.so_far();
        if waited > self.timeout / 10 {
            return Report::without_connection(format!(
                "the handler timed out after waiting {} ms for a connection from the pool",
                waited.as_millis()
            ));
        }
        let problem = format!("the handler ran past its timeout of {:?}", self.timeout);
        Report::because(Outcome::Failed(None), "timeout", problem)
    }

    /// Does work that counts as computing rather than waiting.
    pub(crate) fn computing<R>(&self, work: impl FnOnce() -> R) -> R {
        let began = Instant::now();
        let result = work();
        self.add_compute_time(began.elapsed());
        result
    }

    pub(crate) fn add_compute_time(&self, time: Duration) {
        self.compute_nanos.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }

    pub(crate) fn compute_time(&self) -> Duration {
        Duration::from_nanos(self.compute_nanos.load(Ordering::Relaxed))
    }

    /// The time by the database's clock, whatever ours says.
    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.started_at + self.began_at.elapsed()
    }

    /// What the attempt's row keeps, so that a link leads only to traces that exist.
    pub(crate) fn stored_trace(&self) -> Option<&str> {
        self.traceparent.as_deref().filter(|_| self.is_sampled)
    }

    fn describe_for_traces(&self, span: &Span) {
        set_attribute(span, "messaging.system", "rabbitmq");
        set_attribute(span, "messaging.operation.name", "process");
        set_attribute(span, "messaging.operation.type", "process");
        set_attribute(span, "messaging.destination.name", &self.queue);
        set_attribute(span, "messaging.message.id", self.task_id);
    }

    /// Writes the attempt's one log line, and its outcome on the span.
    pub(crate) fn record(&self, span: &Span, report: &Report) {
        let outcome = report.outcome.label(self.is_last());
        let code = report.code.as_deref();
        let error = report
            .error
            .as_deref()
            .map(|error| Envelope::in_text(error).map_or(error, |_| WITHHELD));
        if self.is_sampled {
            set_attribute(span, "outcome", outcome);
            if matches!(outcome, "retried" | "dead" | "lost") {
                mark_failed(span, code.unwrap_or("_OTHER"), error.unwrap_or(outcome));
            }
        }
        let _entered = span.enter();
        match report.outcome {
            _ if outcome == "dead" => tracing::error!(outcome, code, error, "task is dead"),
            Outcome::Failed(_) | Outcome::Throttled(..) | Outcome::Lost | Outcome::Fenced => {
                tracing::warn!(outcome, code, error, "attempt failed")
            }
            Outcome::Interrupted | Outcome::Released(_) if error.is_some() => {
                tracing::warn!(outcome, code, error, "attempt was given back")
            }
            Outcome::Unreadable => {
                tracing::warn!(outcome, code, error, "task is put off for a newer worker")
            }
            _ => tracing::info!(outcome, code, reason = error, "attempt ended"),
        }
    }
}
