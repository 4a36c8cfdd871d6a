//! Handlers' log lines and progress, on their way to PostgreSQL.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError, atomic::Ordering},
    time::Duration,
};

use chrono::{DateTime, Utc};
use postrider_schema::{Error, internal::Session};
use postrider_telemetry::internal::Outage;
use sqlx::PgPool;
use tokio::{sync::Notify, time::sleep};
use uuid::Uuid;

use crate::{
    attempt::Attempt,
    report::{Redactor, clean},
};

const LINES_PER_ATTEMPT: u32 = 100;
const LINE_BYTES: usize = 1 << 10;
const PROGRESS_SLOT: i32 = 0;
/// While PostgreSQL is slow or away, notes past this many are dropped.
const CAPACITY: usize = 10_000;
const GATHERING: Duration = Duration::from_millis(200);
const DEADLINE: Duration = Duration::from_secs(10);

struct Note {
    task_id: Uuid,
    at: DateTime<Utc>,
    text: String,
}

/// By attempt id and slot.
type Notes = HashMap<(Uuid, i32), Note>;

#[derive(Default)]
pub(crate) struct Journal {
    unsent: Mutex<Notes>,
    added: Notify,
}

impl Journal {
    pub(crate) fn add_line(&self, attempt: &Attempt, line: &str, redact: &Redactor) {
        let slot = 1 + attempt.lines_logged.fetch_add(1, Ordering::Relaxed) % LINES_PER_ATTEMPT;
        self.put(attempt, slot as i32, attempt.seal_text(clean(line, redact, LINE_BYTES)));
    }

    pub(crate) fn set_progress(&self, attempt: &Attempt, done: u64, total: u64) {
        self.put(attempt, PROGRESS_SLOT, format!(r#"{{"done":{done},"total":{total}}}"#));
    }

    fn put(&self, attempt: &Attempt, slot: i32, text: String) {
        let mut unsent = self.unsent();
        if unsent.len() < CAPACITY || unsent.contains_key(&(attempt.id, slot)) {
            unsent.insert(
                (attempt.id, slot),
                Note { task_id: attempt.task_id, at: attempt.now(), text },
            );
            self.added.notify_one();
        }
    }

    fn unsent(&self) -> MutexGuard<'_, Notes> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Writes a journal. It opens its connection only once there is a note.
pub(crate) struct JournalWriter<'a> {
    journal: &'a Journal,
    session: Session,
    /// Kept until they are written, also if a write is cancelled.
    taken: Notes,
}

impl<'a> JournalWriter<'a> {
    pub(crate) fn new(journal: &'a Journal, pool: &PgPool) -> Self {
        Self { journal, session: Session::new(pool, DEADLINE), taken: Notes::new() }
    }

    pub(crate) async fn run(&mut self, mut outage: Outage) -> Infallible {
        loop {
            self.journal.added.notified().await;
            sleep(GATHERING).await;
            while let Err(error) = self.flush().await {
                outage.wait_after(error.unreachable_server(), error).await;
            }
            outage.end();
        }
    }

    pub(crate) async fn flush(&mut self) -> Result<(), Error> {
        self.write().await?;
        self.taken = std::mem::take(&mut self.journal.unsent());
        self.write().await
    }

    async fn write(&mut self) -> Result<(), Error> {
        if !self.taken.is_empty() {
            let notes = || self.taken.values();
            let write = sqlx::query("select postrider._write_notes($1, $2, $3, $4, $5)")
                .bind(notes().map(|note| note.task_id).collect::<Vec<_>>())
                .bind(self.taken.keys().map(|(attempt_id, _)| *attempt_id).collect::<Vec<_>>())
                .bind(self.taken.keys().map(|(_, slot)| *slot).collect::<Vec<_>>())
                .bind(notes().map(|note| note.at).collect::<Vec<_>>())
                .bind(notes().map(|note| note.text.as_str()).collect::<Vec<_>>());
            self.session.fetch_one(write).await?;
            self.taken.clear();
        }
        Ok(())
    }
}
