//! Attempts that are claimed and have not started: they wait for a slot, or for their batch.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;
use uuid::Uuid;

use super::{messages::Starter, pace::PATIENCE};
use crate::Batching;

/// The most payload that waits here.
const MAX_BYTES: usize = 16 << 20;

pub(super) struct Waiting {
    pub(super) starter: Starter,
    pub(super) timeout: Duration,
    pub(super) bytes: usize,
    pub(super) since: Instant,
}

/// The attempts of one batch kind, or of all other kinds.
struct Row {
    batching: Batching,
    waiting: VecDeque<Waiting>,
}

impl Row {
    /// When its first call became, or becomes, ready to start.
    fn due_at(&self, is_out_of_bytes: bool) -> Option<Instant> {
        let first = self.waiting.front()?;
        let filled_at = self.waiting.get(self.batching.size - 1).map(|last| last.since);
        let last_fits_at = self.waiting.back().filter(|_| is_out_of_bytes).map(|last| last.since);
        [Some(first.since + self.batching.wait), filled_at, last_fits_at]
            .into_iter()
            .flatten()
            .min()
    }
}

pub(super) struct Lineup {
    /// One for each batch kind, and a last one for the other kinds.
    rows: Vec<Row>,
    bytes: usize,
    /// The largest payload of the last sync that claimed any.
    pub(super) largest_payload: usize,
}

impl Lineup {
    pub(super) fn new(batch_kinds: impl Iterator<Item = Batching>) -> Self {
        let rows = batch_kinds.chain([Batching::up_to(1)]);
        let rows = rows.map(|batching| Row { batching, waiting: VecDeque::new() });
        Self { rows: rows.collect(), bytes: 0, largest_payload: 0 }
    }

    pub(super) fn push(&mut self, batch_kind: Option<usize>, waiting: Waiting) {
        let index = batch_kind.unwrap_or(self.rows.len() - 1);
        self.bytes += waiting.bytes;
        self.rows[index].waiting.push_back(waiting);
    }

    pub(super) fn len(&self) -> usize {
        self.rows.iter().map(|row| row.waiting.len()).sum()
    }

    pub(super) fn spare_bytes(&self) -> usize {
        MAX_BYTES.saturating_sub(self.bytes)
    }

    /// How many more fit, if they are up to twice as large as the last ones.
    pub(super) fn spare_places(&self) -> usize {
        self.spare_bytes() / (2 * self.largest_payload).max(1)
    }

    /// How many more tasks would fill a batch for each free slot, if one is being gathered.
    pub(super) fn to_fill(&self, batch_kind: usize, free_slots: usize) -> usize {
        let row = &self.rows[batch_kind];
        (row.batching.size * free_slots).saturating_sub(row.waiting.len())
    }

    /// When the next call became, or becomes, ready to start.
    pub(super) fn due_at(&self) -> Option<Instant> {
        self.next_row().map(|(due_at, _)| due_at)
    }

    /// When that call has waited too long for a slot.
    pub(super) fn give_up_at(&self) -> Option<Instant> {
        Some(self.due_at()? + PATIENCE)
    }

    /// The attempts of the call that has been ready for longest.
    pub(super) fn take_due(&mut self, now: Instant) -> Option<Vec<Waiting>> {
        let (_, index) = self.next_row().filter(|(due_at, _)| *due_at <= now)?;
        let Row { batching, waiting } = &mut self.rows[index];
        let call: Vec<_> = waiting.drain(..batching.size.min(waiting.len())).collect();
        self.bytes -= call.iter().map(|waiting| waiting.bytes).sum::<usize>();
        Some(call)
    }

    pub(super) fn remove(&mut self, is_removed: impl Fn(Uuid) -> bool) -> Vec<Uuid> {
        let mut removed = Vec::new();
        for row in &mut self.rows {
            row.waiting.retain(|Waiting { starter, bytes, .. }| {
                if !is_removed(starter.attempt_id) {
                    return true;
                }
                self.bytes -= bytes;
                removed.push(starter.attempt_id);
                false
            });
        }
        removed
    }

    fn next_row(&self) -> Option<(Instant, usize)> {
        let is_out_of_bytes = self.spare_places() == 0;
        let due = |(index, row): (usize, &Row)| Some((row.due_at(is_out_of_bytes)?, index));
        self.rows.iter().enumerate().filter_map(due).min()
    }
}
