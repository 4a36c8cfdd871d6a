//! One task in PostgreSQL. Each call is one transaction, and stands for the SQL function that it
//! names. A test makes the same calls of the real functions, and compares the results.

use std::collections::BTreeSet;

/// A ticket's dispatch number.
pub type Dispatch = u8;

/// Unique to one claim, as an attempt's id is.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct AttemptId(pub u8);

/// What a check can take away, to show that it would notice.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Safeguard {
    /// A commit needs the current attempt's id.
    Fence,
    /// A claim needs the current dispatch number.
    DispatchNumber,
    /// Lost tickets are sent again.
    Reconciler,
    /// The attempts of a revoked lease are ended.
    Rescuer,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Task {
    Pending,
    Running {
        attempt: AttemptId,
        has_lease: bool,
    },
    /// The handler's transaction has committed, and the task is not archived yet.
    Committed {
        attempt: AttemptId,
        has_lease: bool,
    },
    Succeeded,
    Dead,
    Cancelled,
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Call {
    /// `_take_outbox` and `_record_shipment`.
    Ship(Dispatch),
    /// `_claim`, through `_sync`.
    Claim(Dispatch),
    /// `_commit`, in the transaction that holds the handler's effect.
    Commit(AttemptId),
    /// `_record_reports`, through `_sync`.
    Report { attempt: AttemptId, has_succeeded: bool },
    /// `_revoke_leases`, for the worker of the current attempt.
    Revoke,
    /// `_rescue`.
    Rescue,
    /// `cancel`, also of a running task.
    Cancel,
    /// `_reconcile`, once markers have overtaken all shipments.
    Reconcile,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Database {
    pub task: Task,
    pub dispatch: Dispatch,
    pub attempts_used: u8,
    pub max_attempts: u8,
    /// Lost attempts in a row.
    pub losses: u8,
    pub claims: u8,
    pub outbox: BTreeSet<Dispatch>,
    pub shipments: BTreeSet<Dispatch>,
}

impl Database {
    /// After the enqueue has committed.
    pub fn new(max_attempts: u8) -> Self {
        Self {
            task: Task::Pending,
            dispatch: 1,
            attempts_used: 0,
            max_attempts,
            losses: 0,
            claims: 0,
            outbox: [1].into(),
            shipments: BTreeSet::new(),
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.task, Task::Succeeded | Task::Dead | Task::Cancelled)
    }

    /// The attempt that holds the task, and whether its worker still has its lease.
    pub fn holder(&self) -> Option<(AttemptId, bool)> {
        match self.task {
            Task::Running { attempt, has_lease } | Task::Committed { attempt, has_lease } => {
                Some((attempt, has_lease))
            }
            _ => None,
        }
    }

    /// Returns whether a claim or a commit has taken effect.
    pub fn apply(&mut self, call: Call, without: Option<Safeguard>) -> bool {
        match (call, self.task) {
            (Call::Ship(dispatch), _) => {
                self.outbox.remove(&dispatch);
                self.shipments.insert(dispatch);
            }
            (Call::Claim(dispatch), Task::Pending)
                if dispatch == self.dispatch || without == Some(Safeguard::DispatchNumber) =>
            {
                self.claims += 1;
                self.attempts_used += 1;
                self.task = Task::Running { attempt: AttemptId(self.claims), has_lease: true };
                return true;
            }
            (Call::Commit(fence), Task::Running { attempt, has_lease }) if fence == attempt => {
                self.task = Task::Committed { attempt, has_lease };
                return true;
            }
            (Call::Commit(_), _) => return without == Some(Safeguard::Fence),
            (Call::Report { attempt: reported, .. }, Task::Committed { attempt, .. })
                if reported == attempt =>
            {
                self.task = Task::Succeeded
            }
            (Call::Report { attempt: reported, has_succeeded }, Task::Running { attempt, .. })
                if reported == attempt =>
            {
                if has_succeeded {
                    self.task = Task::Succeeded
                } else {
                    self.fail()
                }
            }
            (Call::Revoke, Task::Running { attempt, .. }) => {
                self.task = Task::Running { attempt, has_lease: false }
            }
            (Call::Revoke, Task::Committed { attempt, .. }) => {
                self.task = Task::Committed { attempt, has_lease: false }
            }
            (Call::Rescue, Task::Committed { has_lease: false, .. }) => self.task = Task::Succeeded,
            (Call::Rescue, Task::Running { has_lease: false, .. }) => self.lose(),
            (Call::Cancel, Task::Pending | Task::Running { .. }) => self.task = Task::Cancelled,
            (Call::Reconcile, task) => {
                let was_shipped = std::mem::take(&mut self.shipments).contains(&self.dispatch);
                if was_shipped && task == Task::Pending {
                    self.outbox.insert(self.dispatch);
                }
            }
            _ => {}
        }
        false
    }

    fn fail(&mut self) {
        if self.attempts_used >= self.max_attempts {
            self.task = Task::Dead;
        } else {
            self.losses = 0;
            self.requeue();
        }
    }

    /// A second loss may be another task's fault, so it is never the last.
    fn lose(&mut self) {
        if self.attempts_used >= self.max_attempts && self.losses != 1 {
            self.task = Task::Dead;
        } else {
            self.losses += 1;
            self.requeue();
        }
    }

    fn requeue(&mut self) {
        self.task = Task::Pending;
        self.attempts_used = self.attempts_used.min(self.max_attempts - 1);
        self.dispatch += 1;
        self.outbox.insert(self.dispatch);
    }
}
