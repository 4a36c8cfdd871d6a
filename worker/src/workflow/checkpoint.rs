use postrider_producer::internal::Part;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    crashes::Boundary,
    history::{decode, encode},
    step::Heading,
};
use crate::{
    TaskContext, TaskError,
    encryption::open,
    report::{Outcome, Report},
};

/// It must fit a program's environment.
const MAX_BYTES: usize = 64 << 10;
const WHAT: &str = "the checkpoint";

impl<S> TaskContext<S> {
    /// Saves how far a long task has come, in place of its last checkpoint. The limit is 64 KiB.
    ///
    /// If [`tx`](Self::tx) is open, it commits along with the cursor, and the next call opens a new
    /// one. A cursor that has moved gives the task all its attempts anew. It fails if the task has
    /// been cancelled.
    pub async fn checkpoint<C: Serialize + DeserializeOwned>(
        &mut self,
        cursor: &C,
    ) -> Result<(), TaskError> {
        let cursor = encode(WHAT, cursor).map_err(TaskError::from_report)?;
        self.save_checkpoint(cursor).await.map_err(TaskError::from_report)
    }

    /// The cursor of the task's last checkpoint, from this attempt or an earlier one.
    pub async fn last_checkpoint<C: DeserializeOwned>(&mut self) -> Option<C> {
        let cursor = self.history().await.map(|history| history.checkpoint.clone());
        let cursor = self.or_halt(cursor).await?;
        Some(self.or_halt(decode(WHAT, Some(&cursor), &[Part::Step], Some(self.kind()))).await)
    }

    async fn save_checkpoint(&mut self, cursor: String) -> Result<(), Report> {
        if cursor.len() > MAX_BYTES {
            let problem = "the checkpoint is larger than the limit of 64 KiB";
            return Err(Report::because(Outcome::Dead, "invalid_result", problem));
        }
        let loaded = self.history().await.map(drop);
        self.or_halt(loaded.and_then(|()| self.pass(&cursor, Boundary::BeforeCommit))).await;
        let heading = Heading { name: String::new(), number: 0, started_at: self.attempt.now() };
        let stored = match self.history().await?.checkpoint.clone() {
            // PostgreSQL tells progress by comparing the two, and no two envelopes are alike.
            Some(last)
                if open(WHAT, &last, &[Part::Step], None).is_ok_and(|last| last == cursor) =>
            {
                last
            }
            _ => self.attempt.seal(WHAT, Part::Step, cursor.clone())?,
        };
        self.history().await?.checkpoint = self.save(&heading, Some(stored), None).await?;
        self.or_halt(self.pass(&cursor, Boundary::AfterCommit)).await;
        Ok(())
    }
}
