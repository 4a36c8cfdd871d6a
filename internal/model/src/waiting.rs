//! A workflow's wait, which races its signal and its timeout. Transactions take several steps here,
//! since the race is about who holds the task's row and who sees what.

use stateright::{Model, Property};

pub const NO_LOST_WAKE_UP: &str = "a signal that came in time ends the wait without its timeout";
pub const ENDS: &str = "a wait past its timeout always has a step to take";

#[derive(Clone, Copy, Debug)]
pub struct Waiting {
    /// The safeguard: a sender who cannot wake the task asks a relay to look again.
    pub asks_relay: bool,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Task {
    Due,
    Running,
    Waiting,
    Signalled,
    TimedOut,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Signal {
    Unsent,
    /// If it has woken the task, the sender's transaction holds the row.
    Uncommitted {
        is_in_time: bool,
        has_woken: bool,
    },
    Committed {
        is_in_time: bool,
    },
    RolledBack,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct State {
    /// As it has been committed.
    task: Task,
    /// What the handler's open transaction, which holds the row, will make of the task.
    decision: Option<Task>,
    signal: Signal,
    is_relay_asked: bool,
    is_past_timeout: bool,
    may_crash: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// `_claim`.
    Claim,
    /// `_wait`, and then the commit of its transaction.
    Decide,
    CommitDecision,
    /// The worker dies, and `_rescue` makes the task due again.
    Crash,
    /// `signal`, and then the end of its transaction.
    Send,
    CommitSignal,
    RollBackSignal,
    /// `_tend_workflows`.
    Tend,
    PassTimeout,
}

impl State {
    fn is_locked(self) -> bool {
        self.decision.is_some()
            || matches!(self.signal, Signal::Uncommitted { has_woken: true, .. })
    }

    fn has_ended(self) -> bool {
        matches!(self.task, Task::Signalled | Task::TimedOut)
    }

    /// Whether a system at work will take another step, unasked and before the timeout.
    fn has_duty(self, model: &Waiting) -> bool {
        let duties =
            [Step::Claim, Step::Decide, Step::CommitDecision, Step::CommitSignal, Step::Tend];
        duties.into_iter().any(|step| model.next_state(&self, step).is_some())
    }
}

impl Model for Waiting {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        vec![State {
            task: Task::Due,
            decision: None,
            signal: Signal::Unsent,
            is_relay_asked: false,
            is_past_timeout: false,
            may_crash: true,
        }]
    }

    fn actions(&self, _: &State, steps: &mut Vec<Step>) {
        use Step::*;
        steps.extend([
            Claim,
            Decide,
            CommitDecision,
            Crash,
            Send,
            CommitSignal,
            RollBackSignal,
            Tend,
            PassTimeout,
        ]);
    }

    fn next_state(&self, before: &State, step: Step) -> Option<State> {
        let mut state = *before;
        let is_free = !state.is_locked();
        let is_asleep = state.task == Task::Waiting && !state.is_past_timeout;
        match (step, state.signal) {
            (Step::Claim, _)
                if is_free && !is_asleep && matches!(state.task, Task::Due | Task::Waiting) =>
            {
                state.task = Task::Running
            }
            (Step::Decide, signal) if is_free && state.task == Task::Running => {
                state.decision = Some(match signal {
                    Signal::Committed { is_in_time: true } => Task::Signalled,
                    _ if state.is_past_timeout => Task::TimedOut,
                    _ => Task::Waiting,
                });
            }
            (Step::CommitDecision, _) => state.task = state.decision.take()?,
            (Step::Crash, _) if state.may_crash && state.task == Task::Running => {
                (state.task, state.decision, state.may_crash) = (Task::Due, None, false);
            }
            (Step::Send, Signal::Unsent) if !state.has_ended() => {
                state.signal = Signal::Uncommitted {
                    is_in_time: !state.is_past_timeout,
                    has_woken: is_free && is_asleep,
                };
            }
            (Step::CommitSignal, Signal::Uncommitted { is_in_time, has_woken }) => {
                state.signal = Signal::Committed { is_in_time };
                if has_woken {
                    state.task = Task::Due
                } else {
                    state.is_relay_asked = self.asks_relay
                }
            }
            (Step::RollBackSignal, Signal::Uncommitted { .. }) => state.signal = Signal::RolledBack,
            (Step::Tend, _) if state.is_relay_asked && is_free => {
                state.is_relay_asked = false;
                if is_asleep {
                    state.task = Task::Due
                }
            }
            (Step::PassTimeout, _) if !state.is_past_timeout => state.is_past_timeout = true,
            _ => return None,
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(NO_LOST_WAKE_UP, |model: &Self, state: &State| {
                state.signal != Signal::Committed { is_in_time: true }
                    || state.has_ended()
                    || state.has_duty(model)
            }),
            Property::always(ENDS, |model: &Self, state: &State| {
                !state.is_past_timeout || state.has_ended() || state.has_duty(model)
            }),
            Property::sometimes(
                "the signal wins after the timeout has passed",
                |_, state: &State| state.decision == Some(Task::Signalled) && state.is_past_timeout,
            ),
            Property::sometimes(
                "the timeout wins while the signal's transaction is open",
                |_, state: &State| {
                    state.task == Task::TimedOut
                        && matches!(state.signal, Signal::Uncommitted { is_in_time: true, .. })
                },
            ),
        ]
    }
}
