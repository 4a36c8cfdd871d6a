//! When to ask for tasks that wait in PostgreSQL. `ready_sets/take.sql` is the other half.

use std::time::Duration;

use tokio::time::Instant;

use super::messages::ReadySetMode;

#[derive(Default)]
pub(super) struct ReadySets {
    pub(super) ask_at: Option<Instant>,
    mode: ReadySetMode,
    /// Whether the first of their tasks may not be claimed ahead.
    pub(super) needs_slot: bool,
    /// Whose turn it is for a slot that cannot be split.
    has_odd_slot: bool,
}

impl ReadySets {
    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.ask_at.is_some_and(|moment| moment <= now)
    }

    /// Tickets are then mostly wake-ups, and no sign of a backlog.
    pub(super) fn is_contested(&self) -> bool {
        self.mode == ReadySetMode::Contested
    }

    /// Whether a task waits that only a free slot can take.
    pub(super) fn awaits_slot(&self, now: Instant) -> bool {
        let is_limited = matches!(self.mode, ReadySetMode::Limited | ReadySetMode::Unused);
        self.is_due(now) && (self.needs_slot || is_limited)
    }

    /// How many ticket entries to offer. Tasks under a limit get half of the free slots, so that
    /// neither they nor the others starve.
    pub(super) fn share_for_tickets(&mut self, free: usize, beyond: usize, now: Instant) -> usize {
        if !self.is_due(now) || self.mode == ReadySetMode::Contested {
            return free + beyond;
        } else if self.mode == ReadySetMode::HandedBack {
            return 0;
        }
        self.has_odd_slot ^= free % 2 == 1;
        (free + usize::from(!self.has_odd_slot)) / 2 + beyond
    }

    /// Whether a sync should offer its room to ready sets.
    pub(super) fn wants_slots(&self, has_claims: bool, now: Instant) -> bool {
        self.is_due(now) || self.mode != ReadySetMode::Unused && has_claims
    }

    pub(super) fn update(&mut self, mode: ReadySetMode, pause: Option<Duration>, now: Instant) {
        self.mode = mode;
        self.ask_at = pause.map(|pause| now + pause);
    }

    /// A renewal has seen a ready set, which another worker may have begun.
    pub(super) fn notice(&mut self, now: Instant) {
        self.ask_at = Some(now);
    }

    /// A task from a ready set has ended, so its permits are free.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.ask_at = self.ask_at.map(|moment| moment.min(now));
    }
}
