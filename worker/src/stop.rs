//! How a long handler learns that it should stop.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::TaskContext;

/// Why a handler is asked to stop.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum StopCause {
    /// The worker is shutting down, and ends the handler after its own grace.
    Shutdown,
    /// The attempt is within the grace of its timeout.
    Timeout,
    /// The task has been cancelled. Nothing that the handler saves now will commit.
    Cancelled,
}

/// Tells a handler when to save its place and return. See [`TaskContext::stop_notice`].
#[derive(Clone, Debug)]
pub struct StopNotice {
    shutdown: CancellationToken,
    near_timeout: Instant,
    cancel: Arc<CancelNotice>,
}

impl StopNotice {
    /// Why the handler should stop, if it should.
    pub fn cause(&self) -> Option<StopCause> {
        if self.cancel.is_given() {
            Some(StopCause::Cancelled)
        } else if self.shutdown.is_cancelled() {
            Some(StopCause::Shutdown)
        } else {
            (Instant::now() >= self.near_timeout).then_some(StopCause::Timeout)
        }
    }

    /// Completes once the handler should stop.
    pub async fn wait(&self) -> StopCause {
        tokio::select! {
            biased;
            () = self.cancel.given.cancelled() => StopCause::Cancelled,
            () = self.shutdown.cancelled() => StopCause::Shutdown,
            () = sleep_until(self.near_timeout) => StopCause::Timeout,
        }
    }
}

/// Only an attempt that has asked for notice has one.
#[derive(Debug)]
pub(crate) struct CancelNotice {
    grace: Duration,
    given: CancellationToken,
    given_at: OnceLock<Instant>,
}

impl CancelNotice {
    /// Tells the handler, and returns whether it may still run.
    pub(crate) fn give(&self, longest_grace: Duration) -> bool {
        let given_at = self.given_at.get_or_init(Instant::now);
        self.given.cancel();
        given_at.elapsed() < self.grace.min(longest_grace)
    }

    pub(crate) fn is_given(&self) -> bool {
        self.given.is_cancelled()
    }
}

impl<S> TaskContext<S> {
    /// Asks for notice before this handler is stopped, so that it can checkpoint and clean up.
    ///
    /// Notice comes as the worker begins to shut down, `grace` before the timeout but not in its
    /// first half, and on a cancel. After a cancel the handler may run for `grace`, up to half of
    /// the worker's lease. To go on in a new attempt, return a
    /// [`snooze`](crate::TaskError::snooze) of zero.
    pub fn stop_notice(&self, grace: Duration) -> StopNotice {
        let attempt = &self.attempt;
        let cancel = attempt.cancel_notice.get_or_init(|| {
            Arc::new(CancelNotice {
                grace,
                given: CancellationToken::new(),
                given_at: OnceLock::new(),
            })
        });
        StopNotice {
            shutdown: self.facilities.stopping.clone(),
            near_timeout: attempt.began_at + attempt.timeout - grace.min(attempt.timeout / 2),
            cancel: Arc::clone(cancel),
        }
    }
}
