//! How an attempt has fared in getting a connection, so that the pool's trouble is not charged to it.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

#[derive(Default)]
pub(crate) struct ConnectionWait(Mutex<State>);

#[derive(Default)]
struct State {
    waiting_since: Option<Instant>,
    waited: Duration,
    failure: Option<String>,
}

impl ConnectionWait {
    pub(crate) fn begin(&self) {
        self.state().waiting_since = Some(Instant::now());
    }

    pub(crate) fn end(&self, failure: Option<String>) {
        let mut state = self.state();
        if let Some(since) = state.waiting_since.take() {
            state.waited += since.elapsed();
        }
        state.failure = failure;
    }

    pub(crate) fn so_far(&self) -> Duration {
        let state = self.state();
        state.waited + state.waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Why the last wait gave no connection.
    pub(crate) fn failure(&self) -> Option<String> {
        self.state().failure.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
