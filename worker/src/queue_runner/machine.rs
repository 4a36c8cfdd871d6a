//! Decides what a queue runner does. It does no I/O and reads no clock, so tests can simulate it.
//!
//! One sync is under way at a time. Whatever becomes ready meanwhile goes into the next, so
//! batches grow with the load.

mod deferred;
pub(super) mod messages;
mod prefetch;
mod ready_sets;
#[cfg(test)]
mod simulation;
mod slots;

use std::time::Duration;

use postrider_broker::Entry;
use tokio::time::Instant;
use uuid::Uuid;

use self::{
    deferred::Deferred,
    messages::{
        Answer, Arrival, Candidate, Claim, Command, Event, Orders, ReadySetStatus, Request, Status,
        StopReason, Unreported,
    },
    prefetch::Prefetch,
    ready_sets::ReadySets,
    slots::{Running, Slots},
};
use crate::quarantine::{Admission, Quarantine};

/// With more slots than this, PostgreSQL works on one batch while handlers work on another.
const MAX_CLAIMS: usize = 500;
/// Results and errors in one sync stay near this.
const MAX_REPORT_BYTES: usize = 16 << 20;
const BUSY_REPORT_PAUSE: Duration = Duration::from_millis(100);
/// Each sync costs a commit, however small it is. So under load a sync of fewer tasks than this
/// waits a moment for more: briefly for slots, which stand idle meanwhile, and longer for tickets.
const WORTHWHILE_BATCH: usize = 32;
const WAIT_FOR_SLOTS: Duration = Duration::from_millis(2);
const WAIT_FOR_TICKETS: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Working,
    Draining,
    Halted,
}

#[derive(Clone, Copy)]
enum SyncState {
    Idle,
    UnderWay,
    /// Just answered, so the next sync may wait to carry more.
    Answered {
        at: Instant,
        was_large: bool,
    },
}

pub(super) struct Machine {
    lease_id: Uuid,
    stage: Stage,
    is_paused: bool,
    sync: SyncState,
    prefetch: Prefetch,
    deferred: Deferred,
    ready_sets: ReadySets,
    slots: Slots,
    quarantine: Quarantine,
    reports: Vec<Unreported>,
    /// Reports that met a locked row, and when to repeat them.
    busy_reports: Option<(Instant, Vec<Unreported>)>,
    new_attempt_id: Box<dyn FnMut() -> Uuid + Send>,
    commands: Vec<Command>,
}

impl Machine {
    pub(super) fn new(
        slots: usize,
        prefetch: u16,
        quarantine: Quarantine,
        new_attempt_id: impl FnMut() -> Uuid + Send + 'static,
    ) -> Self {
        Self {
            lease_id: Uuid::nil(),
            stage: Stage::Working,
            is_paused: false,
            sync: SyncState::Idle,
            prefetch: Prefetch::new(prefetch),
            deferred: Deferred::default(),
            ready_sets: ReadySets::default(),
            slots: Slots::new(slots),
            quarantine,
            reports: Vec::new(),
            busy_reports: None,
            new_attempt_id: Box::new(new_attempt_id),
            commands: Vec::new(),
        }
    }

    /// Claims a task that does not exist, which opens a connection and plans the statements.
    pub(super) fn warm_up(&mut self, now: Instant) {
        let arrival = Arrival { received_at: now, queued_at: None };
        let claim = self.claim(Candidate { entry: Entry(Uuid::nil(), 0), arrival }, None);
        self.send(Request { lease_id: self.lease_id, claims: vec![claim], ..Request::default() });
    }

    /// Takes in an event. Call [`step`](Self::step) after one or more.
    pub(super) fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Ticket { tag, ticket } => self.prefetch.push(tag, ticket, now),
            Event::ConsumerLost => {
                self.prefetch.lose_consumer();
                self.commands
                    .retain(|command| !matches!(command, Command::Ack { .. } | Command::Return));
            }
            Event::Answer(request, answer) => self.apply_answer(request, answer, now),
            Event::HandlerEnded { attempt_id, report_bytes } => {
                self.slots.occupied -= 1;
                if self.end_attempt(attempt_id, now)
                    && let Some(bytes) = report_bytes
                {
                    self.reports.push(Unreported { attempt_id, bytes });
                }
            }
            Event::Orders(orders) => self.obey(&orders, now),
            Event::Resized { slots, prefetch } => {
                self.slots.total = slots;
                if self.prefetch.resize(prefetch) {
                    self.return_tickets();
                }
            }
            Event::Drain if self.stage == Stage::Halted => {}
            Event::Drain => self.stage = Stage::Draining,
            Event::Halt => {
                self.stage = Stage::Halted;
                self.stop_running(&self.slots.attempts(), StopReason::Shutdown, now);
            }
        }
    }

    /// Does all that is due, and says what the loop must do, in order.
    pub(super) fn step(&mut self, now: Instant) -> Vec<Command> {
        let overdue = self.slots.overdue(now);
        self.stop_running(&overdue, StopReason::Timeout, now);
        if let Some((_, reports)) = self.busy_reports.take_if(|(retry_at, _)| *retry_at <= now) {
            self.reports.extend(reports);
        }
        if self.batching_end(now).is_some_and(|end| end <= now) {
            self.sync = SyncState::Idle;
        }
        if matches!(self.sync, SyncState::Idle) {
            let request = self.next_request(now);
            if request.is_empty() {
                self.prefetch.acknowledge(&mut self.commands);
            } else {
                self.send(request);
            }
        }
        // Tickets that this worker cannot start soon belong with a worker that can.
        if self.starts_nothing() || self.prefetch.return_at().is_some_and(|moment| moment <= now) {
            self.return_tickets();
        }
        std::mem::take(&mut self.commands)
    }

    /// When [`step`](Self::step) has something to do, even if no event comes.
    pub(super) fn next_wake(&self, now: Instant) -> Option<Instant> {
        let mut wakes = vec![
            self.slots.next_deadline,
            self.prefetch.return_at(),
            self.batching_end(now),
            self.busy_reports.as_ref().map(|(retry_at, _)| *retry_at),
        ];
        if matches!(self.sync, SyncState::Idle) {
            let has_free_slot = self.slots.free() > 0;
            wakes.push(self.deferred.next_wake(has_free_slot, now));
            if has_free_slot && !self.starts_nothing() {
                wakes.push(self.ready_sets.ask_at);
            }
        }
        wakes.into_iter().flatten().min()
    }

    /// Whether a shutdown has left nothing to wait for.
    pub(super) fn is_finished(&self) -> bool {
        self.stage >= Stage::Draining
            && matches!(self.sync, SyncState::Idle)
            && !self.slots.has_attempts()
            && self.reports.is_empty()
            && self.busy_reports.is_none()
            && !self.deferred.has_hand_backs()
    }

    /// Whether more tasks wait than there are free slots.
    pub(super) fn is_behind(&self, now: Instant) -> bool {
        !self.starts_nothing() && (self.prefetch.is_behind() || self.ready_sets.is_due(now))
    }

    pub(super) fn busy_slots(&self) -> usize {
        self.slots.occupied
    }

    pub(super) fn waiting_tickets(&self) -> usize {
        self.prefetch.tickets()
    }

    fn starts_nothing(&self) -> bool {
        self.is_paused || self.stage >= Stage::Draining
    }

    fn obey(&mut self, orders: &Orders, now: Instant) {
        self.is_paused = orders.is_paused;
        if orders.has_ready_sets {
            self.ready_sets.notice(now);
        }
        if self.lease_id != orders.lease_id {
            self.lease_id = orders.lease_id;
            self.stop_running(&self.slots.attempts(), StopReason::LeaseRevoked, now);
        }
        self.stop_running(&orders.cancelled_attempts, StopReason::Cancelled, now);
    }

    /// Until when the next sync waits to carry more. It does not while slots are free and tickets
    /// are few.
    fn batching_end(&self, now: Instant) -> Option<Instant> {
        let SyncState::Answered { at, was_large } = self.sync else { return None };
        let free = self.slots.free();
        if self.prefetch.tickets() > 0 && free < WORTHWHILE_BATCH.min(self.slots.total / 2) {
            Some(at + WAIT_FOR_SLOTS)
        } else if was_large && !self.prefetch.has_enough_for(free.min(MAX_CLAIMS)) {
            Some(at + WAIT_FOR_TICKETS)
        } else {
            Some(now)
        }
    }

    fn next_request(&mut self, now: Instant) -> Request {
        let mut request = Request { lease_id: self.lease_id, ..Request::default() };
        let mut bytes = 0;
        let fits = |report: &&Unreported| {
            bytes += report.bytes;
            bytes <= MAX_REPORT_BYTES
        };
        let count = self.reports.iter().take_while(fits).count();
        request.reports = self.reports.drain(..count).collect();
        if self.starts_nothing() {
            self.deferred.hand_back_all();
        } else if self.reports.is_empty() {
            self.fill_slots(&mut request, now);
        }
        (request.handed_back, request.hand_back_delay) = self.deferred.take_hand_backs();
        request
    }

    fn fill_slots(&mut self, request: &mut Request, now: Instant) {
        let free = self.slots.free().min(MAX_CLAIMS);
        for (candidate, admission) in self.deferred.take(free, &self.quarantine, now) {
            request.claims.push(self.claim(candidate, admission));
        }
        if request.claims.len() < free {
            self.prefetch.ensure_consumer(&mut self.commands);
        }
        let for_tickets = self.ready_sets.slots_for_tickets(free, now);
        let wanted = for_tickets.saturating_sub(request.claims.len());
        for candidate in self.prefetch.take(wanted, &mut request.markers) {
            request.claims.push(self.claim(candidate, None));
        }
        if self.ready_sets.wants_slots(!request.claims.is_empty(), now) {
            request.spare_ids = (0..free).map(|_| (self.new_attempt_id)()).collect();
        }
    }

    fn claim(&mut self, candidate: Candidate, admission: Option<Admission>) -> Claim {
        Claim { attempt_id: (self.new_attempt_id)(), candidate, admission }
    }

    /// The sync goes before the starts of handlers, so that PostgreSQL works on it meanwhile. It
    /// stays behind any stop, which it may report.
    fn send(&mut self, request: Request) {
        self.sync = SyncState::UnderWay;
        let is_stop = |command: &Command| matches!(command, Command::Stop { .. });
        let index = self.commands.iter().rposition(is_stop).map_or(0, |last| last + 1);
        self.commands.insert(index, Command::Sync(request));
    }

    fn apply_answer(&mut self, request: Request, answer: Answer, now: Instant) {
        let was_large = request.claims.len() + request.reports.len() >= WORTHWHILE_BATCH;
        self.sync = SyncState::Answered { at: now, was_large };
        self.prefetch.acknowledge(&mut self.commands);
        let status_of = |attempt_id: &Uuid| answer.statuses.get(attempt_id).copied();
        for report in request.reports {
            if status_of(&report.attempt_id) == Some(Status::Busy) {
                let (_, busy) = self.busy_reports.get_or_insert((now + BUSY_REPORT_PAUSE, vec![]));
                busy.push(report);
            }
        }
        if let Some(status) = answer.ready_sets {
            self.ready_sets.update(status, now);
        } else if request.spare_ids.len() > request.claims.len() {
            // A worker that may not claim hears nothing. A renewal tells it of ready sets again.
            self.ready_sets.update(ReadySetStatus::Unused, now);
        }
        let lease_id = request.lease_id;
        for attempt_id in request.spare_ids {
            if let Some(Status::Claimed { timeout, needs_quarantine }) = status_of(&attempt_id) {
                let admission =
                    if needs_quarantine { self.quarantine.try_enter(now) } else { None };
                if needs_quarantine && admission.is_none() {
                    self.stop(attempt_id, StopReason::QuarantineTaken);
                } else {
                    self.start(attempt_id, lease_id, now + timeout, None, admission);
                }
            }
        }
        for Claim { attempt_id, candidate, admission } in request.claims {
            match status_of(&attempt_id) {
                Some(Status::Claimed { timeout, .. }) => {
                    let ticket = Some(candidate.arrival);
                    self.start(attempt_id, lease_id, now + timeout, ticket, admission);
                }
                Some(Status::NeedsQuarantine) => self.deferred.await_quarantine(candidate, now),
                Some(Status::Busy | Status::Lost) => self.deferred.retry_later(candidate, now),
                Some(Status::Paused) => {
                    self.is_paused = true;
                    self.deferred.hand_back([candidate.entry]);
                }
                Some(Status::Cancelled) | None => {}
            }
        }
    }

    fn start(
        &mut self,
        attempt_id: Uuid,
        claimed_under: Uuid,
        deadline: Instant,
        ticket: Option<Arrival>,
        admission: Option<Admission>,
    ) {
        if self.stage == Stage::Halted {
            self.stop(attempt_id, StopReason::Shutdown);
        } else if claimed_under != self.lease_id {
            self.stop(attempt_id, StopReason::LeaseRevoked);
        } else {
            let is_from_ready_set = ticket.is_none();
            let running = Running { deadline, is_from_ready_set, _quarantine: admission };
            self.slots.occupy(attempt_id, running);
            self.commands.push(Command::Start { attempt_id, ticket });
        }
    }

    /// Returns whether the attempt was running.
    fn end_attempt(&mut self, attempt_id: Uuid, now: Instant) -> bool {
        let Some(running) = self.slots.end(attempt_id) else { return false };
        if running.is_from_ready_set {
            self.ready_sets.hurry(now);
        }
        true
    }

    fn stop_running(&mut self, attempt_ids: &[Uuid], reason: StopReason, now: Instant) {
        for &attempt_id in attempt_ids {
            if self.end_attempt(attempt_id, now) {
                self.stop(attempt_id, reason);
            }
        }
    }

    fn stop(&mut self, attempt_id: Uuid, reason: StopReason) {
        self.commands.push(Command::Stop { attempt_id, reason });
        self.reports.push(Unreported { attempt_id, bytes: 0 });
    }

    fn return_tickets(&mut self) {
        let rest_of_bundle = self.prefetch.return_all(&mut self.commands);
        self.deferred.hand_back(rest_of_bundle);
    }
}
