//! How a task has ended, for those who wait for it.

use std::time::Duration;

use anyhow::Result;
use postrider_producer::{Client, TaskState, WaitError};
use serde::{Serialize, de::IgnoredAny};
use serde_json::value::RawValue;
use tokio::time::timeout;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Missing, STATEMENT_DEADLINE};

#[derive(Serialize, ToSchema)]
pub struct Outcome {
    pub id: Uuid,
    /// It is still pending or running if the wait was too short.
    #[schema(value_type = String)]
    #[serde(serialize_with = "as_text")]
    pub state: TaskState,
    #[schema(value_type = Option<Value>)]
    pub result: Option<Box<RawValue>>,
    pub error: Option<String>,
    pub error_code: Option<String>,
}

/// Answers as soon as the task has ended, or else after `wait`.
pub async fn outcome(
    client: &Client,
    id: Uuid,
    wait: Duration,
    with_result: bool,
) -> Result<Outcome> {
    if !wait.is_zero()
        && let Err(error @ WaitError::Read(_)) = client.wait::<IgnoredAny>(id, wait).await
    {
        return Err(error.into());
    }
    let read = async {
        let task = client
            .find(id)
            .await
            .map_err(plain)?
            .ok_or_else(|| Missing(format!("there is no task {id}")))?;
        let has_result = with_result && task.state == TaskState::Succeeded;
        let result = if has_result { client.result(id).await.map_err(plain)? } else { None };
        Ok(Outcome {
            id,
            state: task.state,
            result,
            error: task.error,
            error_code: task.error_code,
        })
    };
    timeout(STATEMENT_DEADLINE, read)
        .await
        .map_err(|_| postrider_schema::Error::Timeout(STATEMENT_DEADLINE))?
}

/// In the form of every other failure of PostgreSQL here, which callers know how to explain.
fn plain(error: postrider_producer::Error) -> anyhow::Error {
    match error {
        postrider_producer::Error::Database(error) => postrider_schema::Error::from(error).into(),
        other => other.into(),
    }
}

fn as_text<S: serde::Serializer>(state: &TaskState, output: S) -> Result<S::Ok, S::Error> {
    output.collect_str(state)
}
