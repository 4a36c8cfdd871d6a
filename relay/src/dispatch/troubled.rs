use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Queues that the broker will not take tickets for. Their rows wait, so that others flow.
#[derive(Default)]
pub(super) struct TroubledQueues(HashMap<String, Trouble>);

struct Trouble {
    wait: Duration,
    until: Instant,
}

impl TroubledQueues {
    pub(super) fn remaining(&self, queue: &str) -> Option<Duration> {
        self.0.get(queue)?.until.checked_duration_since(Instant::now())
    }

    /// Records a failure, and returns how long the queue is left alone.
    pub(super) fn add(&mut self, queue: &str, reason: &str) -> Duration {
        if let Some(wait) = self.remaining(queue) {
            return wait;
        }
        self.0.retain(|_, trouble| trouble.until.elapsed() < LONGEST_WAIT);
        let wait =
            self.0.get(queue).map_or(FIRST_WAIT, |trouble| (trouble.wait * 2).min(LONGEST_WAIT));
        self.0.insert(queue.to_owned(), Trouble { wait, until: Instant::now() + wait });
        tracing::warn!(
            queue,
            ?wait,
            "a ticket was not sent ({reason}); the queue's tasks stay in the outbox"
        );
        wait
    }

    pub(super) fn clear(&mut self, queue: &str) {
        self.0.remove(queue);
    }
}
