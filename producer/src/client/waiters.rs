//! One poller asks after the tasks of all who wait. With LISTEN, every task's end would pay to find
//! out whether anyone listens, and no wait would work behind a pooler.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use postrider_schema::internal::Session;
use sqlx::{PgPool, Row, postgres::PgRow};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use super::info::{TaskInfo, info_columns};
use crate::Error;

const POLL: &str = concat!(
    "select asked, o.result::text, ",
    info_columns!(),
    " from postrider._not_live($1) asked left join postrider.outcome(asked) o on true"
);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
pub(super) const OUTAGE_PAUSE: Duration = Duration::from_secs(1);
const STATEMENT_DEADLINE: Duration = Duration::from_secs(10);
/// The connection closes once nobody has waited for this long.
const LINGER: Duration = Duration::from_secs(60);

/// Why [`Client::wait`](crate::Client::wait) has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WaitError {
    /// The task was not seen to end in time. It goes on.
    #[error("the task has not ended in time")]
    TimedOut,
    /// There is no such task, or its enqueue has not committed.
    #[error("there is no such task")]
    NotFound,
    /// The task is dead, cancelled or skipped.
    #[error("the task is {}{}", .0.state, .0.error.as_ref().map_or(String::new(), |error| format!(": {error}")))]
    Failed(Box<TaskInfo>),
    /// The task could not be read, for a cause that waiting would not cure.
    #[error(transparent)]
    Read(Arc<dyn std::error::Error + Send + Sync>),
}

impl From<Error> for WaitError {
    fn from(error: Error) -> Self {
        Self::Read(Arc::new(error))
    }
}

pub(super) struct Ended {
    pub(super) task: TaskInfo,
    pub(super) result: Option<String>,
}

type Answer = Result<Arc<Ended>, WaitError>;

struct Waiter {
    task_id: Uuid,
    since: Instant,
    next_poll: Instant,
    answer: oneshot::Sender<Answer>,
}

pub(super) struct Waiters {
    pool: PgPool,
    /// To the poller, once there is one. Each entry stands for a caller's future, which bounds them.
    arrivals: Mutex<Option<mpsc::UnboundedSender<Waiter>>>,
}

impl Waiters {
    pub(super) fn new(pool: PgPool) -> Self {
        Self { pool, arrivals: Mutex::default() }
    }

    pub(super) async fn until_ended(&self, task_id: Uuid) -> Answer {
        let since = Instant::now();
        loop {
            let (answer, answered) = oneshot::channel();
            self.add(Waiter { task_id, since, next_poll: since, answer });
            // No answer means that the poller has stopped, and the next round starts another.
            if let Ok(answer) = answered.await {
                return answer;
            }
            sleep(SHORTEST_PAUSE).await;
        }
    }

    fn add(&self, waiter: Waiter) {
        let mut arrivals = self.arrivals.lock().unwrap_or_else(PoisonError::into_inner);
        arrivals.take_if(|arrivals| arrivals.is_closed());
        let arrivals = arrivals.get_or_insert_with(|| {
            let (sender, receiver) = mpsc::unbounded_channel();
            tokio::spawn(poll(Session::new(&self.pool, STATEMENT_DEADLINE), receiver));
            sender
        });
        let _ = arrivals.send(waiter);
    }
}

async fn poll(mut session: Session, mut arrivals: mpsc::UnboundedReceiver<Waiter>) {
    while let Ok(Some(first)) = timeout(LINGER, arrivals.recv()).await {
        let mut waiters = vec![first];
        while !waiters.is_empty() {
            waiters.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
            waiters.retain(|waiter| !waiter.answer.is_closed());
            let now = Instant::now();
            let due: Vec<_> = waiters.extract_if(.., |waiter| waiter.next_poll <= now).collect();
            if !due.is_empty() {
                waiters.extend(answer(&mut session, due).await);
            }
            sleep(SHORTEST_PAUSE).await;
        }
    }
}

/// Returns those that wait on.
async fn answer(session: &mut Session, waiters: Vec<Waiter>) -> Vec<Waiter> {
    let task_ids: Vec<_> = waiters.iter().map(|waiter| waiter.task_id).collect();
    let ended = match session.fetch_with(sqlx::query(POLL).bind(task_ids), read).await {
        Ok(ended) => HashMap::from_iter(ended),
        Err(error) if is_lasting(&error) => {
            let error = Arc::new(error);
            for waiter in waiters {
                let _ = waiter.answer.send(Err(WaitError::Read(error.clone())));
            }
            return Vec::new();
        }
        Err(error) => {
            tracing::warn!("cannot ask whether tasks have ended: {error}");
            sleep(OUTAGE_PAUSE).await;
            HashMap::<Uuid, Option<Arc<Ended>>>::new()
        }
    };
    let (mut waiting, now) = (Vec::new(), Instant::now());
    for waiter in waiters {
        match ended.get(&waiter.task_id) {
            Some(ended) => drop(waiter.answer.send(ended.clone().ok_or(WaitError::NotFound))),
            None => {
                // So polling adds at most a tenth to a wait.
                let pause = ((now - waiter.since) / 10).min(LONGEST_PAUSE);
                waiting.push(Waiter { next_poll: now + pause, ..waiter });
            }
        }
    }
    waiting
}

/// Whether waiting would not cure it, as with a missing right or a schema that is too old.
pub(super) fn is_lasting(error: &postrider_schema::Error) -> bool {
    const SYNTAX_OR_ACCESS: &str = "42";
    let postrider_schema::Error::Database(sqlx::Error::Database(refusal)) = error else {
        return error.is_misconfiguration();
    };
    error.is_misconfiguration()
        || refusal.code().is_some_and(|code| code.starts_with(SYNTAX_OR_ACCESS))
}

fn read(row: PgRow) -> Result<(Uuid, Option<Arc<Ended>>), sqlx::Error> {
    let ended = match row.try_get::<Option<Uuid>, _>("id")? {
        Some(_) => {
            Some(Arc::new(Ended { task: TaskInfo::read(&row)?, result: row.try_get("result")? }))
        }
        None => None,
    };
    Ok((row.try_get("asked")?, ended))
}
