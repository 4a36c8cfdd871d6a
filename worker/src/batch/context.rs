use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::Serialize;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{
    TaskError,
    attempt::Attempt,
    facilities::Facilities,
    handler::succeeded,
    middleware,
    report::{Outcome, Report},
    transaction::TaskTransaction,
};

/// What a batch handler knows about its tasks, and its way to their one transaction.
///
/// Tasks go by their index in the handler's first argument. If the handler returns `Ok`, every task
/// succeeds but those given to [`fail`](Self::fail). If it returns an error or panics, it is called
/// again with each half of the batch, until the error is one task's alone. Only a snooze, a skip
/// and an error with a delay count for all tasks at once.
pub struct BatchContext<S> {
    pub(super) tasks: Vec<BatchTask>,
    pub(super) state: Arc<S>,
    pub(super) facilities: Arc<Facilities>,
    pub(super) transaction: Option<TaskTransaction>,
    /// The parent of tasks that are enqueued in the transaction now.
    pub(super) parent: Option<Uuid>,
}

/// One task of a batch.
pub struct BatchTask {
    pub(super) attempt: Arc<Attempt>,
    pub(super) report: Report,
}

impl<S> BatchContext<S> {
    /// The batch's tasks, in the order of their payloads. There is at least one.
    pub fn tasks(&self) -> &[BatchTask] {
        &self.tasks
    }

    /// The batch's transaction, opened on first use. It commits together with the completion of
    /// every task in the batch, so its writes happen once.
    pub async fn tx(&mut self) -> Result<&mut PgConnection, sqlx::Error> {
        self.transaction_under(None).await
    }

    /// Like [`tx`](Self::tx), and tasks that are enqueued in it are children of the task at `index`.
    ///
    /// # Panics
    /// If the batch has no such task.
    pub async fn tx_for(&mut self, index: usize) -> Result<&mut PgConnection, sqlx::Error> {
        self.transaction_under(Some(index)).await
    }

    /// Ends one task with anything but success. If the batch has a transaction, that rolls back, and
    /// the handler is called again with the other tasks. So none of this task's writes stay.
    ///
    /// # Panics
    /// If the batch has no such task.
    pub fn fail(&mut self, index: usize, error: impl Into<TaskError>) {
        self.tasks[index].report = error.into().into_report();
    }

    /// Gives a task that has not failed its result.
    ///
    /// # Panics
    /// If the batch has no such task.
    pub fn set_result(&mut self, index: usize, result: &impl Serialize) {
        let BatchTask { attempt, report } = &mut self.tasks[index];
        if report.outcome == Outcome::Succeeded {
            *report = succeeded(attempt, result);
        }
    }

    /// The state that the worker was built with.
    pub fn state(&self) -> Arc<S> {
        Arc::clone(&self.state)
    }

    async fn transaction_under(
        &mut self,
        index: Option<usize>,
    ) -> Result<&mut PgConnection, sqlx::Error> {
        let parent = index.map(|index| self.tasks[index].task_id());
        let attempt = &self.tasks[index.unwrap_or(0)].attempt;
        let transaction = match self.transaction.take() {
            Some(open) => self.transaction.insert(open),
            None => {
                self.parent = parent;
                let open =
                    TaskTransaction::begin(&self.facilities.pool, &self.tasks[0].attempt, parent);
                let mut open = open.await?;
                middleware::on_begin(attempt, &self.facilities, open.connection()).await?;
                self.transaction.insert(open)
            }
        };
        if self.parent != parent {
            transaction.set_parent(parent).await?;
            middleware::on_begin(attempt, &self.facilities, transaction.connection()).await?;
            self.parent = parent;
        }
        Ok(transaction.connection())
    }
}

impl BatchTask {
    /// Stays the same through retries and replays. Use it as the idempotency key of outside effects.
    pub fn task_id(&self) -> Uuid {
        self.attempt.task_id
    }

    /// This attempt's number, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt.number
    }

    /// The task's tenant. A batch may have tasks of several.
    pub fn tenant(&self) -> Option<&str> {
        self.attempt.tenant.as_deref()
    }

    /// The task's key.
    pub fn key(&self) -> Option<&str> {
        self.attempt.key.as_deref()
    }

    /// The label that the task was enqueued with, or inherited from its parent.
    pub fn correlation_id(&self) -> Option<&str> {
        self.attempt.correlation_id.as_deref()
    }

    /// The names and values that the task was enqueued with, or inherited from its parent.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.attempt.metadata
    }
}

impl<S> fmt::Debug for BatchContext<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("BatchContext").field("tasks", &self.tasks).finish_non_exhaustive()
    }
}

impl fmt::Debug for BatchTask {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("BatchTask")
            .field("task_id", &self.task_id())
            .finish_non_exhaustive()
    }
}
