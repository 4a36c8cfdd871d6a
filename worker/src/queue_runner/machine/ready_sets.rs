//! When to ask for tasks that wait in PostgreSQL. `ready_sets.sql` is the other half.

use tokio::time::Instant;

use super::messages::ReadySetStatus;

#[derive(Default)]
pub(super) struct ReadySets {
    pub(super) ask_at: Option<Instant>,
    /// Whether the next tickets are likely to be for tasks under a limit.
    is_in_use: bool,
    goes_first: bool,
    /// Whose turn it is for a slot that cannot be split.
    has_odd_slot: bool,
}

impl ReadySets {
    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.ask_at.is_some_and(|moment| moment <= now)
    }

    /// How many ticket entries to offer. Tasks under a limit get half of the free slots, so that
    /// neither they nor the others starve.
    pub(super) fn share_for_tickets(&mut self, free: usize, beyond: usize, now: Instant) -> usize {
        if !self.is_due(now) {
            return free + beyond;
        } else if self.goes_first {
            return 0;
        }
        self.has_odd_slot ^= free % 2 == 1;
        (free + usize::from(!self.has_odd_slot)) / 2 + beyond
    }

    /// Whether a sync should offer its free slots to ready sets.
    pub(super) fn wants_slots(&self, has_claims: bool, now: Instant) -> bool {
        self.is_due(now) || self.is_in_use && has_claims
    }

    pub(super) fn update(&mut self, status: ReadySetStatus, now: Instant) {
        self.is_in_use = !matches!(status, ReadySetStatus::Unused);
        self.goes_first = matches!(status, ReadySetStatus::HandedBack);
        self.ask_at = match status {
            ReadySetStatus::HandedBack => Some(now),
            ReadySetStatus::Waiting(pause) => Some(now + pause),
            ReadySetStatus::Emptied | ReadySetStatus::Unused => None,
        };
    }

    /// A renewal has seen a ready set, which another worker may have begun.
    pub(super) fn notice(&mut self, now: Instant) {
        self.ask_at.get_or_insert(now);
    }

    /// A task under a limit has ended, so its permit is free.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.ask_at = self.ask_at.map(|moment| moment.min(now));
    }
}
