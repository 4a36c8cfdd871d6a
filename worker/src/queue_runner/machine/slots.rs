//! Which attempts hold a slot, and when each must end.

use std::collections::HashMap;

use tokio::time::Instant;
use uuid::Uuid;

use crate::quarantine::Admission;

pub(super) struct Running {
    pub(super) deadline: Instant,
    pub(super) is_from_ready_set: bool,
    pub(super) _quarantine: Option<Admission>,
}

pub(super) struct Slots {
    pub(super) total: usize,
    /// Also counts handlers that were told to stop but block their thread.
    pub(super) occupied: usize,
    running: HashMap<Uuid, Running>,
    /// No attempt is overdue before this.
    pub(super) next_deadline: Option<Instant>,
}

impl Slots {
    pub(super) fn new(total: usize) -> Self {
        Self { total, occupied: 0, running: HashMap::new(), next_deadline: None }
    }

    pub(super) fn free(&self) -> usize {
        self.total.saturating_sub(self.occupied)
    }

    pub(super) fn occupy(&mut self, attempt_id: Uuid, running: Running) {
        if self.next_deadline.is_none_or(|next| running.deadline < next) {
            self.next_deadline = Some(running.deadline);
        }
        self.running.insert(attempt_id, running);
        self.occupied += 1;
    }

    /// Ends an attempt. Its slot stays occupied until its handler has exited.
    pub(super) fn end(&mut self, attempt_id: Uuid) -> Option<Running> {
        self.running.remove(&attempt_id)
    }

    pub(super) fn attempts(&self) -> Vec<Uuid> {
        self.running.keys().copied().collect()
    }

    pub(super) fn has_attempts(&self) -> bool {
        !self.running.is_empty()
    }

    /// The attempts whose deadline has come. The caller ends them.
    pub(super) fn overdue(&mut self, now: Instant) -> Vec<Uuid> {
        if self.next_deadline.is_none_or(|deadline| now < deadline) {
            return Vec::new();
        }
        let deadlines = self.running.values().map(|running| running.deadline);
        self.next_deadline = deadlines.filter(|deadline| now < *deadline).min();
        let overdue = self.running.iter().filter(|(_, running)| running.deadline <= now);
        overdue.map(|(attempt_id, _)| *attempt_id).collect()
    }
}
