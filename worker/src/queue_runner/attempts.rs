//! Runs a queue's handlers, and keeps each attempt's data from its claim until its report.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{sync::mpsc, task::AbortHandle};
use uuid::Uuid;

use super::{
    concurrency::Concurrency,
    machine::messages::{Answer, Event, Request, Starter, Status, StopReason, Unreported},
    usage::Usage,
};
use crate::{
    attempt::Claimed,
    call::{self, Member},
    ended::EndedAttempt,
    metrics::QueueMetrics,
    middleware,
    report::{Outcome, Report},
    shared::Shared,
};

const QUARANTINE_PAUSE: Duration = Duration::from_secs(1);

/// A call's id, and a report for each of its attempts.
pub(super) type Exit = (Uuid, Vec<Report>);

struct Running {
    members: Vec<Member>,
    handler: AbortHandle,
}

pub(super) struct Attempts {
    shared: Arc<Shared>,
    claimed: HashMap<Uuid, Claimed>,
    running: HashMap<Uuid, Running>,
    ended: HashMap<Uuid, EndedAttempt>,
    /// The concurrency bounds it.
    exits: mpsc::UnboundedSender<Exit>,
    pub(super) usage: Usage,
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
            usage: Usage::default(),
            concurrency,
            metrics: QueueMetrics::new(queue, shared.settings.handlers.keys()),
        }
    }

    pub(super) fn add_claimed(&mut self, claimed: Vec<Claimed>) {
        claimed.iter().for_each(|task| self.usage.claim(task));
        self.claimed.extend(claimed.into_iter().map(|task| (task.attempt.id, task)));
    }

    pub(super) fn start(&mut self, starters: &[Starter]) {
        let mut tasks = Vec::with_capacity(starters.len());
        for Starter { attempt_id, ticket } in starters {
            let Some(mut claimed) = self.claimed.remove(attempt_id) else { continue };
            let received_at = ticket.map_or(claimed.attempt.began_at, |ticket| ticket.received_at);
            let queued_at = ticket.and_then(|ticket| ticket.queued_at);
            claimed.end_wait();
            self.usage.start(*attempt_id, starters.len());
            self.metrics.record_start(&claimed, queued_at, received_at);
            tasks.push(claimed);
        }
        let Shared { settings, facilities, runtime, .. } = &*self.shared;
        let Some((members, call)) = call::prepare(tasks, settings, facilities) else { return };
        let call_id = members[0].attempt.id;
        let exits = self.exits.clone();
        let mut notice = ExitNotice { call_id, attempts: members.len(), reports: None, exits };
        let handler = runtime.spawn(async move { notice.set(call.await) }).abort_handle();
        self.running.insert(call_id, Running { members, handler });
    }

    /// Leaves out the cancelled attempts that have asked for notice, until their grace is over.
    pub(super) fn to_stop_now(&self, cancelled: &[Uuid]) -> Vec<Uuid> {
        // After a whole lease, PostgreSQL takes the handler for stopped.
        let longest_grace = self.shared.settings.lease / 2;
        let is_in_grace = |attempt_id| {
            let call = self.running.get(attempt_id).and_then(|call| call.members.first());
            let notice = call.and_then(|member| member.attempt.cancel_notice.get());
            notice.is_some_and(|notice| notice.give(longest_grace))
        };
        cancelled.iter().filter(|attempt_id| !is_in_grace(*attempt_id)).copied().collect()
    }

    /// Ends the attempts at once. A handler that blocks its thread runs on, but cannot commit.
    pub(super) fn stop(&mut self, attempt_id: Uuid, reason: StopReason) {
        if let Some(Running { members, handler }) = self.running.remove(&attempt_id) {
            handler.abort();
            let reports = vec![report_for(reason, &members).abandoning(); members.len()];
            self.end_call(members, reports);
        } else if let Some(claimed) = self.claimed.remove(&attempt_id) {
            if reason == StopReason::Unstarted {
                self.usage.end(attempt_id);
                let (attempt, report) = (Arc::new(claimed.attempt), Report::of(Outcome::Unstarted));
                self.ended.insert(attempt_id, EndedAttempt { attempt, report });
            } else {
                let (member, _) = Member::start(claimed);
                let report = report_for(reason, std::slice::from_ref(&member));
                self.end(member, report);
            }
        }
    }

    /// Takes a handler's reports, unless its call was stopped before.
    pub(super) fn exit(&mut self, (call_id, reports): Exit) -> Event {
        let reports = match self.running.remove(&call_id) {
            Some(running) => self.end_call(running.members, reports),
            None => Vec::new(),
        };
        Event::HandlerEnded { call_id, reports }
    }

    fn end_call(&mut self, members: Vec<Member>, reports: Vec<Report>) -> Vec<Unreported> {
        if let Some((first, report)) = members.first().zip(reports.first()) {
            self.concurrency.record(&first.attempt, report.outcome, self.running.len());
        }
        members.into_iter().zip(reports).map(|(member, report)| self.end(member, report)).collect()
    }

    fn end(&mut self, Member { attempt, span }: Member, report: Report) -> Unreported {
        self.usage.end(attempt.id);
        attempt.record(&span, &report);
        if let Some(on_end) = middleware::on_end(&attempt, &self.shared.facilities, &report) {
            // The application's code stays off the queue runner's thread.
            self.shared.runtime.spawn(async move { on_end() });
        }
        self.metrics.record_end(&attempt, &report);
        let ended = EndedAttempt { attempt, report };
        let unreported = Unreported { attempt_id: ended.attempt.id, bytes: ended.bytes() };
        self.ended.insert(unreported.attempt_id, ended);
        unreported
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

fn report_for(reason: StopReason, members: &[Member]) -> Report {
    match reason {
        StopReason::Timeout => call::overdue(members),
        StopReason::Unstarted => Report::of(Outcome::Unstarted),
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
    call_id: Uuid,
    attempts: usize,
    reports: Option<Vec<Report>>,
    exits: mpsc::UnboundedSender<Exit>,
}

impl ExitNotice {
    fn set(&mut self, reports: Vec<Report>) {
        self.reports = Some(reports);
    }
}

impl Drop for ExitNotice {
    fn drop(&mut self) {
        let reports = self.reports.take().unwrap_or_else(|| {
            let report = if std::thread::panicking() {
                let problem = "the redactor or a destructor panicked";
                Report::because(Outcome::Failed(None), "panic", problem)
            } else {
                // The call was stopped, or the application's runtime is shutting down.
                Report::of(Outcome::Released(Duration::ZERO))
            };
            vec![report.abandoning(); self.attempts]
        });
        let _ = self.exits.send((self.call_id, reports));
    }
}
