//! Queues with more due rows than one batch should carry. A dispatcher of their own works them off, so
//! that another queue's task never waits behind them, in the outbox or on the connection.

use std::{
    collections::VecDeque,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use tokio::sync::Notify;

/// Further ones stay with the other queues, and get their share of each batch.
const MAX_FLOODS: usize = 100;

#[derive(Default)]
pub(crate) struct Floods {
    queues: Mutex<VecDeque<String>>,
    added: Notify,
    other_queues_have_tasks: AtomicBool,
    is_closed: AtomicBool,
}

impl Floods {
    pub(super) fn add(&self, queue: &str) {
        let mut queues = self.queues();
        if !self.is_closed.load(Ordering::Relaxed)
            && queues.len() < MAX_FLOODS
            && !queues.iter().any(|known| known == queue)
        {
            queues.push_back(queue.to_owned());
            self.added.notify_one();
        }
    }

    pub(super) fn remove(&self, queue: &str) {
        self.queues().retain(|known| known != queue);
    }

    /// While it is closed, flooded queues stay with the other dispatcher.
    pub(super) fn set_closed(&self, is_closed: bool) {
        self.is_closed.store(is_closed, Ordering::Relaxed);
        self.queues().clear();
    }

    /// Notes that a queue without a flood has had tasks.
    pub(super) fn notice_other_queue(&self) {
        self.other_queues_have_tasks.store(true, Ordering::Relaxed);
    }

    /// Whether one has since the last call.
    pub(super) fn take_other_queues_notice(&self) -> bool {
        self.other_queues_have_tasks.swap(false, Ordering::Relaxed)
    }

    pub(super) fn list(&self) -> Vec<String> {
        self.queues().iter().cloned().collect()
    }

    /// Gives each in turn, and waits while there is none.
    pub(super) async fn next(&self) -> String {
        loop {
            if let Some(queue) = self.rotate() {
                return queue;
            }
            self.added.notified().await;
        }
    }

    fn rotate(&self) -> Option<String> {
        let mut queues = self.queues();
        let queue = queues.pop_front()?;
        queues.push_back(queue.clone());
        Some(queue)
    }

    fn queues(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
