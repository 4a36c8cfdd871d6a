//! Runs the machine against a model of the broker, the database and the handlers.
//!
//! The model has no reconciler and no rescuer, so a task that the machine drops stays dropped.

mod cases;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use fastrand::Rng;
use postrider_broker::{Entry, Ticket};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Machine, Setup, messages::*};
use crate::{Batching, quarantine::Quarantine};

const TASKS: u128 = 200;
const BATCH_SIZE: usize = 7;
const TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// With its dispatch number.
    Pending(i64),
    /// With its attempt id.
    Running(Uuid),
    Finished,
}

#[derive(Default)]
struct Consumer {
    prefetch: usize,
    last_tag: u64,
    unacked: BTreeMap<u64, Vec<Entry>>,
}

struct World {
    random: Rng,
    now: Instant,
    machine: Machine,
    slots: usize,
    orders: Orders,
    tasks: BTreeMap<Uuid, State>,
    queue: VecDeque<Vec<Entry>>,
    consumer: Option<Consumer>,
    /// Each with the time of its answer, or of its exit.
    sync: Option<(Instant, Request)>,
    handlers: BTreeMap<Uuid, Instant>,
    /// The attempts of each call.
    calls: BTreeMap<Uuid, Vec<Uuid>>,
    /// Attempts that were given back without a start.
    unstarted: BTreeSet<Uuid>,
    /// The longest that the next handler runs, in milliseconds.
    run_time: fn(&mut Rng) -> u64,
    has_batches: bool,
    payload_bytes: usize,
    syncs: usize,
}

/// Every tenth task was lost twice before.
fn needs_quarantine(task: Uuid) -> bool {
    task.as_u128().is_multiple_of(10)
}

/// Every seventh is on its last attempt.
fn needs_slot(task: Uuid) -> bool {
    task.as_u128().is_multiple_of(7) || needs_quarantine(task)
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (slots, prefetch) = (random.usize(1..=40), random.u16(1..=80));
        let entries: Vec<_> = (1..=TASKS).map(|id| Entry(Uuid::from_u128(id), 1)).collect();
        let setup = Setup {
            slots,
            prefetch,
            may_widen_prefetch: random.bool(),
            batch_kinds: vec![Batching::up_to(BATCH_SIZE)],
            quarantine: Quarantine::default(),
        };
        let mut last_id = TASKS;
        let new_id = move || {
            last_id += 1;
            Uuid::from_u128(last_id)
        };
        Self {
            now: Instant::now(),
            machine: Machine::new(setup, new_id),
            slots,
            orders: Orders::default(),
            tasks: entries.iter().map(|entry| (entry.0, State::Pending(1))).collect(),
            queue: entries.chunks(random.usize(1..=12)).map(<[Entry]>::to_vec).collect(),
            consumer: None,
            sync: None,
            handlers: BTreeMap::new(),
            calls: BTreeMap::new(),
            unstarted: BTreeSet::new(),
            run_time: match seed % 3 {
                0 => |random| if random.u8(..20) == 0 { 3000 } else { 30 },
                _ => |random| if random.u8(..100) == 0 { 3000 } else { 2 },
            },
            has_batches: seed % 4 < 2,
            payload_bytes: 100,
            syncs: 0,

            random,
        }
    }

    fn tell(&mut self, event: Event) {
        self.machine.handle(event, self.now);
    }

    fn after_up_to(&mut self, millis: u64) -> Instant {
        self.now + Duration::from_millis(self.random.u64(1..=millis))
    }

    fn execute(&mut self, command: Command) {
        match command {
            Command::Sync(request) => {
                assert!(self.sync.is_none(), "two syncs are under way");
                self.syncs += 1;
                self.sync = Some((self.after_up_to(20), request));
            }
            Command::Start(starters) => {
                let attempts: Vec<_> = starters.iter().map(|starter| starter.attempt_id).collect();
                assert!(attempts.len() <= BATCH_SIZE);
                for attempt_id in &attempts {
                    let task = self.tasks.iter().find(|(_, s)| **s == State::Running(*attempt_id));
                    assert!(self.is_batched(*task.unwrap().0) || attempts.len() == 1);
                }
                let attempt_id = attempts[0];
                self.calls.insert(attempt_id, attempts);
                let longest = (self.run_time)(&mut self.random);
                let exit_at = self.after_up_to(longest);
                assert!(self.handlers.insert(attempt_id, exit_at).is_none(), "started twice");
                assert!(self.handlers.len() <= self.slots, "more handlers than slots");
            }
            Command::Stop { attempt_id, reason: StopReason::Unstarted } => {
                assert!(!self.calls.values().flatten().any(|started| *started == attempt_id));
                self.unstarted.insert(attempt_id);
            }
            Command::Stop { attempt_id, .. } => {
                // A stopped handler may block its thread for a while.
                let exit_at = self.after_up_to(200);
                self.handlers.entry(attempt_id).and_modify(|at| *at = exit_at.min(*at));
            }
            Command::Consume { prefetch } => {
                assert!(self.consumer.is_none(), "two consumers");
                self.consumer = Some(Consumer { prefetch: prefetch.into(), ..Consumer::default() });
            }
            Command::Ack { tag } => {
                let unacked = &mut self.consumer.as_mut().unwrap().unacked;
                assert!(unacked.contains_key(&tag), "acked twice, or never delivered");
                unacked.retain(|later, _| *later > tag);
            }
            Command::Return => self.close_consumer(),
        }
    }

    fn is_batched(&self, task: Uuid) -> bool {
        self.has_batches && task.as_u128() % 50 > 20 && !needs_quarantine(task)
    }

    /// Attempts that are claimed, and that the machine has neither started nor given back.
    fn ahead(&self) -> usize {
        let is_waiting = |id| {
            !self.unstarted.contains(id)
                && !self.calls.values().flatten().any(|started| started == id)
        };
        self.tasks
            .values()
            .filter(|state| matches!(state, State::Running(id) if is_waiting(id)))
            .count()
    }

    fn close_consumer(&mut self) {
        for entries in self.consumer.take().unwrap().unacked.into_values().rev() {
            self.queue.push_front(entries);
        }
    }

    fn answer(&mut self, request: &Request) -> Answer {
        let mut answer = Answer::default();
        for Unreported { attempt_id, .. } in &request.reports {
            let task = self.tasks.iter_mut().find(|(_, s)| **s == State::Running(*attempt_id));
            let (&task, state) = task.expect("reported twice");
            if self.random.u8(..10) == 0 {
                answer.statuses.insert(*attempt_id, Status::Busy);
            } else if self.unstarted.contains(attempt_id) {
                let dispatch = attempt_id.as_u128() as i64 * 1000;
                *state = State::Pending(dispatch);
                self.queue.push_back(vec![Entry(task, dispatch)]);
            } else {
                *state = State::Finished;
            }
        }
        let Room { slots, ahead, max_bytes } = request.room;
        for (index, Claim { attempt_id, candidate, admission }) in request.claims.iter().enumerate()
        {
            let Entry(task, dispatch) = candidate.entry;
            let is_batched = self.is_batched(task);
            let may_wait = (is_batched || index < slots + ahead && !needs_slot(task))
                && self.payload_bytes <= max_bytes;
            let status = if self.tasks.get(&task) != Some(&State::Pending(dispatch)) {
                continue;
            } else if self.orders.is_paused {
                Status::Paused
            } else if self.random.u8(..10) == 0 {
                Status::Busy
            } else if index >= slots && !may_wait {
                Status::NeedsSlot
            } else if needs_quarantine(task) && admission.is_none() {
                Status::NeedsQuarantine
            } else {
                self.tasks.insert(task, State::Running(*attempt_id));
                Status::Claimed(Granted {
                    timeout: TIMEOUT,
                    needs_quarantine: needs_quarantine(task),
                    is_ahead: index >= slots || is_batched,
                    batch_kind: is_batched.then_some(0),
                    bytes: self.payload_bytes,
                })
            };
            answer.statuses.insert(*attempt_id, status);
        }
        for &Entry(task, dispatch) in &request.handed_back {
            if self.tasks.get(&task) == Some(&State::Pending(dispatch)) {
                self.tasks.insert(task, State::Pending(dispatch + 1));
                self.queue.push_back(vec![Entry(task, dispatch + 1)]);
            }
        }
        answer
    }

    /// Gives the machine all events that are due, and returns whether there was one.
    fn deliver(&mut self) -> bool {
        let (now, mut events) = (self.now, Vec::new());
        if let Some((_, request)) = self.sync.take_if(|(answer_at, _)| *answer_at <= now) {
            let answer = self.answer(&request);
            events.push(Event::Answer(request, answer));
        }
        for (call_id, _) in self.handlers.extract_if(.., |_, exit_at| *exit_at <= now) {
            let report = |&attempt_id| Unreported { attempt_id, bytes: 1 << 16 };
            let reports = self.calls[&call_id].iter().map(report).collect();
            events.push(Event::HandlerEnded { call_id, reports });
        }
        while let Some(consumer) = &mut self.consumer
            && consumer.unacked.len() < consumer.prefetch
            && let Some(entries) = self.queue.pop_front()
        {
            consumer.last_tag += 1;
            consumer.unacked.insert(consumer.last_tag, entries.clone());
            events.push(Event::Ticket { tag: consumer.last_tag, ticket: Ticket::new(entries, 0) });
        }
        let has_events = !events.is_empty();
        events.into_iter().for_each(|event| self.tell(event));
        has_events
    }

    /// Steps the machine, and moves the clock to whatever happens next.
    fn advance(&mut self) {
        for command in self.machine.step(self.now) {
            self.execute(command);
        }
        if !self.deliver() {
            let answer_at = self.sync.as_ref().map(|(answer_at, _)| *answer_at);
            let moments = self.handlers.values().copied().chain(answer_at);
            let next = moments.chain(self.machine.next_wake(self.now)).min();
            self.now = self.now.max(next.unwrap_or(self.now));
            self.deliver();
        }
    }

    fn disturb(&mut self) {
        match self.random.u8(..40) {
            0 if self.consumer.is_some() => {
                self.close_consumer();
                self.tell(Event::ConsumerLost);
            }
            1 => {
                let prefetch = self.random.u16(1..=80);
                self.tell(Event::Resized { slots: self.slots, prefetch });
            }
            2 => self.orders.is_paused = true,
            3..=6 => self.orders.is_paused = false,
            7 => self.orders.cancelled_attempts = self.handlers.keys().take(2).copied().collect(),
            8 => self.orders.lease_id = Uuid::from_u128(self.random.u128(..)),
            9..=19 => self.tell(Event::Orders(self.orders.clone())),
            _ => {}
        }
    }

    fn is_done(&self) -> bool {
        self.tasks.values().all(|state| *state == State::Finished)
    }

    fn run_disturbed(&mut self) {
        for _ in 0..self.random.u32(..300) {
            self.advance();
            self.disturb();
        }
    }

    /// Fails if the machine stalls or spins instead.
    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        for _ in 0..20_000 {
            self.advance();
            if is_done(self) {
                return;
            }
        }
        panic!("it never ended: {:?}", self.tasks);
    }
}
