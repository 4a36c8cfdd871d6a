//! Decides what a queue runner does. It does no I/O and reads no clock, so tests can simulate it.
//!
//! One sync is under way at a time. Whatever becomes ready meanwhile goes into the next, so
//! syncs grow with the load. Fast tasks are claimed ahead, so that slots do not wait for syncs.

mod answers;
mod calls;
mod deferred;
mod lineup;
pub(super) mod messages;
mod pace;
mod prefetch;
mod ready_sets;
#[cfg(test)]
mod simulation;
mod slots;

use std::{collections::HashSet, time::Duration};

use postrider_broker::Entry;
use tokio::time::Instant;
use uuid::Uuid;

use self::{
    deferred::Deferred,
    lineup::Lineup,
    messages::{
        Arrival, Candidate, Claim, Command, Event, Orders, Request, Room, StopReason, Unreported,
    },
    pace::{LOOK_AHEAD, Pace},
    prefetch::Prefetch,
    ready_sets::ReadySets,
    slots::Slots,
};
use crate::{
    Batching,
    quarantine::{Admission, Quarantine},
};

/// With more slots than this, PostgreSQL works on one sync while handlers work on another.
const MAX_CLAIMS: usize = 500;
/// Results and errors in one sync stay near this.
const MAX_REPORT_BYTES: usize = 16 << 20;

/// Each sync costs a commit, however small it is. So under load a sync of fewer tasks than this
/// waits a moment for more: briefly for slots, which stand idle meanwhile, and longer for tickets.
const WORTHWHILE_SYNC: usize = 32;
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

/// What a machine starts with.
pub(super) struct Setup {
    pub(super) slots: usize,
    pub(super) prefetch: u16,
    /// False if the user has set the prefetch.
    pub(super) may_widen_prefetch: bool,
    pub(super) batch_kinds: Vec<Batching>,
    pub(super) quarantine: Quarantine,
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
    lineup: Lineup,
    pace: Pace,
    /// The batch kind that the last sync with claims had.
    gathering: Option<usize>,
    quarantine: Quarantine,
    reports: Vec<Unreported>,
    /// Reports that met a locked row, and when to repeat them.
    busy_reports: Option<(Instant, Vec<Unreported>)>,
    new_attempt_id: Box<dyn FnMut() -> Uuid + Send>,
    commands: Vec<Command>,
}

impl Machine {
    pub(super) fn new(setup: Setup, new_attempt_id: impl FnMut() -> Uuid + Send + 'static) -> Self {
        Self {
            lease_id: Uuid::nil(),
            stage: Stage::Working,
            is_paused: false,
            sync: SyncState::Idle,
            prefetch: Prefetch::new(setup.prefetch, setup.may_widen_prefetch),
            deferred: Deferred::default(),
            ready_sets: ReadySets::default(),
            slots: Slots::new(setup.slots),
            lineup: Lineup::new(setup.batch_kinds.into_iter()),
            pace: Pace::default(),
            gathering: None,
            quarantine: setup.quarantine,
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
        let room = Room { slots: 1, ..Room::default() };
        self.send(Request {
            lease_id: self.lease_id,
            claims: vec![claim],
            room,
            ..Request::default()
        });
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
            Event::HandlerEnded { call_id, reports } => self.note_exit(call_id, reports, now),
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
                self.stop_calls(&self.slots.calls_of(|_| true), StopReason::Shutdown, now);
            }
        }
    }

    /// Does all that is due, and says what the loop must do, in order.
    pub(super) fn step(&mut self, now: Instant) -> Vec<Command> {
        let overdue = self.slots.overdue(now);
        self.stop_calls(&overdue, StopReason::Timeout, now);
        self.serve_lineup(now);
        if let Some((_, reports)) = self.busy_reports.take_if(|(retry_at, _)| *retry_at <= now) {
            self.reports.extend(reports);
        }
        if self.batching_end(now).is_some_and(|end| end <= now) {
            self.sync = SyncState::Idle;
        }
        if matches!(self.sync, SyncState::Idle) {
            self.widen_prefetch();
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
            if self.slots.free() > 0 { self.lineup.due_at() } else { self.lineup.give_up_at() },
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
            && !self.slots.has_calls()
            && self.lineup.len() == 0
            && self.reports.is_empty()
            && self.busy_reports.is_none()
            && !self.deferred.has_hand_backs()
    }

    /// Whether more tasks wait than there are free slots.
    pub(super) fn is_behind(&self, now: Instant) -> bool {
        !self.starts_nothing()
            && (self.prefetch.is_behind()
                || self.ready_sets.is_due(now)
                || self.lineup.due_at().is_some_and(|due_at| due_at <= now))
    }

    pub(super) fn tasks_per_second(&self) -> Option<f64> {
        self.pace.tasks_per_second(self.slots.total)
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
            self.stop_attempts(|_| true, StopReason::LeaseRevoked, now);
        }
        let cancelled: HashSet<_> = orders.cancelled_attempts.iter().copied().collect();
        self.stop_attempts(|id| cancelled.contains(&id), StopReason::Cancelled, now);
    }

    /// Until when the next sync waits to carry more. It does not while slots are free and tickets
    /// are few.
    fn batching_end(&self, now: Instant) -> Option<Instant> {
        let SyncState::Answered { at, was_large } = self.sync else { return None };
        let (free, ahead) = (self.slots.free(), self.pace.ahead(self.slots.total));
        let room = free + ahead.saturating_sub(self.lineup.len());
        if free == 0 && ahead > 0 && self.lineup.len() > ahead / 2 {
            Some(at + LOOK_AHEAD)
        } else if self.prefetch.tickets() > 0
            && !self.ready_sets.is_contested()
            && room < WORTHWHILE_SYNC.min(self.slots.total / 2)
        {
            Some(at + WAIT_FOR_SLOTS)
        } else if was_large && !self.prefetch.has_enough_for(room.min(MAX_CLAIMS)) {
            Some(at + WAIT_FOR_TICKETS)
        } else {
            Some(now)
        }
    }

    /// Small tickets and a narrow prefetch would starve fast handlers.
    fn widen_prefetch(&mut self) {
        let per_sync = (self.pace.ahead(self.slots.total) + self.pace.overshoot()).min(MAX_CLAIMS);
        if let Some(limit) = self.prefetch.wider_limit(4 * per_sync) {
            self.prefetch.acknowledge(&mut self.commands);
            self.return_tickets();
            self.prefetch.widen(limit);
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
        let (ahead, overshoot) = self.beyond_slots(free, now);
        let for_tickets = self.ready_sets.share_for_tickets(free, ahead + overshoot, now);
        let wanted = for_tickets.saturating_sub(request.claims.len());
        if wanted > 0 {
            self.prefetch.ensure_consumer(&mut self.commands);
        }
        for candidate in self.prefetch.take(wanted, &mut request.markers, now) {
            request.claims.push(self.claim(candidate, None));
        }
        if self.ready_sets.wants_slots(!request.claims.is_empty(), now) {
            request.spare_ids =
                (0..free + ahead + overshoot).map(|_| (self.new_attempt_id)()).collect();
        }
        let offered = request.claims.len().max(request.spare_ids.len());
        let max_bytes = self.lineup.spare_bytes() / offered.saturating_sub(free).max(1);
        request.room = Room { slots: free, ahead, max_bytes };
        self.slots.reserved = free.min(offered);
    }

    /// How many tasks to claim ahead, and how many more entries to offer that should take no slot.
    fn beyond_slots(&self, free: usize, now: Instant) -> (usize, usize) {
        // While the lineup keeps every slot busy, a task that may not wait in it would starve.
        if self.deferred.awaits_slot(now) {
            return (0, 0);
        }
        let places = self.lineup.spare_places().min(MAX_CLAIMS - free);
        let mut ahead = self.pace.ahead(self.slots.total).saturating_sub(self.lineup.len());
        if self.ready_sets.awaits_slot(now) {
            ahead = 0;
        }
        let useful = match self.gathering {
            Some(kind) => self.lineup.to_fill(kind, free).saturating_sub(free),
            None if free == 0 => 0,
            None => places,
        };
        let ahead = ahead.min(places);
        (ahead, self.pace.overshoot().min(useful).min(places - ahead))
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

    fn return_tickets(&mut self) {
        let rest_of_bundle = self.prefetch.return_all(&mut self.commands);
        self.deferred.hand_back(rest_of_bundle);
    }
}
