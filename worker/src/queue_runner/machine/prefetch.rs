//! The prefetch buffer: tickets that wait for a free slot, in the order of their queue.

use std::{collections::VecDeque, time::Duration, vec};

use chrono::{DateTime, Utc};
use postrider_broker::{Entry, Ticket};
use tokio::time::Instant;

use super::messages::{Arrival, Candidate, Command};

/// The longest that a ticket waits here. The reconciler's grace relies on it.
const MAX_WAIT: Duration = Duration::from_secs(1);

struct Waiting {
    tag: u64,
    arrival: Arrival,
    entries: vec::IntoIter<Entry>,
    marker: Option<i64>,
    is_begun: bool,
}

/// The state of one consumer. Tags start anew with the next.
#[derive(Default)]
struct Consumer {
    waiting: VecDeque<Waiting>,
    /// The last ticket whose entries have all gone into a sync.
    taken_through: u64,
    /// The last ticket whose sync has been answered.
    answered_through: u64,
    acked_through: u64,
}

pub(super) struct Prefetch {
    limit: u16,
    consumer: Option<Consumer>,
}

impl Prefetch {
    pub(super) fn new(limit: u16) -> Self {
        Self { limit, consumer: None }
    }

    pub(super) fn ensure_consumer(&mut self, commands: &mut Vec<Command>) {
        if self.consumer.is_none() {
            self.consumer = Some(Consumer::default());
            commands.push(Command::Consume { prefetch: self.limit });
        }
    }

    pub(super) fn lose_consumer(&mut self) {
        self.consumer = None;
    }

    /// Returns whether the new limit takes a new consumer, which small changes are not worth.
    pub(super) fn resize(&mut self, wanted: u16) -> bool {
        let is_far_off = wanted > self.limit + self.limit / 2 || wanted < self.limit / 2;
        if is_far_off {
            self.limit = wanted;
        }
        is_far_off
    }

    pub(super) fn push(&mut self, tag: u64, ticket: Ticket, now: Instant) {
        let Some(consumer) = &mut self.consumer else { return };
        let queued_at = ticket.at.and_then(DateTime::from_timestamp_micros);
        consumer.waiting.push_back(Waiting {
            tag,
            arrival: Arrival { received_at: now, queued_at },
            entries: ticket.tasks.into_iter(),
            marker: ticket.marker,
            is_begun: false,
        });
    }

    /// Takes up to `wanted` entries, and the markers that come before the first entry left.
    pub(super) fn take(
        &mut self,
        wanted: usize,
        markers: &mut Vec<DateTime<Utc>>,
    ) -> Vec<Candidate> {
        let mut taken = Vec::new();
        let Some(consumer) = &mut self.consumer else { return taken };
        while let Some(ticket) = consumer.waiting.front_mut() {
            let (room, arrival) = (wanted - taken.len(), ticket.arrival);
            let entries = ticket.entries.by_ref().take(room);
            taken.extend(entries.map(|entry| Candidate { entry, arrival }));
            ticket.is_begun |= room > 0;
            if ticket.entries.len() > 0 {
                break;
            }
            markers.extend(ticket.marker.and_then(DateTime::from_timestamp_micros));
            consumer.taken_through = ticket.tag;
            consumer.waiting.pop_front();
        }
        taken
    }

    /// Acks what has been taken. Call it only while no sync is under way.
    ///
    /// Each ack costs the broker a write, so none is sent while half the buffer is still full.
    pub(super) fn acknowledge(&mut self, commands: &mut Vec<Command>) {
        let is_half_full = self.is_half_full();
        let Some(consumer) = &mut self.consumer else { return };
        consumer.answered_through = consumer.taken_through;
        if !is_half_full && consumer.acked_through < consumer.answered_through {
            consumer.acked_through = consumer.answered_through;
            commands.push(Command::Ack { tag: consumer.acked_through });
        }
    }

    /// When the first ticket has waited too long.
    pub(super) fn return_at(&self) -> Option<Instant> {
        Some(self.consumer.as_ref()?.waiting.front()?.arrival.received_at + MAX_WAIT)
    }

    /// Returns whole tickets to the queue, and gives the caller the rest of a bundle that has been
    /// begun. If that bundle went back, every worker would work through its stale part again.
    pub(super) fn return_all(&mut self, commands: &mut Vec<Command>) -> Vec<Entry> {
        let Some(mut consumer) = self.consumer.take() else { return Vec::new() };
        let begun = consumer.waiting.pop_front().filter(|ticket| ticket.is_begun);
        let tag = begun.as_ref().map_or(consumer.answered_through, |ticket| ticket.tag);
        if consumer.acked_through < tag {
            commands.push(Command::Ack { tag });
        }
        commands.push(Command::Return);
        begun.map_or_else(Vec::new, |ticket| ticket.entries.collect())
    }

    pub(super) fn tickets(&self) -> usize {
        self.consumer.as_ref().map_or(0, |consumer| consumer.waiting.len())
    }

    /// Whether tickets wait, here or because they were returned.
    pub(super) fn is_behind(&self) -> bool {
        self.tickets() > 0 || self.consumer.is_none()
    }

    /// Whether about this many tasks wait, or the limit leaves little room for more.
    pub(super) fn has_enough_for(&self, tasks: usize) -> bool {
        let last = self.consumer.as_ref().and_then(|consumer| consumer.waiting.back());
        let bundle = last.map_or(0, |ticket| ticket.entries.len());
        self.is_half_full() || self.tickets() * bundle >= tasks
    }

    fn is_half_full(&self) -> bool {
        self.tickets() > usize::from(self.limit / 2)
    }
}
