//! Runs a queue's handlers, and keeps each attempt's data from its claim until its report.

use std::{
    collections::HashMap,
    future::{poll_fn, ready},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use tokio::{sync::mpsc, task::AbortHandle};
use tracing::{Instrument, Span};
use uuid::Uuid;

use super::{
    concurrency::Concurrency,
    machine::messages::{Answer, Arrival, Event, Request, Status, StopReason},
};
use crate::{
    attempt::{Attempt, Claimed},
    ended::EndedAttempt,
    metrics::QueueMetrics,
    report::{Outcome, Report},
    shared::Shared,
};

const QUARANTINE_PAUSE: Duration = Duration::from_secs(1);

pub(super) type Exit = (Uuid, Report);

struct Running {
    attempt: Arc<Attempt>,
    span: Span,
    handler: AbortHandle,
}

pub(super) struct Attempts {
    shared: Arc<Shared>,
    claimed: HashMap<Uuid, Claimed>,
    running: HashMap<Uuid, Running>,
    ended: HashMap<Uuid, EndedAttempt>,
    /// The concurrency bounds it.
    exits: mpsc::UnboundedSender<Exit>,
    pub(super) concurrency: Concurrency,
    pub(super) metrics: QueueMetrics,
}

impl Attempts {
    pub(super) fn new(
        shared: &Arc<Shared>,
        queue: &str,
        concurrency: Concurrency,
        exits: mpsc::UnboundedSender<Exit>,
    ) -> Self {
        Self {
            shared: Arc::clone(shared),
            claimed: HashMap::new(),
            running: HashMap::new(),
            ended: HashMap::new(),
            exits,
            concurrency,
            metrics: QueueMetrics::new(queue, shared.settings.handlers.keys()),
        }
    }

    pub(super) fn add_claimed(&mut self, claimed: Vec<Claimed>) {
        self.claimed.extend(claimed.into_iter().map(|task| (task.attempt.id, task)));
    }

    pub(super) fn start(&mut self, attempt_id: Uuid, ticket: Option<Arrival>) {
        let Some(mut claimed) = self.claimed.remove(&attempt_id) else { return };
        let received_at = ticket.map_or(claimed.attempt.claimed_at, |ticket| ticket.received_at);
        let queued_at = ticket.and_then(|ticket| ticket.queued_at);
        self.metrics.record_start(&claimed, queued_at, received_at);

        let span = claimed.start_span();
        let attempt = Arc::new(claimed.attempt);
        let Shared { settings, facilities, runtime, .. } = &*self.shared;
        let call = match settings.handlers.get(&attempt.kind) {
            Some(handler) => handler(Arc::clone(&attempt), claimed.payload, Arc::clone(facilities)),
            None => {
                let problem = format!("worker {} has no handler for this kind", settings.name);
                Box::pin(ready(Report::because(Outcome::Unreadable, "unknown_kind", problem)))
            }
        };
        let call = call.instrument(span.clone());
        let mut notice = ExitNotice { attempt_id, report: None, exits: self.exits.clone() };
        let (redactor, timed) = (Arc::clone(&settings.redactor), Arc::clone(&attempt));
        let handler = runtime.spawn(async move {
            let mut call = pin!(call);
            let report = poll_fn(|context| timed.computing(|| call.as_mut().poll(context))).await;
            // Redacting here keeps the application's code off the queue runner's thread.
            notice.set(report.cleaned(&*redactor));
        });
        self.running.insert(attempt_id, Running { attempt, span, handler: handler.abort_handle() });
    }

    /// Ends the attempt at once. A handler that blocks its thread runs on, but cannot commit.
    pub(super) fn stop(&mut self, attempt_id: Uuid, reason: StopReason) {
        if let Some(running) = self.running.remove(&attempt_id) {
            running.handler.abort();
            let report = report_for(reason, &running.attempt).abandoning();
            self.concurrency.record(&running.attempt, report.outcome, self.running.len());
            self.end(running.attempt, &running.span, report);
        } else if let Some(mut claimed) = self.claimed.remove(&attempt_id) {
            let (span, report) = (claimed.start_span(), report_for(reason, &claimed.attempt));
            self.end(Arc::new(claimed.attempt), &span, report);
        }
    }

    /// Takes a handler's report, unless its attempt was stopped before.
    pub(super) fn exit(&mut self, (attempt_id, report): Exit) -> Event {
        let mut report_bytes = None;
        if let Some(running) = self.running.remove(&attempt_id) {
            self.concurrency.record(&running.attempt, report.outcome, self.running.len());
            report_bytes = self.end(running.attempt, &running.span, report);
        }
        Event::HandlerEnded { attempt_id, report_bytes }
    }

    /// Returns the size of the report, if PostgreSQL has yet to hear it.
    fn end(&mut self, attempt: Arc<Attempt>, span: &Span, report: Report) -> Option<usize> {
        attempt.record(span, &report);
        self.metrics.record_end(&attempt, &report);
        if report.outcome == Outcome::Committed {
            self.metrics.count(&attempt, &report);
            return None;
        }
        let ended = EndedAttempt { attempt, report };
        let bytes = ended.bytes();
        self.ended.insert(ended.attempt.id, ended);
        Some(bytes)
    }

    /// The reports that a sync names.
    pub(super) fn take_ended(&mut self, request: &Request) -> Vec<EndedAttempt> {
        request.reports.iter().filter_map(|report| self.ended.remove(&report.attempt_id)).collect()
    }

    /// Counts the reports that PostgreSQL has recorded, and keeps those that must be repeated.
    pub(super) fn conclude(&mut self, reported: Vec<EndedAttempt>, answer: &Answer) {
        for ended in reported {
            let (task_id, attempt_id) = (ended.attempt.task_id, ended.attempt.id);
            match answer.statuses.get(&attempt_id) {
                None => self.metrics.count(&ended.attempt, &ended.report),
                Some(Status::Busy) => drop(self.ended.insert(attempt_id, ended)),
                Some(Status::Cancelled) => tracing::info!(
                    %task_id,
                    %attempt_id,
                    "the task had been cancelled, so the attempt's outcome does not count"
                ),
                Some(_) => tracing::warn!(
                    %task_id,
                    %attempt_id,
                    "the attempt had been given up for lost, so its outcome does not count"
                ),
            }
        }
    }
}

fn report_for(reason: StopReason, attempt: &Attempt) -> Report {
    match reason {
        StopReason::Timeout => attempt.overdue(),
        StopReason::Cancelled => Report::of(Outcome::Cancelled),
        StopReason::Shutdown => Report::of(Outcome::Released(Duration::ZERO)),
        StopReason::QuarantineTaken => Report::of(Outcome::Snoozed(QUARANTINE_PAUSE)),
        StopReason::LeaseRevoked => {
            let problem = "the worker was silent for too long, and its lease was revoked";
            Report::because(Outcome::Lost, "lost", problem)
        }
    }
}

/// Tells the queue runner that a slot is free, however the handler's task ends.
struct ExitNotice {
    attempt_id: Uuid,
    report: Option<Report>,
    exits: mpsc::UnboundedSender<Exit>,
}

impl ExitNotice {
    fn set(&mut self, report: Report) {
        self.report = Some(report);
    }
}

impl Drop for ExitNotice {
    fn drop(&mut self) {
        let report = match self.report.take() {
            Some(report) => report,
            None if std::thread::panicking() => {
                let problem = "the redactor or a destructor panicked";
                Report::because(Outcome::Failed(None), "panic", problem).abandoning()
            }
            // The attempt was stopped, or the application's runtime is shutting down.
            None => Report::of(Outcome::Released(Duration::ZERO)).abandoning(),
        };
        let _ = self.exits.send((self.attempt_id, report));
    }
}
