//! How the machine starts and stops handlers.

use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Machine,
    messages::{Command, Starter, StopReason, Unreported},
    slots::Call,
};
use crate::quarantine::Admission;

impl Machine {
    /// Starts what is ready while slots are free, and gives back what would wait too long.
    pub(super) fn serve_lineup(&mut self, now: Instant) {
        while !self.starts_nothing()
            && self.slots.free() > 0
            && let Some(call) = self.lineup.take_due(now)
        {
            let timeout = call.iter().map(|waiting| waiting.timeout).min().unwrap_or_default();
            self.start(call.iter().map(|waiting| waiting.starter).collect(), timeout, None, now);
        }
        let has_stalled = self.lineup.give_up_at().is_some_and(|moment| moment <= now);
        if has_stalled {
            self.pace.stall();
            self.return_tickets();
        }
        if has_stalled || self.starts_nothing() {
            for attempt_id in self.lineup.remove(|_| true) {
                self.stop(attempt_id, StopReason::Unstarted);
            }
        }
    }

    pub(super) fn start(
        &mut self,
        starters: Vec<Starter>,
        timeout: Duration,
        admission: Option<Admission>,
        now: Instant,
    ) {
        self.slots.occupy(Call {
            attempt_ids: starters.iter().map(|starter| starter.attempt_id).collect(),
            started_at: now,
            deadline: now + timeout,
            is_from_ready_set: starters.iter().any(|starter| starter.ticket.is_none()),
            _quarantine: admission,
        });
        self.commands.push(Command::Start(starters));
    }

    pub(super) fn note_exit(&mut self, call_id: Uuid, reports: Vec<Unreported>, now: Instant) {
        self.slots.occupied -= 1;
        if self.end_call(call_id, now).is_some() {
            self.reports.extend(reports);
        }
    }

    /// A batch goes on while any of its attempts is still wanted. The fence stops the others.
    pub(super) fn stop_attempts(
        &mut self,
        is_unwanted: impl Fn(Uuid) -> bool,
        reason: StopReason,
        now: Instant,
    ) {
        self.stop_calls(&self.slots.calls_of(&is_unwanted), reason, now);
        for attempt_id in self.lineup.remove(&is_unwanted) {
            self.stop(attempt_id, reason);
        }
    }

    pub(super) fn stop_calls(&mut self, call_ids: &[Uuid], reason: StopReason, now: Instant) {
        for &call_id in call_ids {
            let Some(call) = self.end_call(call_id, now) else { continue };
            self.commands.push(Command::Stop { attempt_id: call_id, reason });
            let unreported = |attempt_id| Unreported { attempt_id, bytes: 0 };
            self.reports.extend(call.attempt_ids.into_iter().map(unreported));
        }
    }

    /// Ends an attempt that has not started.
    pub(super) fn stop(&mut self, attempt_id: Uuid, reason: StopReason) {
        self.commands.push(Command::Stop { attempt_id, reason });
        self.reports.push(Unreported { attempt_id, bytes: 0 });
    }

    fn end_call(&mut self, call_id: Uuid, now: Instant) -> Option<Call> {
        let call = self.slots.end(call_id)?;
        self.pace.record(now - call.started_at, call.attempt_ids.len());
        if call.is_from_ready_set {
            self.ready_sets.hurry(now);
        }
        Some(call)
    }
}
