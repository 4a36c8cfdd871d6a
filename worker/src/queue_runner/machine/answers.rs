//! What the machine does with PostgreSQL's answer to a sync.

use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Machine, Stage, SyncState, WORTHWHILE_SYNC,
    lineup::Waiting,
    messages::{Answer, Claim, Granted, ReadySetMode, Request, Starter, Status, StopReason},
};
use crate::quarantine::Admission;

const BUSY_REPORT_PAUSE: Duration = Duration::from_millis(100);

impl Machine {
    pub(super) fn apply_answer(&mut self, request: Request, answer: Answer, now: Instant) {
        let was_large = request.claims.len() + request.reports.len() >= WORTHWHILE_SYNC;
        self.sync = SyncState::Answered { at: now, was_large };
        self.slots.reserved = 0;
        self.prefetch.acknowledge(&mut self.commands);
        self.learn_from(&answer);
        let status_of = |attempt_id: &Uuid| answer.statuses.get(attempt_id).copied();
        for report in request.reports {
            if status_of(&report.attempt_id) == Some(Status::Busy) {
                let (_, busy) = self.busy_reports.get_or_insert((now + BUSY_REPORT_PAUSE, vec![]));
                busy.push(report);
            }
        }
        if let Some((mode, pause)) = answer.ready_sets {
            self.ready_sets.update(mode, pause, now);
            self.ready_sets.needs_slot = answer.next_needs_slot;
        } else if !request.spare_ids.is_empty() {
            // A worker that may not claim hears nothing. A renewal tells it of ready sets again.
            self.ready_sets.update(ReadySetMode::Unused, None, now);
        }
        for attempt_id in request.spare_ids {
            let Some(Status::Claimed(granted)) = status_of(&attempt_id) else { continue };
            let admission =
                if granted.needs_quarantine { self.quarantine.try_enter(now) } else { None };
            if granted.needs_quarantine && admission.is_none() {
                self.stop(attempt_id, StopReason::QuarantineTaken);
            } else {
                let starter = Starter { attempt_id, ticket: None };
                self.accept(starter, request.lease_id, granted, admission, now);
            }
        }
        for Claim { attempt_id, candidate, admission } in request.claims {
            match status_of(&attempt_id) {
                Some(Status::Claimed(granted)) => {
                    let starter = Starter { attempt_id, ticket: Some(candidate.arrival) };
                    self.accept(starter, request.lease_id, granted, admission, now);
                }
                Some(Status::NeedsSlot) => {
                    self.pace.note_entry(false);
                    self.deferred.await_slot(candidate, now);
                }
                Some(Status::NeedsQuarantine) => self.deferred.await_quarantine(candidate, now),
                Some(Status::Busy | Status::Lost) => self.deferred.retry_later(candidate, now),
                Some(Status::Paused) => {
                    self.is_paused = true;
                    self.deferred.hand_back([candidate.entry]);
                }
                Some(Status::Cancelled) | None => self.pace.note_entry(true),
            }
        }
    }

    /// The next claims are likely to be like these.
    fn learn_from(&mut self, answer: &Answer) {
        let granted = answer.statuses.values().filter_map(|status| match status {
            Status::Claimed(granted) => Some(granted),
            _ => None,
        });
        if let Some(largest) = granted.clone().map(|granted| granted.bytes).max() {
            self.lineup.largest_payload = largest;
            self.gathering = granted.filter_map(|granted| granted.batch_kind).min();
        }
    }

    fn accept(
        &mut self,
        starter: Starter,
        claimed_under: Uuid,
        granted: Granted,
        admission: Option<Admission>,
        now: Instant,
    ) {
        let Granted { timeout, is_ahead, batch_kind, bytes, .. } = granted;
        self.pace.note_entry(is_ahead && batch_kind.is_some());
        if claimed_under != self.lease_id {
            self.stop(starter.attempt_id, StopReason::LeaseRevoked);
        } else if is_ahead {
            self.lineup.push(batch_kind, Waiting { starter, timeout, bytes, since: now });
        } else if self.stage == Stage::Halted {
            self.stop(starter.attempt_id, StopReason::Shutdown);
        } else {
            self.start(vec![starter], timeout, admission, now);
        }
    }
}
