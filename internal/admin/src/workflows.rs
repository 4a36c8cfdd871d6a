//! The steps and signals of one task.

use std::collections::HashMap;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use postrider_schema::internal::{check_key, check_name};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use sqlx::Row;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Admin, Conflict, Missing, Usage, audit::Signature, format::instant, values};

/// A timeline shows results only up to this size, since it has many.
const MAX_RESULT_BYTES: i32 = 16 << 10;

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Step {
    /// Empty for the checkpoint.
    pub name: String,
    /// step, sleep, signal, child or checkpoint
    #[serde(rename = "type")]
    pub kind: String,
    pub state: String,
    pub error_code: Option<String>,
    pub error: Option<String>,
    pub started_at: DateTime<Utc>,
    /// When a sleep ends, or a wait for a signal times out.
    pub until: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    pub child_id: Option<Uuid>,
    /// Whether a task will undo it, if the workflow dies or is cancelled.
    pub has_undo: bool,
    pub undo_id: Option<Uuid>,
    pub undo_state: Option<String>,
    /// Only along with the task's payload, and up to 16 KiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub result: Option<Box<RawValue>>,
}

impl Step {
    /// Its state, with the end of a wait that goes on.
    pub fn standing(&self) -> String {
        match self.until.filter(|_| self.finished_at.is_none()) {
            Some(until) => format!("{} until {}", self.state, instant(until)),
            None => self.state.replace('_', " "),
        }
    }
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Signal {
    pub name: String,
    pub signal_id: Option<String>,
    pub sent_at: DateTime<Utc>,
    /// The step that has taken it.
    pub taken_by: Option<String>,
    /// Whether the handler could not read its payload.
    pub is_unfit: bool,
}

impl Signal {
    pub fn standing(&self) -> String {
        match &self.taken_by {
            Some(step) => format!("taken by step {step}"),
            None if self.is_unfit => "passed over, since its payload does not fit".to_owned(),
            None => "not taken".to_owned(),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignalInput {
    pub name: String,
    #[serde(default)]
    #[schema(value_type = Option<Value>)]
    pub payload: Option<Box<RawValue>>,
    /// A task takes one signal for each id, and drops a repeat.
    pub signal_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Signalled {
    pub task_id: Uuid,
    /// Whether the task had a signal with this id already, so that none was added.
    pub duplicate: bool,
}

impl Admin {
    /// The latest, oldest first.
    pub(crate) async fn steps_of(
        &mut self,
        task: Uuid,
        most: i32,
        with_results: bool,
    ) -> Result<Vec<Step>> {
        let list = sqlx::query("select s::text from postrider._steps_of($1, $2) s");
        let mut steps: Vec<Step> =
            self.fetch_revealing(list.bind(task).bind(most), with_results).await?;
        steps.reverse();
        if with_results && !steps.is_empty() {
            let names: Vec<_> = steps.iter().map(|step| step.name.as_str()).collect();
            let results = sqlx::query(
                "select coalesce(json_object_agg(name, result), '{}')::text from postrider.steps
                where task_id = $1 and name = any($2) and octet_length(result::text) <= $3",
            );
            let results = results.bind(task).bind(names).bind(MAX_RESULT_BYTES);
            let mut results: HashMap<String, Box<RawValue>> =
                self.fetch_revealing(results, true).await?.pop().unwrap_or_default();
            steps.iter_mut().for_each(|step| step.result = results.remove(&step.name));
        }
        Ok(steps)
    }

    /// The latest, oldest first.
    pub(crate) async fn signals_of(&mut self, task: Uuid, most: i32) -> Result<Vec<Signal>> {
        let list = sqlx::query("select s::text from postrider._signals_of($1, $2) s");
        Ok(self.fetch::<Signal>(list.bind(task).bind(most)).await?.into_iter().rev().collect())
    }

    pub async fn signal(
        &mut self,
        task_id: Uuid,
        input: &SignalInput,
        signature: &Signature,
    ) -> Result<Signalled> {
        let SignalInput { name, payload, signal_id } = input;
        check_name("a signal's name", name).map_err(Usage)?;
        signal_id.iter().try_for_each(|id| check_key("signal_id", id)).map_err(Usage)?;
        let payload =
            payload.as_ref().map(|json| values::json(json.get())).transpose().map_err(Usage)?;

        let payload = match payload {
            Some(json) => Some(self.seal_signal(task_id, json).await?),
            None => None,
        };
        let detail = json!({ "id": task_id, "signal": name, "signal_id": signal_id });
        let action = self.begin_action(signature, "tasks signal", detail).await?;
        let send = sqlx::query("select postrider._signal_task($1, $2, $3, $4::jsonb, $5)");
        let send = send.bind(action).bind(task_id).bind(name).bind(payload).bind(signal_id);
        let answer: String = self.session.fetch_one(send).await?.try_get(0)?;
        if answer == "sent" {
            self.session.commit().await?;
        } else {
            self.session.abandon();
        }
        match answer.as_str() {
            "not_found" => bail!(Missing(format!("there is no task {task_id}"))),
            "finished" => {
                bail!(Conflict(format!("task {task_id} has finished, so it takes no signal")))
            }
            _ => Ok(Signalled { task_id, duplicate: answer == "duplicate" }),
        }
    }
}
