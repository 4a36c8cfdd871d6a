//! The prefetch buffer: tickets that wait for a free slot, in the order of their queue.

use std::{collections::VecDeque, time::Duration, vec};

use chrono::{DateTime, Utc};
use postrider_broker::{Entry, MAX_PREFETCH, Ticket};
use tokio::time::Instant;

use super::{
    messages::{Arrival, Candidate, Command},
    pace::PATIENCE,
};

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
    /// Whether the limit has held the broker back.
    has_filled_up: bool,
    last_taken_at: Option<Instant>,
}

pub(super) struct Prefetch {
    /// The limit that suits the slots. Fast tasks may widen it for the life of one consumer.
    least: u16,
    limit: u16,
    may_widen: bool,
    /// The mean entries of recent tickets.
    ticket_size: f64,
    consumer: Option<Consumer>,
}

impl Prefetch {
    pub(super) fn new(limit: u16, may_widen: bool) -> Self {
        Self { least: limit, limit, may_widen, ticket_size: 1.0, consumer: None }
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
        let is_far_off = wanted > self.least + self.least / 2 || wanted < self.least / 2;
        if is_far_off {
            self.least = wanted;
        }
        is_far_off
    }

    /// A limit that holds this many entries, if the present one falls far short.
    pub(super) fn wider_limit(&self, entries: usize) -> Option<u16> {
        let tickets = (entries as f64 / self.ticket_size.max(1.0)).min(MAX_PREFETCH.into()) as u16;
        let is_too_narrow = self.consumer.as_ref()?.has_filled_up && tickets / 2 >= self.limit;
        (self.may_widen && is_too_narrow).then_some(tickets)
    }

    /// Sets the next consumer's limit.
    pub(super) fn widen(&mut self, limit: u16) {
        self.limit = limit;
    }

    pub(super) fn push(&mut self, tag: u64, ticket: Ticket, now: Instant) {
        let Some(consumer) = &mut self.consumer else { return };
        consumer.has_filled_up |= tag - consumer.acked_through >= self.limit.into();
        self.ticket_size += (ticket.tasks.len() as f64 - self.ticket_size) / 16.0;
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
        now: Instant,
    ) -> Vec<Candidate> {
        let mut taken = Vec::new();
        let Some(consumer) = &mut self.consumer else { return taken };
        if wanted > 0 {
            consumer.last_taken_at = Some(now);
        }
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

    /// When the first ticket has waited too long. Bundles go back sooner if none is being started,
    /// since they hold far more than the next few slots can take.
    pub(super) fn return_at(&self) -> Option<Instant> {
        let consumer = self.consumer.as_ref()?;
        let first = consumer.waiting.front()?;
        let received_at = first.arrival.received_at;
        let latest = received_at + MAX_WAIT;
        if first.entries.len() <= 1 && self.limit == self.least {
            return Some(latest);
        }
        let stalled_since = consumer.last_taken_at.unwrap_or(received_at).max(received_at);
        Some(latest.min(stalled_since + PATIENCE))
    }

    /// Returns whole tickets to the queue, and gives the caller the rest of a bundle that has been
    /// begun. If that bundle went back, every worker would work through its stale part again.
    pub(super) fn return_all(&mut self, commands: &mut Vec<Command>) -> Vec<Entry> {
        self.limit = self.least;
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
