//! One task between a relay, a broker and some workers, under a bounded number of faults.
//!
//! Steps come in any order, so tickets are reordered, and a worker is frozen for as long as it takes
//! no step. Neither counts as a fault.

use std::collections::BTreeSet;

use stateright::{Model, Property};

use crate::database::{AttemptId, Call, Database, Dispatch, Safeguard, Task};

pub const AT_MOST_ONCE: &str = "the effect commits at most once";
pub const EFFECT_MEANS_SUCCESS: &str =
    "the effect has committed if and only if the task has succeeded";
pub const TICKET_USED_ONCE: &str = "a dispatch starts at most one attempt";
pub const ENDS: &str = "an unfinished task always has a step to take";

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub workers: usize,
    pub faults: u8,
    pub max_attempts: u8,
    pub without: Option<Safeguard>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Worker {
    Idle,
    /// It has an unacknowledged ticket.
    Holding(Dispatch),
    Handling(AttemptId),
    Reporting {
        attempt: AttemptId,
        has_succeeded: bool,
    },
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct State {
    pub database: Database,
    /// Sorted, since neither tickets nor workers have an order that matters.
    tickets: Vec<Dispatch>,
    workers: Vec<Worker>,
    faults_left: u8,
    effects: u8,
    used_tickets: BTreeSet<Dispatch>,
    has_reused_ticket: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Publish(Dispatch),
    Deliver(Dispatch),
    Claim(Dispatch),
    Commit(AttemptId),
    Fail(AttemptId),
    Report {
        attempt: AttemptId,
        has_succeeded: bool,
    },
    /// The lease of a worker that has crashed runs out.
    Expire,
    Rescue,
    Reconcile,
    /// It may come at any time, but nothing may depend on it.
    Cancel,
    Fault(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    LoseTicket(Dispatch),
    /// As when an acknowledgement or a relay's commit is lost.
    DoubleTicket(Dispatch),
    Crash(Worker),
    /// A worker loses its lease, and goes on later as if nothing had happened.
    Freeze,
    /// A commit takes effect, but its worker never hears so, and reports a failure.
    LoseCommitAnswer(AttemptId),
    /// Markers overtake a ticket that is still on its way.
    ReconcileEarly,
}

impl Step {
    /// What it asks of PostgreSQL.
    pub fn call(self) -> Option<Call> {
        Some(match self {
            Self::Publish(ticket) => Call::Ship(ticket),
            Self::Claim(ticket) => Call::Claim(ticket),
            Self::Commit(attempt) | Self::Fault(Fault::LoseCommitAnswer(attempt)) => {
                Call::Commit(attempt)
            }
            Self::Report { attempt, has_succeeded } => Call::Report { attempt, has_succeeded },
            Self::Expire | Self::Fault(Fault::Freeze) => Call::Revoke,
            Self::Rescue => Call::Rescue,
            Self::Reconcile | Self::Fault(Fault::ReconcileEarly) => Call::Reconcile,
            Self::Cancel => Call::Cancel,
            Self::Deliver(_) | Self::Fail(_) | Self::Fault(_) => return None,
        })
    }
}

impl State {
    fn is_on_its_way(&self, ticket: Dispatch) -> bool {
        self.tickets.contains(&ticket) || self.workers.contains(&Worker::Holding(ticket))
    }

    fn has_worker(&self, wanted: AttemptId) -> bool {
        self.workers.iter().any(|worker| matches!(worker, Worker::Handling(attempt) | Worker::Reporting { attempt, .. } if *attempt == wanted))
    }

    fn take_ticket(&mut self, ticket: Dispatch) -> Option<()> {
        self.tickets.remove(self.tickets.iter().position(|other| *other == ticket)?);
        Some(())
    }

    fn turn(&mut self, from: Worker, to: Worker) -> Option<()> {
        *self.workers.iter_mut().find(|worker| **worker == from)? = to;
        Some(())
    }
}

impl Delivery {
    /// The steps that a system at work takes sooner or later.
    fn duties(&self, state: &State) -> Vec<Step> {
        let mut steps: Vec<_> = state.database.outbox.iter().copied().map(Step::Publish).collect();
        for worker in &state.workers {
            match *worker {
                Worker::Idle => steps.extend(state.tickets.iter().copied().map(Step::Deliver)),
                Worker::Holding(ticket) => steps.push(Step::Claim(ticket)),
                Worker::Handling(attempt) => {
                    steps.extend([Step::Commit(attempt), Step::Fail(attempt)])
                }
                Worker::Reporting { attempt, has_succeeded } => {
                    steps.push(Step::Report { attempt, has_succeeded })
                }
            }
        }
        match state.database.holder() {
            Some((attempt, true)) if !state.has_worker(attempt) => steps.push(Step::Expire),
            Some((_, false)) if self.without != Some(Safeguard::Rescuer) => {
                steps.push(Step::Rescue)
            }
            _ => {}
        }
        let shipments = &state.database.shipments;
        let are_overtaken =
            !shipments.is_empty() && !shipments.iter().any(|ticket| state.is_on_its_way(*ticket));
        if are_overtaken && self.without != Some(Safeguard::Reconciler) {
            steps.push(Step::Reconcile);
        }
        steps
    }

    fn faults(&self, state: &State) -> Vec<Fault> {
        let mut faults = Vec::new();
        for &ticket in &state.tickets {
            faults.extend([Fault::LoseTicket(ticket), Fault::DoubleTicket(ticket)]);
        }
        for &worker in state.workers.iter().filter(|worker| **worker != Worker::Idle) {
            faults.push(Fault::Crash(worker));
            if let Worker::Handling(attempt) = worker {
                faults.push(Fault::LoseCommitAnswer(attempt));
            }
        }
        if matches!(state.database.holder(), Some((_, true))) {
            faults.push(Fault::Freeze);
        }
        if !state.database.shipments.is_empty() && self.without != Some(Safeguard::Reconciler) {
            faults.push(Fault::ReconcileEarly);
        }
        faults
    }
}

impl Model for Delivery {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        vec![State {
            database: Database::new(self.max_attempts),
            tickets: Vec::new(),
            workers: vec![Worker::Idle; self.workers],
            faults_left: self.faults,
            effects: 0,
            used_tickets: BTreeSet::new(),
            has_reused_ticket: false,
        }]
    }

    fn actions(&self, state: &State, steps: &mut Vec<Step>) {
        steps.extend(self.duties(state));
        steps.push(Step::Cancel);
        if state.faults_left > 0 {
            steps.extend(self.faults(state).into_iter().map(Step::Fault));
        }
    }

    fn next_state(&self, before: &State, step: Step) -> Option<State> {
        let mut state = before.clone();
        let took_effect = step.call().is_some_and(|call| state.database.apply(call, self.without));
        state.faults_left -= u8::from(matches!(step, Step::Fault(_)));
        match step {
            Step::Publish(ticket) | Step::Fault(Fault::DoubleTicket(ticket)) => {
                state.tickets.push(ticket)
            }
            Step::Fault(Fault::LoseTicket(ticket)) => state.take_ticket(ticket)?,
            Step::Deliver(ticket) => {
                state.take_ticket(ticket)?;
                state.turn(Worker::Idle, Worker::Holding(ticket))?;
            }
            Step::Claim(ticket) if took_effect => {
                state.has_reused_ticket |= !state.used_tickets.insert(ticket);
                state.turn(
                    Worker::Holding(ticket),
                    Worker::Handling(AttemptId(state.database.claims)),
                )?;
            }
            Step::Claim(ticket) => state.turn(Worker::Holding(ticket), Worker::Idle)?,
            Step::Commit(attempt)
            | Step::Fail(attempt)
            | Step::Fault(Fault::LoseCommitAnswer(attempt)) => {
                state.effects += u8::from(took_effect);
                let has_succeeded = took_effect && step == Step::Commit(attempt);
                state.turn(
                    Worker::Handling(attempt),
                    Worker::Reporting { attempt, has_succeeded },
                )?;
            }
            Step::Report { attempt, has_succeeded } => {
                state.turn(Worker::Reporting { attempt, has_succeeded }, Worker::Idle)?
            }
            Step::Fault(Fault::Crash(worker)) => {
                // The broker delivers an unacknowledged ticket again.
                if let Worker::Holding(ticket) = worker {
                    state.tickets.push(ticket);
                }
                state.turn(worker, Worker::Idle)?;
            }
            Step::Expire
            | Step::Rescue
            | Step::Reconcile
            | Step::Cancel
            | Step::Fault(Fault::Freeze | Fault::ReconcileEarly) => {}
        }
        state.tickets.sort_unstable();
        state.workers.sort_unstable();
        (state != *before).then_some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(AT_MOST_ONCE, |_, state: &State| state.effects <= 1),
            Property::always(EFFECT_MEANS_SUCCESS, |_, state: &State| {
                (state.effects > 0)
                    == matches!(state.database.task, Task::Committed { .. } | Task::Succeeded)
            }),
            Property::always(TICKET_USED_ONCE, |_, state: &State| !state.has_reused_ticket),
            Property::always(ENDS, |model: &Self, state: &State| {
                state.database.has_ended() || !model.duties(state).is_empty()
            }),
            Property::sometimes("a task succeeds after a rescue", |_, state: &State| {
                state.database.task == Task::Succeeded && state.database.losses > 0
            }),
            Property::sometimes("a task dies", |_, state: &State| {
                state.database.task == Task::Dead
            }),
        ]
    }
}
