//! Which calls hold a slot, and when each must end. A call is one run of a handler, for one attempt
//! or for a batch. It goes by the id of its first attempt.

use std::collections::HashMap;

use tokio::time::Instant;
use uuid::Uuid;

use crate::quarantine::Admission;

pub(super) struct Call {
    pub(super) attempt_ids: Vec<Uuid>,
    pub(super) started_at: Instant,
    pub(super) deadline: Instant,
    pub(super) is_from_ready_set: bool,
    pub(super) _quarantine: Option<Admission>,
}

pub(super) struct Slots {
    pub(super) total: usize,
    /// Also counts handlers that were told to stop but block their thread.
    pub(super) occupied: usize,
    /// Kept for the claims of the sync that is under way.
    pub(super) reserved: usize,
    running: HashMap<Uuid, Call>,
    /// No call is overdue before this.
    pub(super) next_deadline: Option<Instant>,
}

impl Slots {
    pub(super) fn new(total: usize) -> Self {
        Self { total, occupied: 0, reserved: 0, running: HashMap::new(), next_deadline: None }
    }

    pub(super) fn free(&self) -> usize {
        self.total.saturating_sub(self.occupied + self.reserved)
    }

    pub(super) fn occupy(&mut self, call: Call) {
        if self.next_deadline.is_none_or(|next| call.deadline < next) {
            self.next_deadline = Some(call.deadline);
        }
        self.running.insert(call.attempt_ids[0], call);
        self.occupied += 1;
    }

    /// Ends a call. Its slot stays occupied until its handler has exited.
    pub(super) fn end(&mut self, call_id: Uuid) -> Option<Call> {
        self.running.remove(&call_id)
    }

    /// The calls whose attempts all pass a test.
    pub(super) fn calls_of(&self, is_wanted: impl Fn(Uuid) -> bool) -> Vec<Uuid> {
        let calls = self.running.iter();
        let wanted = calls.filter(|(_, call)| call.attempt_ids.iter().copied().all(&is_wanted));
        wanted.map(|(call_id, _)| *call_id).collect()
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.running.is_empty()
    }

    /// The calls whose deadline has come. The caller ends them.
    pub(super) fn overdue(&mut self, now: Instant) -> Vec<Uuid> {
        if self.next_deadline.is_none_or(|deadline| now < deadline) {
            return Vec::new();
        }
        let deadlines = self.running.values().map(|call| call.deadline);
        self.next_deadline = deadlines.filter(|deadline| now < *deadline).min();
        let overdue = self.running.iter().filter(|(_, call)| call.deadline <= now);
        overdue.map(|(call_id, _)| *call_id).collect()
    }
}
