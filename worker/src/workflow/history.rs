//! What a workflow has saved, and the rules that every kind of step follows.

use std::collections::{HashMap, HashSet};

use postrider_producer::internal::Part;
use postrider_schema::internal::{check_key, to_checked_json};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Row, postgres::PgRow};
use uuid::Uuid;

use crate::{
    TaskContext,
    encryption::open,
    handler::mismatch,
    report::{Outcome, Report},
    transaction::{Statement, TaskTransaction},
};

/// Each wake reads the whole history, so it must stay small.
const MAX_STEPS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

/// A row of `_load_steps`.
pub(super) struct Saved {
    /// step, sleep, signal, child or checkpoint
    kind: String,
    pub(super) state: String,
    number: i32,
    pub(super) times_undone: i32,
    bytes: i32,
    is_being_undone: bool,
    pub(super) child_id: Option<Uuid>,
    pub(super) error_code: Option<String>,
    pub(super) error: Option<String>,
    pub(super) result: Option<String>,
}

impl Saved {
    fn read(row: &PgRow) -> Result<(String, Self), sqlx::Error> {
        let saved = Self {
            kind: row.try_get("type")?,
            state: row.try_get("state")?,
            number: row.try_get("number")?,
            times_undone: row.try_get("times_undone")?,
            bytes: row.try_get("bytes")?,
            is_being_undone: row.try_get("is_being_undone")?,
            child_id: row.try_get("child_id")?,
            error_code: row.try_get("error_code")?,
            error: row.try_get("error")?,
            result: row.try_get("result")?,
        };
        Ok((row.try_get("name")?, saved))
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.state == "succeeded"
    }
}

/// One attempt's view of its task's steps.
#[derive(Default)]
pub(crate) struct History {
    /// What earlier attempts have saved.
    saved: HashMap<String, Saved>,
    /// The names that this attempt has come to.
    reached: HashSet<String>,
    pub(super) checkpoint: Option<String>,
    steps: usize,
    bytes: usize,
    last_number: i32,
}

impl History {
    fn of(mut saved: HashMap<String, Saved>) -> Self {
        let checkpoint = saved.remove("").and_then(|checkpoint| checkpoint.result);
        Self {
            steps: saved.len(),
            bytes: saved.values().map(|step| step.bytes as usize).sum(),
            last_number: saved.values().map(|step| step.number).max().unwrap_or_default(),
            reached: HashSet::new(),
            checkpoint,
            saved,
        }
    }

    /// Notes that the handler has come to a step, and gives what is saved of it.
    pub(super) fn reach(&mut self, name: &str, kind: &str) -> Result<Option<&Saved>, Report> {
        check_key("a step's name", name).map_err(misuse)?;
        if !self.reached.insert(name.to_owned()) {
            return Err(misuse(format!(
                "the name {name:?} is used for two steps; in a loop, add the item's id to it"
            )));
        }
        match self.saved.get(name) {
            Some(saved) if saved.kind != kind => Err(undecodable(format!(
                "step {name:?} was saved as a {}, and is now a {kind}; give it a new name",
                saved.kind
            ))),
            Some(saved) => Ok(Some(saved)),
            None if self.steps == MAX_STEPS => Err(too_large(format!(
                "step {name:?} is over the limit of {MAX_STEPS} steps; a long loop needs a checkpoint"
            ))),
            None => {
                self.steps += 1;
                Ok(None)
            }
        }
    }

    /// A step that has failed may be tried again under its name.
    pub(super) fn leave_unfinished(&mut self, name: &str) {
        self.reached.remove(name);
        self.steps -= usize::from(!self.saved.contains_key(name));
    }

    pub(super) fn next_number(&mut self) -> i32 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn room(&self) -> usize {
        MAX_BYTES.saturating_sub(self.bytes)
    }

    /// Counts what is about to be saved for a step.
    pub(super) fn spend(&mut self, name: &str, json: &str) -> Result<(), Report> {
        if json.len() > self.room() {
            return Err(too_large(format!(
                "step {name:?} takes the history past its limit of {} MiB",
                MAX_BYTES >> 20
            )));
        }
        self.bytes += json.len();
        Ok(())
    }
}

impl<S> TaskContext<S> {
    /// Read once for each attempt, and not at all for a task that has saved nothing.
    pub(super) async fn history(&mut self) -> Result<&mut History, Report> {
        if self.history.is_none() && self.attempt.has_steps {
            let load = sqlx::query("select * from postrider._load_steps($1)").bind(self.task_id());
            let rows = match &mut self.transaction {
                Some(open) => open.fetch_all(load).await?,
                None => TaskTransaction::alone(&self.facilities.pool, &self.attempt, load).await?,
            };
            let saved: HashMap<_, _> = rows.iter().map(Saved::read).collect::<Result<_, _>>()?;
            if saved.values().any(|step| step.is_being_undone) {
                let wait = self.fenced("select * from postrider._await_undos($1, $2, $3)");
                self.write_alone(wait.bind(self.attempt.stored_trace())).await?;
                return Err(Report::suspended());
            }
            self.history = Some(Box::new(History::of(saved)));
        }
        Ok(self.history.get_or_insert_default())
    }

    /// The history, for a step that is about to begin.
    pub(super) async fn history_for(&mut self, name: &str) -> Result<&mut History, Report> {
        if self.transaction.is_some() {
            return Err(misuse(format!(
                "ctx.tx() is open at step {name:?}; it commits with the task's end, so it must \
                 come after the last step"
            )));
        }
        self.history().await
    }

    /// A statement whose first arguments are the task and its fence.
    pub(super) fn fenced(&self, sql: &'static str) -> Statement {
        sqlx::query(sql).bind(self.task_id()).bind(self.attempt_id())
    }

    /// Commits a fenced statement by itself, and gives its row.
    pub(super) async fn write_alone(&self, statement: Statement) -> Result<PgRow, Report> {
        let rows = TaskTransaction::alone(&self.facilities.pool, &self.attempt, statement).await?;
        rows.into_iter().next().ok_or_else(Report::fenced)
    }

    /// Ends the attempt on a report, in a way that no handler can catch.
    pub(super) async fn or_halt<T>(&self, result: Result<T, Report>) -> T {
        match result {
            Ok(value) => value,
            Err(report) => self.attempt.halt(report).await,
        }
    }
}

/// A mistake in the handler. The task is retried, so that a deploy can put it right.
pub(super) fn misuse(problem: impl Into<String>) -> Report {
    Report::because(Outcome::Failed(None), "invalid_step", problem)
}

fn too_large(problem: String) -> Report {
    Report::because(Outcome::Dead, "history_too_large", problem)
}

/// The task waits for a worker that can read it, as with a payload.
fn undecodable(problem: String) -> Report {
    Report::because(Outcome::Unreadable, "undecodable_step", problem)
}

pub(super) fn decode<T: DeserializeOwned>(
    what: &str,
    json: Option<&str>,
    parts: &[Part],
    kind: Option<&str>,
) -> Result<T, Report> {
    serde_json::from_str(&open(what, json.unwrap_or("null"), parts, kind)?).map_err(|error| {
        undecodable(format!("{what} no longer fits the handler: {}", mismatch(&error)))
    })
}

/// Fails now for a value that a later attempt could not read. A retry would repeat outside effects,
/// only to fail here again.
pub(super) fn encode<T: Serialize + DeserializeOwned>(
    what: &str,
    value: &T,
) -> Result<String, Report> {
    let invalid = |problem| Report::because(Outcome::Dead, "invalid_result", problem);
    let json =
        to_checked_json("value", value).map_err(|problem| invalid(format!("{what}: {problem}")))?;
    match serde_json::from_str::<T>(&json) {
        Ok(_) => Ok(json),
        Err(error) => Err(invalid(format!("{what} cannot be read back: {}", mismatch(&error)))),
    }
}
