//! Ticket entries that could not be claimed at once.
//!
//! Their tickets are acked, so that they hold up no others. If this process dies with such
//! entries, the reconciler sends them again.

use std::time::Duration;

use postrider_broker::Entry;
use tokio::time::Instant;

use super::{messages::Candidate, pace::PATIENCE};
use crate::quarantine::{Admission, Quarantine};

const CAPACITY: usize = 1000;
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// How long this worker keeps asking for a task whose row is locked.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(60);
/// How long an entry waits for the quarantine before it goes to another worker.
const QUARANTINE_WAIT: Duration = Duration::from_secs(1);
/// The delay of a task that this worker has given up on.
const POSTPONEMENT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Deferred {
    /// Entries whose row was locked, or that need a slot. Each comes with the time to ask again.
    retries: Vec<(Candidate, Instant)>,
    /// Each with the time to give up.
    awaiting_quarantine: Vec<(Candidate, Instant)>,
    to_hand_back: Vec<Entry>,
    to_postpone: Vec<Entry>,
}

impl Deferred {
    pub(super) fn retry_later(&mut self, candidate: Candidate, now: Instant) {
        let waited = now - candidate.arrival.received_at;
        let is_known = self.retries.iter().any(|(known, _)| known.entry == candidate.entry);
        if waited > MAX_LOCK_WAIT || self.retries.len() >= CAPACITY {
            self.to_postpone.push(candidate.entry);
        } else if !is_known {
            self.retries.push((candidate, now + (waited / 2).clamp(MIN_PAUSE, MAX_PAUSE)));
        }
    }

    pub(super) fn await_slot(&mut self, candidate: Candidate, now: Instant) {
        if self.retries.len() >= CAPACITY {
            self.to_hand_back.push(candidate.entry);
        } else {
            self.retries.push((candidate, now));
        }
    }

    /// Whether an entry waits for nothing but a free slot.
    pub(super) fn awaits_slot(&self, now: Instant) -> bool {
        !self.awaiting_quarantine.is_empty()
            || self.retries.iter().any(|(_, retry_at)| *retry_at <= now)
    }

    pub(super) fn await_quarantine(&mut self, candidate: Candidate, now: Instant) {
        if self.awaiting_quarantine.len() >= CAPACITY {
            self.to_postpone.push(candidate.entry);
        } else {
            self.awaiting_quarantine.push((candidate, now + QUARANTINE_WAIT));
        }
    }

    /// Takes up to `wanted` entries that are worth claiming now, and gives up on the overdue.
    pub(super) fn take(
        &mut self,
        wanted: usize,
        quarantine: &Quarantine,
        now: Instant,
    ) -> Vec<(Candidate, Option<Admission>)> {
        let mut taken = Vec::new();
        for (candidate, give_up_at) in std::mem::take(&mut self.awaiting_quarantine) {
            if taken.len() < wanted
                && let Some(admission) = quarantine.try_enter(now)
            {
                taken.push((candidate, Some(admission)));
            } else if give_up_at <= now {
                self.to_postpone.push(candidate.entry);
            } else {
                self.awaiting_quarantine.push((candidate, give_up_at));
            }
        }
        for (candidate, retry_at) in std::mem::take(&mut self.retries) {
            if retry_at <= now && taken.len() < wanted {
                taken.push((candidate, None));
            } else if retry_at + PATIENCE <= now {
                self.to_hand_back.push(candidate.entry);
            } else {
                self.retries.push((candidate, retry_at));
            }
        }
        taken
    }

    pub(super) fn next_wake(&self, has_free_slot: bool, now: Instant) -> Option<Instant> {
        let quarantine = match self.awaiting_quarantine.first() {
            // Another queue's task may leave the quarantine at any time.
            Some(_) if has_free_slot => Some(now + MIN_PAUSE),
            first => first.map(|(_, give_up_at)| *give_up_at),
        };
        let slot_wait = if has_free_slot { Duration::ZERO } else { PATIENCE };
        let retries = self.retries.iter().map(|(_, retry_at)| *retry_at + slot_wait);
        retries.chain(quarantine).chain(self.has_hand_backs().then_some(now)).min()
    }

    pub(super) fn hand_back(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.to_hand_back.extend(entries);
    }

    pub(super) fn hand_back_all(&mut self) {
        let all = self.retries.drain(..).chain(self.awaiting_quarantine.drain(..));
        self.to_hand_back.extend(all.map(|(candidate, _)| candidate.entry));
    }

    pub(super) fn has_hand_backs(&self) -> bool {
        !self.to_hand_back.is_empty() || !self.to_postpone.is_empty()
    }

    /// Entries for the next sync to hand back, and how long they must wait.
    pub(super) fn take_hand_backs(&mut self) -> (Vec<Entry>, Duration) {
        if self.to_hand_back.is_empty() {
            (std::mem::take(&mut self.to_postpone), POSTPONEMENT)
        } else {
            (std::mem::take(&mut self.to_hand_back), Duration::ZERO)
        }
    }
}
