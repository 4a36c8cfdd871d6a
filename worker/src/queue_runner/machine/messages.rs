//! What goes into the state machine, and what comes out.

use std::{collections::HashMap, time::Duration};

use chrono::{DateTime, Utc};
use postrider_broker::{Entry, Ticket};
use tokio::time::Instant;
use uuid::Uuid;

use crate::quarantine::Admission;

/// Something that has happened outside the machine.
pub(crate) enum Event {
    /// The consumer has received a ticket. Tags rise with each one.
    Ticket { tag: u64, ticket: Ticket },
    /// The consumer has failed, and the broker has taken back whatever was not acked.
    ConsumerLost,
    /// PostgreSQL has answered a sync.
    Answer(Request, Answer),
    /// A handler's slot is free. There are no reports if the call was stopped before.
    HandlerEnded { call_id: Uuid, reports: Vec<Unreported> },
    /// The lease has been renewed.
    Orders(Orders),
    /// The queue's concurrency, and the least prefetch that suits it.
    Resized { slots: usize, prefetch: u16 },
    /// Start nothing new.
    Drain,
    /// Stop what is running, too.
    Halt,
}

/// What PostgreSQL said at the last renewal of the lease.
#[derive(Clone, Default)]
pub(crate) struct Orders {
    /// Changes when a lease is revoked.
    pub(crate) lease_id: Uuid,
    pub(crate) is_paused: bool,
    pub(crate) has_ready_sets: bool,
    pub(crate) cancelled_attempts: Vec<Uuid>,
}

/// Something that the loop around the machine must do.
pub(crate) enum Command {
    /// Send this until PostgreSQL answers.
    Sync(Request),
    /// Call a handler, for one claimed attempt or for a batch.
    Start(Vec<Starter>),
    /// Stop the call that this attempt leads, or do not start the attempt. A later sync reports it.
    Stop { attempt_id: Uuid, reason: StopReason },
    /// Start a consumer.
    Consume { prefetch: u16 },
    /// Ack this ticket and every earlier one.
    Ack { tag: u64 },
    /// Close the consumer, which returns its unacked tickets to the queue.
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StopReason {
    Timeout,
    Cancelled,
    Shutdown,
    LeaseRevoked,
    QuarantineTaken,
    /// It was claimed ahead, and this worker will not get to it soon.
    Unstarted,
}

/// A claimed attempt that is about to start.
#[derive(Clone, Copy)]
pub(crate) struct Starter {
    pub(crate) attempt_id: Uuid,
    /// A task from a ready set has none.
    pub(crate) ticket: Option<Arrival>,
}

/// When a ticket came.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) received_at: Instant,
    /// When it should have reached the queue, by the database's clock.
    pub(crate) queued_at: Option<DateTime<Utc>>,
}

/// A ticket's entry whose task has not been claimed.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub(crate) entry: Entry,
    pub(crate) arrival: Arrival,
}

pub(crate) struct Claim {
    /// Made beforehand, so that a repeated claim finds its own attempt.
    pub(crate) attempt_id: Uuid,
    pub(crate) candidate: Candidate,
    pub(crate) admission: Option<Admission>,
}

/// An attempt that has ended, and that PostgreSQL has yet to hear of.
#[derive(Clone, Copy)]
pub(crate) struct Unreported {
    pub(crate) attempt_id: Uuid,
    pub(crate) bytes: usize,
}

/// One sync.
#[derive(Default)]
pub(crate) struct Request {
    pub(crate) lease_id: Uuid,
    pub(crate) reports: Vec<Unreported>,
    pub(crate) claims: Vec<Claim>,
    /// Entries of acked tickets that this worker will not use, and how long they must wait.
    pub(crate) handed_back: Vec<Entry>,
    pub(crate) hand_back_delay: Duration,
    /// The stamps of the reconciler's markers that have come through the queue.
    pub(crate) markers: Vec<DateTime<Utc>>,
    /// Attempt ids for tasks that PostgreSQL takes from ready sets.
    pub(crate) spare_ids: Vec<Uuid>,
    pub(crate) room: Room,
}

/// What the worker has room for. The SQL type `_room` explains it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Room {
    pub(crate) slots: usize,
    pub(crate) ahead: usize,
    pub(crate) max_bytes: usize,
}

impl Request {
    pub(crate) fn is_empty(&self) -> bool {
        self.reports.is_empty()
            && self.claims.is_empty()
            && self.handed_back.is_empty()
            && self.markers.is_empty()
            && self.spare_ids.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct Answer {
    /// By attempt id. A report that was recorded has none, and neither has a stale entry's claim.
    pub(crate) statuses: HashMap<Uuid, Status>,
    /// With how soon to ask again, unless the ready sets are empty.
    pub(crate) ready_sets: Option<(ReadySetMode, Option<Duration>)>,
    /// Whether the first task of the ready sets may not be claimed ahead.
    pub(crate) next_needs_slot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Claimed(Granted),
    /// It may not be claimed ahead; ask again when a slot is free.
    NeedsSlot,
    /// Another transaction holds the row; ask again.
    Busy,
    /// Ask again with an admission for the quarantine.
    NeedsQuarantine,
    Paused,
    /// The rescuer was first: it ended the attempt, or revoked the lease.
    Lost,
    /// An operator was first, and cancelled the task.
    Cancelled,
}

/// What the machine must know of a claimed attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Granted {
    pub(crate) timeout: Duration,
    pub(crate) needs_quarantine: bool,
    /// Whether it has no slot of its own.
    pub(crate) is_ahead: bool,
    /// The index of its kind among the worker's batch kinds.
    pub(crate) batch_kind: Option<usize>,
    pub(crate) bytes: usize,
}

/// How the ready sets that this worker can serve stand to its tickets.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum ReadySetMode {
    #[default]
    Unused,
    /// Their tasks are under limits, and share the free slots with tickets.
    Limited,
    /// Their tasks were handed back. They are older than any ticket, and so go first.
    HandedBack,
    /// Tickets join them, and PostgreSQL chooses among all.
    Contested,
}
