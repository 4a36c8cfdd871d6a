//! The connections that a worker's queues share for their syncs. Handlers cannot exhaust them.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use postrider_schema::internal::Session;
use sqlx::PgPool;
use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_SESSIONS: usize = 8;
const DEADLINE: Duration = Duration::from_secs(10);

pub(crate) struct Sessions {
    pool: PgPool,
    permits: Semaphore,
    idle: Mutex<Vec<Session>>,
}

/// A session that one sync has to itself.
pub(crate) struct Borrowed<'a> {
    pub(crate) session: Session,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Sessions {
    pub(crate) fn new(pool: &PgPool) -> Self {
        Self { pool: pool.clone(), permits: Semaphore::new(MAX_SESSIONS), idle: Mutex::default() }
    }

    /// The wait is bounded, since every statement on a borrowed session has a deadline.
    pub(crate) async fn borrow(&self) -> Borrowed<'_> {
        let permit = self.permits.acquire().await.ok();
        let session = self.idle().pop().unwrap_or_else(|| Session::new(&self.pool, DEADLINE));
        Borrowed { session, _permit: permit }
    }

    pub(crate) fn give_back(&self, borrowed: Borrowed<'_>) {
        self.idle().push(borrowed.session);
    }

    /// After one connection has failed, the others are likely to be dead too.
    pub(crate) fn close_idle(&self) {
        self.idle().clear();
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
